import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gad_yolo.core.boxes import iou
from gad_yolo.core.letterbox import Letterbox, resize
from gad_yolo.core.nms import nms
from gad_yolo.core.spec import Preprocessing
from tests.support import encode
from tests.support.fakes import blob_detector, scene

SHAPES = Preprocessing.for_size(640)
sides = st.integers(1, 8000)


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        ((1920, 1080), (640, 384)),
        ((1024, 768), (640, 480)),
        ((352, 288), (640, 640)),
        ((1080, 1920), (384, 640)),
        ((768, 1024), (480, 640)),
        ((5000, 3), (640, 384)),
    ],
)
def test_the_input_takes_the_frames_own_shape(size, shape):
    assert Letterbox.fit((0, 0, *size), SHAPES).shape == shape


@given(sides, sides, st.sampled_from(["center", "top-left"]))
def test_the_pictures_edges_map_back_to_the_frames(width, height, placement):
    letterbox = Letterbox.fit((0, 0, width, height), Preprocessing.for_size(640, placement))
    image = letterbox.apply(np.full((7, 9, 3), 255, np.uint8), 114)
    rows, columns = np.nonzero(image[..., 0] == 255)
    x1, y1, x2, y2 = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert image.shape[1::-1] in SHAPES.shapes
    assert max(x2 - x1, y2 - y1) == 640
    boxes = np.array([[x1, y1, x2, y2], [x1, y1, (x1 + x2) / 2, (y1 + y2) / 2]], np.float32)
    expected = [[0, 0, width, height], [0, 0, width / 2, height / 2]]
    np.testing.assert_allclose(letterbox.invert(boxes), expected, atol=0.01)


@given(sides, sides, st.sampled_from([3, 4]))
def test_all_but_the_picture_is_padding(width, height, channels):
    letterbox = Letterbox.fit((0, 0, width, height), SHAPES)
    left, top, across, down = letterbox.content
    expected = np.full((*letterbox.shape[::-1], 3), 114, np.uint8)
    expected[top : top + down, left : left + across] = 1, 2, 3
    picture = np.full((7, 9, channels), (1, 2, 3, 4)[:channels], np.uint8)
    assert np.array_equal(letterbox.apply(picture, 114), expected)


@pytest.mark.parametrize("size", [(3775, 1571), (1571, 3775), (5121, 2881), (641, 359), (333, 777)])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_boxes_are_exact_at_odd_sizes_through_reduced_decoding(size, orientation):
    width, height = size
    box = np.array([width * 0.7, height * 0.6, width * 0.95, height * 0.9]).astype(int)
    stored = np.rot90(scene(width, height, box), {1: 0, 3: 2, 6: 1}[orientation])
    (exif := Image.Exif())[0x0112] = orientation
    found = blob_detector(640)(encode(Image.fromarray(stored), exif=exif, subsampling=0))
    assert (found.width, found.height) == size
    np.testing.assert_allclose(found.xyxy, [box], atol=max(0.6 * max(size) / 640, 0.6))


def test_a_strong_reduction_still_counts_every_pixel():
    lines = np.zeros((64, 4096, 3), np.uint8)
    lines[:, ::8] = 255
    assert np.abs(resize(lines, 512, 8).astype(int) - 32).max() <= 1


def test_nms_follows_a_long_chain_of_overlaps():
    lefts = np.arange(101, dtype=np.float32)[:, None]
    xyxy, scores = lefts * [1, 0, 1, 0] + [0, 0, 10, 10], 1 - lefts[:, 0] / 200
    assert nms(xyxy, scores, np.zeros(101, int), 0.7).tolist() == list(range(0, 101, 2))


corner, side = st.integers(0, 60), st.integers(1, 40)
rows = st.tuples(corner, corner, side, side, st.integers(0, 20), st.integers(0, 2))


@given(
    st.lists(rows, max_size=40),
    st.sampled_from([0.0, 0.313, 0.707, 1.0]),
    st.sampled_from([0, 1e5]),
)
def test_nms_is_the_greedy_rule_within_each_group(listed, threshold, offset):
    table = np.array(listed, np.float32).reshape(-1, 6)
    xyxy = np.column_stack([table[:, :2], table[:, :2] + table[:, 2:4]]) + np.float32(offset)
    scores, groups, overlap = table[:, 4] / 20, table[:, 5].astype(int), iou(xyxy, xyxy)
    expected = []
    for row in sorted(range(len(table)), key=lambda row: -scores[row]):
        if not any(groups[k] == groups[row] and overlap[k, row] > threshold for k in expected):
            expected.append(row)
    assert nms(xyxy, scores, groups, threshold).tolist() == expected
