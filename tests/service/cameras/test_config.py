import numpy as np
import pytest

from gad_yolo.cameras.address import Address
from gad_yolo.cameras.config import read_cameras
from gad_yolo.core.errors import BadOption
from gad_yolo.core.limits import Limits
from gad_yolo.core.options import Options
from tests.support.fakes import blob_detector, scene, spec

CLEAN = """cameras:
  - id: 007
    url: rtsp://admin:${CAMERA_PASSWORD}@north.example:554/1
    fps: 0.5
    keyframes_only: yes
    tiles: off
    classes: car, person
    region: [[0, 0], [1, 0], [1, 1]]
  - {id: "12:30", classes: [car], confidence: 0.6}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMERA_PASSWORD", "hunter2/%41@#")

    def read(text):
        (path := tmp_path / "cameras.yaml").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return read_cameras(path, spec(), Limits())

    return read


def test_values_are_read_as_they_were_typed(read):
    north, posted = read(CLEAN)
    assert (north.id, north.fps, north.keyframes_only, north.tiles) == ("007", 0.5, True, "off")
    assert (north.classes, north.url.password) == (("car", "person"), "hunter2/%41@#")
    assert north.url.with_credentials == "rtsp://admin:hunter2%2F%2541%40%23@north.example:554/1"
    assert (posted.id, posted.url, posted.fps) == ("12:30", None, 5)
    assert "hunter2" not in repr(north)
    for saved in (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.encode("utf-16")):
        assert read(saved) == [north, posted]
    assert read("cameras:\n") == []


def test_the_request_overrides_the_camera(read):
    camera = read(CLEAN)[1]
    assert camera.under(Options()) == Options(confidence=0.6, classes=["car"])
    assert camera.under(Options(confidence=0.1)).confidence == 0.1


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{id: a, fsp: 3}", "camera 'a': unknown option 'fsp'"),
        ("{id: a, fps: 0}", "camera 'a': fps"),
        ("{id: a, classes: [tank]}", "camera 'a': classes.*tank"),
        ("{id: a, tiles: 9x9}", "camera 'a': tiles"),
        ("{id: a, region: [[0, 0], [640, 0], [640, 360]]}", "camera 'a': region"),
        ("{id: a, region: [[0, 0], [1, 1]]}", "camera 'a': region.*three"),
        ("{id: a, url: 'rtsp://u:${ABSENT}@host/'}", "camera 'a': url.*ABSENT"),
        ("{id: a, url: 'ftp://u:hunter2@host/'}", "camera 'a': url"),
        ("{id: a, url: 'rtsp://u:hunter2/stream'}", "camera 'a': url"),
        ("{id: a, url: 'http://u:hunter2@host/frame@2x.jpg'}", "camera 'a': url.*%40"),
        ("{id: a, url: }", "camera 'a': url"),
        ("{url: 'rtsp://u:hunter2@host/'}", "camera number 1: id"),
        ("rtsp://u:hunter2@host/", "camera number 1"),
        ("{id: a, url:rtsp://u:hunter2@host/}", "camera 'a'.*colon"),
        ("{id: a, url: 'rtsp://u:hunter2@host/}", "line 3"),
        ("{id: a, fps: 1, fps: 2}", "line 2.*twice"),
        ("id: 1\n- id: '1'", "camera '1': id"),
    ],
)
def test_a_mistake_is_named_without_the_password(read, entry, cause):
    with pytest.raises(BadOption, match=cause) as caught:
        read(f"cameras:\n- {entry}\n")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "location", "password"),
    [
        ("rtsp://admin:p@ss#1/2@host:554/a?b=c", "rtsp://host:554/a?b=c", "p@ss#1/2"),
        ("RTSP://admin:p%40ss@host/a", "rtsp://host/a", "p@ss"),
        ("http://host:8080/frame@2x.jpg", "http://host:8080/frame@2x.jpg", ""),
    ],
)
def test_passwords_are_taken_as_people_type_them(tmp_path, url, location, password):
    address = Address.parse(url, tmp_path)
    assert (address.location, address.password) == (location, password)
    assert address.redact(f"cannot open {address.with_credentials}") == "cannot open the camera"


def test_zones_test_the_bottom_centre(read):
    zones = "region: [[0, 0.5], [1, 0.5], [1, 1], [0, 1]], "
    zones += "ignore: [[[0.7, 0], [1, 0], [1, 1], [0.7, 1]]]"
    (camera,) = read(f"cameras:\n- {{id: a, {zones}}}")
    above, reaching_in, at_the_edge, ignored = (
        (5, 5, 25, 60),
        (30, 5, 50, 70),
        (55, 100, 75, 128),
        (85, 80, 120, 100),
    )
    found = camera.apply(blob_detector()(scene(128, 128, above, reaching_in, at_the_edge, ignored)))
    np.testing.assert_array_equal(found.xyxy, [reaching_in, at_the_edge])
