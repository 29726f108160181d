from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gad_yolo.core.errors import BackendFailure, BadOption, TooLarge
from gad_yolo.inference import tiling
from tests.support import FRAME, FRAME_PATH, assert_same_objects, encode, picture
from tests.support.fakes import CANDIDATES, blob_detector, scene

SQUARE = scene(128, 128)


def answering(*rows):
    detector, candidates = blob_detector(), np.zeros((CANDIDATES, 6), np.float32)
    candidates[: len(rows)] = rows
    detector.backend.candidates = lambda image: candidates
    return detector


def test_a_vehicle_gets_one_box_and_a_rider_stays_with_the_bicycle():
    box = 10, 10, 50, 50
    detector = answering((*box, 0.9, 1), (*box, 0.8, 0), (*box, 0.7, 2), (*box, 0.6, 3))
    assert detector(SQUARE).labels == ["truck", "person", "bicycle"]
    assert detector(SQUARE, classes="car,person").labels == ["person"]
    assert detector(SQUARE, confidence=0.65).labels == ["truck", "person"]


def test_every_cut_sets_truncated():
    row = [(2 * i, 0, 2 * i + 1, 9, 0.9, 0) for i in range(CANDIDATES)]
    assert not answering(*row[:10])(SQUARE, max_detections=10).truncated
    assert answering(*row[:10])(SQUARE, max_detections=9).truncated
    assert answering(*row)(SQUARE).truncated
    assert answering(*row)(SQUARE, classes="person").truncated


@pytest.mark.parametrize("row", [(1, 1, 9, 9, np.nan, 0), (1, 1, np.inf, 9, 0.1, 0)])
def test_output_that_is_not_finite_is_never_an_empty_road(row):
    with pytest.raises(BackendFailure, match="not finite"):
        answering(row)(SQUARE)


def test_boxes_are_clipped_and_those_in_the_padding_go():
    found = answering((-5, 0, 60, 200, 0.9, 0), (0, 0, 50, 10, 0.8, 2))(scene(128, 64))
    assert found.xyxy.tolist() == [[0, 0, 60, 64]]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"conf": 0.5}, BadOption, "unknown option 'conf'"),
        ({"confidence": float("nan")}, BadOption, "confidence"),
        ({"classes": ["tank"]}, BadOption, "tank"),
        ({"tiles": "0x2"}, BadOption, "tiles"),
        ({"tiles": "9x8"}, TooLarge, "limit is 64"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, error, cause):
    with pytest.raises(error, match=cause):
        blob_detector()(SQUARE, **options)


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(1, 64))
def test_tiles_cover_the_frame_within_the_limit(width, height, limit):
    counts = tiling.grid("auto", width, height, 640, limit)
    assert 1 <= counts[0] * counts[1] <= limit
    for length, count in zip((width, height), counts, strict=True):
        starts, ends = np.array(tiling.intervals(length, count)).T
        assert (starts[0], ends[-1]) == (0, length)
        assert (starts[1:] < ends[:-1]).all()


@given(
    st.integers(0, 440),
    st.integers(0, 240),
    st.integers(16, 190),
    st.integers(16, 110),
    st.sampled_from(["2x2", "4x3", "auto"]),
)
def test_a_vehicle_on_any_seam_gives_one_whole_box(x, y, width, height, tiles):
    box = x, y, x + width, y + height
    found = blob_detector(256)(scene(640, 360, box), tiles=tiles)
    np.testing.assert_allclose(found.xyxy, [box], atol=3)


def test_pieces_join_when_the_whole_frame_misses_the_vehicle():
    detector, box = blob_detector(256), (100, 100, 500, 250)
    find = detector.backend.candidates
    detector.backend.candidates = lambda image: find(image) * (len(detector.backend.batches) > 1)
    np.testing.assert_allclose(detector(scene(640, 360, box), tiles="3x3").xyxy, [box], atol=2)


@given(st.integers(0, 25), st.integers(0, 300))
def test_dense_neighbours_stay_apart(x, y):
    queue = [(x + 26 * i, y, x + 26 * i + 20, y + 30) for i in range(23)]
    found = blob_detector(256)(scene(640, 360, *queue), tiles="3x3")
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), queue, atol=3)


def test_the_embedded_model_finds_the_cars_from_every_kind_of_source(detector):
    expected = detector(FRAME).to_dict()
    assert [found["label"] for found in expected["detections"]].count("car") >= 8
    for source in (FRAME_PATH, str(FRAME_PATH), picture(), np.asarray(picture())):
        assert detector(source).to_dict() == expected


def test_a_large_frame_gives_the_same_objects(detector):
    large = detector(encode(picture((3840, 2160)))).to_dict()["detections"]
    assert_same_objects(large, detector(FRAME).to_dict()["detections"], scale=6)


def test_threads_may_share_a_detector(detector):
    frames = [encode(picture().rotate(angle)) for angle in range(6)] * 3
    expected = [detector(frame).to_dict() for frame in frames[:6]] * 3
    with ThreadPoolExecutor(6) as pool:
        assert [found.to_dict() for found in pool.map(detector, frames)] == expected
