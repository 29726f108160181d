"""Runs the Dockerfile's install steps without Docker, then serves from what they installed.

    python -m tests.deployment.replay_dockerfile cpu [gpu]

Only the copied files are there, so this checks the wheel too: the model, the page and no torch.
TensorRT's own libraries come from NVIDIA's server, so an empty package stands in for them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.support import FRAME_PATH, ROOT, run
from tests.support.server import Server


def stages():
    """Each stage's name, and its instructions as keyword and text."""
    found, text = {}, (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    for keyword, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if keyword == "FROM":
            current = found[rest.split()[-1]] = []
        elif found:
            current.append((keyword, rest))
    return found


def empty_tensorrt(folder):
    with zipfile.ZipFile(folder / "tensorrt_cu13-11.4.99-py3-none-any.whl", "w") as wheel:
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: tensorrt-cu13\nVersion: 11.4.99\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"tensorrt_cu13-11.4.99.dist-info/{name}", text)
    return wheel.filename


def replay(stage, root):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for keyword, text in stages()[stage]:
        print(f"{stage}: {keyword} {text}", flush=True)
        if keyword == "COPY":
            *sources, target = text.split()
            for source in (ROOT / name for name in sources):
                copy = shutil.copytree if source.is_dir() else shutil.copy
                copy(source, root / "source" / target)
        elif keyword == "RUN":
            command = text.replace("/opt/", f"{root}/opt/").replace("--no-cache-dir", "--quiet")
            subprocess.run(command, shell=True, check=True, cwd=root / "source", env=env)


def check_service(root):
    program = [root / "opt/venv/bin/gad-yolo"]
    assert not list(root.glob("opt/venv/lib/*/site-packages/torch"))
    assert (
        len(
            json.loads(
                run("detect", FRAME_PATH, "--device", "cpu", program=program, cwd=root).stdout
            )["detections"]
        )
        >= 8
    )
    (health,) = [text for keyword, text in stages()["base"] if keyword == "HEALTHCHECK"]
    health = [root / "opt/venv/bin/python", *json.loads(health.partition("CMD ")[2])[1:]]
    with Server(program=program, cwd=root, key="replay") as server:
        env = {"GAD_YOLO_PORT": str(server.port)}
        assert len(server.boxes()) >= 8
        for route in ("/", "/static/page.js", "/static/swagger/swagger-ui.css"):
            assert server.get(route).status_code == 200
        assert subprocess.run(health, env=env).returncode == 0
    assert subprocess.run(health, env=env, capture_output=True).returncode == 1


def check_gpu_packages(root):
    """Without a GPU, the CUDA provider must load as far as the driver and then refuse."""
    python = root / "opt/venv/bin/python"
    script = (
        "import gad_yolo.backends.cuda, gad_yolo.backends.casts, onnxruntime as ort\n"
        "ort.preload_dlls()\n"
        "assert 'CUDAExecutionProvider' in ort.get_available_providers()\n"
        "loaded = open('/proc/self/maps').read()\n"
        "assert all(name in loaded for name in ('libcudnn', 'libcublas', 'libcudart'))\n"
    )
    subprocess.run([python, "-c", script], check=True)
    verified = run(
        "verify",
        "--backend",
        "onnxruntime",
        "--device",
        "cpu",
        program=[python, "-m", "gad_yolo"],
        cwd=root,
    )
    assert verified.returncode == 0, verified.stdout + verified.stderr


def main(targets):
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).joinpath("source").mkdir()
        os.environ["GAD_YOLO_CACHE_DIR"] = str(root / "cache")
        replay("wheel", root)
        replay("cpu-packages", root)
        shutil.rmtree(root / "source")
        check_service(root)
        if "gpu" in targets:
            (root / "source").mkdir()
            subprocess.run(
                [root / "opt/venv/bin/pip", "install", "-q", empty_tensorrt(root)], check=True
            )
            replay("gpu-packages", root)
            check_gpu_packages(root)
    print(f"replayed: {', '.join(targets)}")


if __name__ == "__main__":
    main(sys.argv[1:])
