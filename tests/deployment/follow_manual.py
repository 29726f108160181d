"""Types the manual's walk-throughs into a shell, on a drawn set.

    python -m tests.deployment.follow_manual

Only `train` is changed, to be short. A last `serve` runs until it has answered a frame.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import FRAME, ROOT, toy
from tests.support.cameras import moving, write_video
from tests.support.manual import blocks
from tests.support.server import Server

SHORT = """gad-yolo() {
  if [ "$1" = train ]; then set -- "$@" --epochs 1 --image-size 128 --batch 8; fi
  command gad-yolo "$@"
}
"""


def shell(script, folder):
    print(script, flush=True)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-euc", SHORT + script]
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout


def main(folder):
    toy.write_coco(folder / "my-set")
    (folder / "frames").mkdir()
    for name in ("frame", "north", "south", "frames/one"):
        (folder / f"{name}.jpg").write_bytes(FRAME)
    write_video(folder / "junction.mp4", map(moving, range(3)))

    shell(blocks("api.md", "sh")[0], folder)
    assert len((folder / "boxes.jsonl").read_text().splitlines()) == 4
    assert b"25455404" in shell(blocks("paper.md", "sh")[0], folder).replace(b",", b"")

    *steps, serve = blocks("training.md", "sh")[0].splitlines()
    shell("\n".join(steps), folder)
    with Server(*shlex.split(serve)[2:], cwd=folder) as server:
        calls = re.findall(r"`(curl .*?)`", (ROOT / "docs" / "api.md").read_text())
        assert len(calls) == 2
        for call in calls:
            reply = json.loads(shell(call.replace("localhost:8000", server.url), folder))
            assert reply["model"]["name"] == "mine"
            assert all("detections" in result for result in reply["results"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["GAD_YOLO_CACHE_DIR"] = f"{name}/cache"
        main(Path(name))
