"""The same checks on a real GPU: `make test-gpu`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gad_yolo.backends.proof import compare_candidates, require
from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.backends.selection import gpu_count, installed, open_backend, select
from gad_yolo.core.repository import StoredModel, locate
from tests.support import assert_same_objects, picture, report, toy
from tests.support.server import Server

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not gpu_count(), reason="no NVIDIA GPU")]


def need(backend):
    if not installed(backend):
        pytest.skip(f"{backend} is not installed")
    if backend == "onnxruntime":
        if "CUDAExecutionProvider" not in pytest.importorskip(backend).get_available_providers():
            pytest.skip("onnxruntime is a CPU build")
    elif backend == "torch" and not pytest.importorskip(backend).cuda.is_available():
        pytest.skip("torch is a CPU build")


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime", "torch"])
def test_every_shape_and_batch_against_the_cpu(name, precision):
    need(name)
    model = StoredModel.open(locate("traffic-t"))
    backend = select(model, Target(name, "cuda:0", precision), Tuning()).backend
    cpu = "openvino" if installed("openvino") else "torch"
    reference = open_backend(model, Target(cpu, "cpu", "fp32"), Tuning())
    for shape in model.spec.preprocessing.shapes:
        images = np.stack([picture(shape).rotate(angle) for angle in range(16)])
        expected = reference.run(images)
        with ThreadPoolExecutor(3) as pool:
            for answers in pool.map(backend.run, [images[:size] for size in (1, 16, 5, 2)]):
                for wanted, actual in zip(expected, answers, strict=False):
                    require(compare_candidates(f"{shape}", wanted, actual, precision))


def test_the_service_runs_on_the_gpu(server):
    need("tensorrt")
    with Server("--device", "cuda") as on_gpu, ThreadPoolExecutor(32) as pool:
        (model,) = on_gpu.get("/models").json()["models"]
        assert (model["backend"], model["precision"], model["fallen_back_from"]) == (
            "tensorrt",
            "fp16",
            [],
        )
        expected = server.boxes()
        for boxes in pool.map(lambda _: on_gpu.boxes(), range(500)):
            assert_same_objects(boxes, expected)


def test_training_on_the_gpu(tmp_path):
    need("torch")
    flags = "--device", "cuda", "--epochs", 2, "--set", "min_steps=60", *toy.QUICK
    assert (
        report("train", toy.write_coco(tmp_path / "data"), "--out", tmp_path, *flags)["map50"] > 0.8
    )
