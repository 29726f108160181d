"""Installs the last commit from its git URL, bare and with each extra alone, and uses it.

    python -m tests.deployment.installs PYTHON [EXTRA...]

Each gets an empty environment outside the checkout. `label` fetches its teacher.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.deployment.replay_dockerfile import check_gpu_packages, check_service, empty_tensorrt
from tests.support import FRAME_PATH, ROOT, run, toy
from tests.support.server import Server


def succeed(root, *arguments):
    done = run(*arguments, program=[root / "opt/venv/bin/gad-yolo"], cwd=root)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_onnx(root):
    found = json.loads(succeed(root, "detect", FRAME_PATH, "--backend", "onnxruntime"))
    assert len(found["detections"]) >= 8


def check_train(root):
    toy.write_coco(root / "data", (("train", 8), ("val", 2)))
    succeed(root, "train", "data", "--from", "traffic-t", "--epochs", 1, *toy.QUICK)
    succeed(root, "export", "runs/train", "--name", "mine")
    succeed(root, "evaluate", "data", "--model", "mine", "--plots", "plots")


def check_label(root):
    succeed(root, "label", FRAME_PATH, "--out", "labels.json")
    assert len(json.loads((root / "labels.json").read_text())["annotations"]) >= 8


def check_ray(root):
    program = [root / "opt/venv/bin/gad-yolo"]
    with Server("--ray", "local", program=program, cwd=root, ready=False) as server:
        server.wait_for_log("all replicas are up")
        assert len(server.boxes()) >= 8
        server.process.terminate()
        assert server.process.wait(60) == 0


CHECKS = {
    "bare": check_service,
    "onnx": check_onnx,
    "ray": check_ray,
    "train": check_train,
    "label": check_label,
    "gpu": check_gpu_packages,
}


def install_and_check(python, extra, root):
    subprocess.run([python, "-m", "venv", root / "opt/venv"], check=True)
    wanted = f"gad-yolo[{extra}]".removesuffix("[bare]") + f" @ git+file://localhost{ROOT}"
    stand_ins = [empty_tensorrt(root)] if extra == "gpu" else []
    pip = [root / "opt/venv/bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, *stand_ins, wanted], cwd=root, check=True)
    assert len(list(root.glob("opt/venv/lib/*/site-packages/gad_yolo*/py.typed"))) == 2
    CHECKS[extra](root)


if __name__ == "__main__":
    python, *extras = sys.argv[1:]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GAD_YOLO_CACHE_DIR"] = cache
        for extra in extras or CHECKS:
            with tempfile.TemporaryDirectory() as name:
                install_and_check(python, extra, Path(name))
            print(f"{extra}: works on {python}", flush=True)
