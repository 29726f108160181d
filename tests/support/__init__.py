"""What tests share: the sample frame, optional data and tools, and running the program."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from gad_yolo.cli import main
from gad_yolo.core.boxes import iou

ROOT = Path(__file__).parents[2]
FRAME_PATH = ROOT / "docs" / "images" / "overpass.jpg"
FRAME = FRAME_PATH.read_bytes()
PROGRAM = [sys.executable, "-m", "gad_yolo"]
OFFLINE = [sys.executable, str(Path(__file__).with_name("offline.py"))]


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data {name} is not beside the checkout")
    return path


def tool(name):
    """CI installs every tool, so there an absent one is a failure."""
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if found is None:
        (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(
            f"{name} is not installed"
        )
    return found


def picture(size=None):
    image = Image.open(FRAME_PATH)
    return image.resize(size, Image.Resampling.BICUBIC) if size else image.copy()


def encode(image, form="JPEG", **options):
    image.save(data := io.BytesIO(), form, **({"quality": 95} if form == "JPEG" else {}) | options)
    return data.getvalue()


def call(*arguments):
    """Run a command in this process, which saves loading torch again."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def report(*arguments):
    result = call(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    """The last line of a command that must fail."""
    result = call(*arguments)
    assert result.exit_code != 0
    return result.stderr.splitlines()[-1]


def users_environment(home):
    """`CI` would switch OpenVINO's usage reports off, and so would this process's own opt-out."""
    dropped = "CI", "OPENVINO_TELEMETRY_OPTOUT"
    return {k: v for k, v in os.environ.items() if k not in dropped} | {"HOME": str(home)}


def run(*arguments, program=PROGRAM, **options):
    command = [*program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def assert_same_objects(actual, expected, scale=1.0, sure=0.6):
    """Each confident box of either list of detections has a twin in the other."""
    lists = [
        np.array([[*d["box"], d["confidence"]] for d in found], np.float32).reshape(-1, 5)
        for found in (actual, expected)
    ]
    lists[0][:, :4] /= scale
    for one, other in (lists, lists[::-1]):
        confident = one[one[:, 4] >= sure]
        assert len(confident) >= 3
        assert iou(confident[:, :4], other[:, :4]).max(1).min() > 0.75
