import json
import shutil
import sys

import av
import pytest
from PIL import Image

from tests.support import FRAME, FRAME_PATH, call, refusal, run
from tests.support.cameras import moving, write_video
from tests.support.server import Server


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def without(*modules):
    """The program, as it runs where these packages are not installed."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
    return [sys.executable, "-c", f"{hide}; from gad_yolo.cli import main; main()"]


def test_a_bad_file_is_reported_and_the_rest_are_done(tmp_path, detector):
    (tmp_path / "in" / "deeper").mkdir(parents=True)
    for name, data in {
        "a.JPG": FRAME,
        "b.jpg": FRAME[:5000],
        "c.mp4": b"junk",
        "deeper/a.JPG": FRAME,
    }.items():
        (tmp_path / "in" / name).write_bytes(data)
    result = call("detect", tmp_path / "in", tmp_path / "absent.png", "--draw", tmp_path / "out")
    first, cut, junk, second, absent = lines(result)
    assert result.exit_code == 1
    assert first == {"name": str(tmp_path / "in" / "a.JPG"), **detector(FRAME).to_dict()}
    assert second["detections"] == first["detections"]
    for line, cause in (
        (cut, "truncated"),
        (junk, "cannot read the video"),
        (absent, "No such file"),
    ):
        assert cause in line["error"]["message"]
        assert line["name"] in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-2.JPG", "a.JPG"]
    assert Image.open(tmp_path / "out" / "a.JPG").size == (640, 360)


def test_drawing_never_replaces_a_source(tmp_path):
    shutil.copy(FRAME_PATH, tmp_path)
    assert "would overwrite" in refusal("detect", tmp_path, "--draw", tmp_path)
    assert (tmp_path / FRAME_PATH.name).read_bytes() == FRAME


def test_a_video_gives_a_line_for_each_frame_and_a_drawn_copy(tmp_path):
    frames = [moving(index, (1280, 720)) for index in range(12)]
    video = write_video(tmp_path / "10:30 road.mp4", frames, options={"movflags": "faststart"})
    result = call("detect", video, "--classes", "car", "--draw", tmp_path / "out")
    assert [(line["frame"], line["time"], line["width"]) for line in lines(result)] == [
        (index, index / 10, 1280) for index in range(12)
    ]
    assert min(len(line["detections"]) for line in lines(result)) >= 8
    with av.open(str(tmp_path / "out" / video.name)) as drawn:
        assert [(frame.time, frame.width) for frame in drawn.decode()][-1] == (1.1, 1280)

    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    result = call("detect", video)
    assert result.exit_code == 1
    assert ["error" in line for line in lines(result)][:: len(lines(result)) - 1] == [False, True]


def test_serving_needs_no_torch_and_a_missing_extra_is_named():
    program = without("torch", "onnx", "onnxruntime", "ray")
    assert len(lines(run("detect", FRAME_PATH, program=program))[0]["detections"]) >= 8
    for arguments, extra in (
        (["train", "x"], "train"),
        (["serve", "--ray", "local", "--port", 0], "ray"),
        (["detect", FRAME_PATH, "--backend", "onnxruntime"], "onnx"),
    ):
        done = run(*arguments, program=program)
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
        assert f"the '{extra}' extra" in done.stderr


def test_a_service_without_sources_loads_neither_ffmpeg_nor_an_http_client(tmp_path):
    (cameras := tmp_path / "cameras.yaml").write_text("cameras: [{id: posts}]")
    with Server("--cameras", cameras, program=without("av", "httpx")) as server:
        assert len(server.boxes(camera_id="posts")) >= 8
        assert server.get("/cameras/posts/frame").content == FRAME


def test_help_loads_nothing_heavy():
    done = run("--help", program=without("numpy", "pydantic"))
    assert done.returncode == 0
    assert "build-engine" in done.stdout


def test_training_runs_without_the_serving_packages(toy_model, tmp_path):
    program = without("openvino", "fastapi", "uvicorn", "av", "onnx", "onnxruntime", "nncf")
    flags = "--epochs", 1, "--image-size", 64, "--batch", 48, "--set", "min_steps=0"
    done = run("train", toy_model.data, "--out", tmp_path, *flags, program=program)
    assert done.returncode == 0, done.stderr
    assert "map50" in done.stderr


@pytest.mark.parametrize(
    "flags", [["--confidence", "high"], ["--tiles", "3"], ["--backend", "tpu"], ["--colour"]]
)
def test_a_mistake_gets_one_line(flags):
    result = call("detect", FRAME_PATH, *flags)
    assert result.exit_code != 0
    (line,) = result.stderr.splitlines()
    assert flags[0][2:] in line
