import io
import itertools
import json
import signal
from urllib.parse import quote

import pytest
import yaml
from PIL import Image

from tests.support import FRAME, free_port, wait_until
from tests.support.cameras import PASSWORD, USER, HttpCamera, MediaServer, moving, write_video
from tests.support.server import Server

LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]


def write(path, **cameras):
    entries = [{"id": name, "fps": 2, **settings} for name, settings in cameras.items()]
    path.write_text(yaml.safe_dump({"cameras": entries}))
    return path


def states(server):
    return {camera["id"]: camera for camera in server.get("/cameras").json()["cameras"]}


def wait_for(server, state, *names):
    try:
        wait_until(lambda: all(states(server)[name]["state"] == state for name in names), 60)
    except AssertionError:
        pytest.fail(f"{names} never became {state}: {states(server)}")


def latest(server, name):
    return server.get(f"/cameras/{name}/detections").json()


def assert_no_password(server):
    said = server.log + server.get("/cameras").text + server.get("/metrics").text
    said += "".join(server.get(f"/cameras/{name}/detections").text for name in states(server))
    for secret in (PASSWORD, quote(PASSWORD, safe=""), "wr0ng", "t0ken"):
        assert secret not in said


@pytest.fixture(scope="module")
def camera():
    with HttpCamera() as running:
        yield running
        running.shutdown()


@pytest.fixture(scope="module")
def fleet(camera, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    write_video(folder / "clip.mp4", map(moving, range(12)))
    cameras = {
        "basic": {"url": camera.url("snapshot?basic")},
        "digest": {"url": camera.url("snapshot?digest", "${SECRET}")},
        "mjpeg": {"url": camera.url("mjpeg?digest")},
        "file": {"url": "clip.mp4", "region": LEFT},
        "7": {"region": LEFT, "confidence": 0.5},
        "wrong": {"url": camera.url("snapshot?basic", "wr0ng")},
        "login": {"url": camera.url("login")},
        "elsewhere": {"url": camera.url("elsewhere")},
        "stalled": {"url": camera.url("stall")},
        "refused": {"url": f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{free_port()}/live?key=t0ken"},
    }
    path = write(folder / "cameras.yaml", **cameras)
    with Server("--cameras", path, env={"SECRET": PASSWORD}) as server:
        server.file, server.cameras = path, cameras
        wait_for(server, "live", "basic", "digest", "mjpeg", "file")
        yield server


def test_bad_cameras_name_their_cause_and_affect_no_other(fleet):
    causes = {"wrong": "401", "login": "HTML", "elsewhere": "302", "refused": "refused"}
    wait_for(fleet, "offline", *causes)
    for name, cause in causes.items():
        assert cause in states(fleet)[name]["error"]
        assert fleet.get(f"/cameras/{name}/detections").status_code == 503
        assert fleet.metric("camera_up", camera=name) == 0
    assert fleet.get("/cameras/absent/detections").status_code == 404
    assert fleet.metric("camera_up", camera="mjpeg") == 1
    assert_no_password(fleet)


@pytest.mark.parametrize("name", ["basic", "digest", "mjpeg", "file"])
def test_a_live_camera_gives_boxes_and_their_frame(fleet, name):
    result = latest(fleet, name)
    assert (result["camera_id"], result["width"], result["height"]) == (name, 320, 180)
    assert "car" in [found["label"] for found in result["detections"]]
    frame = Image.open(io.BytesIO(fleet.get(f"/cameras/{name}/frame").content))
    assert (frame.format, frame.size) == ("JPEG", (320, 180))
    wait_until(lambda: latest(fleet, name)["sequence"] > result["sequence"] + 2)


def test_zones_apply_to_pulled_and_posted_frames(fleet):
    def centres(boxes):
        return [(found["box"][0] + found["box"][2]) / 2 for found in boxes]

    everything, posted = fleet.boxes(confidence=0.5), fleet.boxes(camera_id=7)
    assert posted == [b for b, x in zip(everything, centres(everything), strict=True) if x <= 320]
    assert 0 < len(posted) < len(everything)
    assert latest(fleet, "7")["detections"] == posted
    assert fleet.get("/cameras/7/frame").content == FRAME
    assert max(centres(latest(fleet, "file")["detections"])) <= 160


def test_events_give_states_and_results(fleet):
    with fleet.client.stream("GET", "/events?cameras=file,wrong") as stream:
        lines = list(itertools.islice(filter(None, stream.iter_lines()), 8))
    events = [
        (kind[7:], json.loads(data[6:])) for kind, data in zip(lines[::2], lines[1::2], strict=True)
    ]
    assert [(kind, data["camera_id"]) for kind, data in events] == [
        ("state", "file"),
        ("state", "wrong"),
        *[("detections", "file")] * 2,
    ]
    assert events[3][1]["sequence"] == events[2][1]["sequence"] + 1
    assert fleet.get("/events?cameras=absent").status_code == 404


def test_damaged_data_and_a_new_resolution(fleet, camera):
    camera.broken, camera.size = "/snapshot?basic", (400, 300)
    wait_for(fleet, "offline", "basic")
    assert "truncated" in states(fleet)["basic"]["error"]
    assert latest(fleet, "mjpeg")["width"] == latest(fleet, "digest")["width"] == 400
    camera.broken, camera.size = None, (320, 180)
    wait_for(fleet, "live", "basic")
    wait_for(fleet, "offline", "stalled")
    assert "timed out" in states(fleet)["stalled"]["error"]


def test_sighup_leaves_unchanged_cameras_alone(fleet):
    before = wait_until(lambda: (n := latest(fleet, "mjpeg")["sequence"]) > 8 and n)
    fleet.file.write_text("cameras: [{id: a, fps: never}]")
    fleet.process.send_signal(signal.SIGHUP)
    fleet.wait_for_log("camera 'a': fps.*stay as they were")
    assert len(states(fleet)) == len(fleet.cameras)

    write(fleet.file, mjpeg=fleet.cameras["mjpeg"], added={"url": "clip.mp4"})
    fleet.process.send_signal(signal.SIGHUP)
    fleet.wait_for_log("reloaded", 2)
    assert latest(fleet, "mjpeg")["sequence"] >= before
    wait_for(fleet, "live", "added")
    assert list(states(fleet)) == ["mjpeg", "added"]

    with fleet.client.stream("GET", "/events") as stream:
        fleet.process.send_signal(signal.SIGTERM)
        assert b"event: state" in stream.read()
    assert fleet.process.wait(30) == 0


def test_rtsp_and_hls_survive_a_killed_server(tmp_path, toy_model):
    media = MediaServer(tmp_path)
    media.start()
    login = f"{USER}:{PASSWORD}@127.0.0.1"
    cameras = {
        "h264": {"url": f"rtsp://{login}:{media.rtsp}/h264"},
        "h265": {"url": f"rtsp://{login}:{media.rtsp}/h265"},
        "keyframes": {"url": f"rtsp://{login}:{media.rtsp}/h264", "keyframes_only": True},
        "hls": {"url": f"http://{login}:{media.hls}/h264/index.m3u8"},
    }
    wrong = {"url": f"rtsp://{USER}:wr0ng@127.0.0.1:{media.rtsp}/h264"}
    path = write(tmp_path / "cameras.yaml", **cameras, wrong=wrong)
    try:
        with Server("--model", toy_model.folder, "--cameras", path) as server:
            wait_for(server, "live", *cameras)
            assert {latest(server, name)["width"] for name in cameras} == {320}
            media.stall()
            wait_for(server, "offline", "h264", "h265")
            media.kill()
            wait_for(server, "offline", *cameras, "wrong")
            assert server.get("/cameras/h264/frame").status_code == 503
            media.start((384, 216))
            wait_for(server, "live", *cameras)
            assert {latest(server, name)["width"] for name in cameras} == {384}
            assert_no_password(server)
    finally:
        media.kill()
