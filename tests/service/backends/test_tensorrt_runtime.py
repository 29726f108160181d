"""The TensorRT runtime code and the choice of back end, on a double of the GPU."""

import gc
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from fastapi.testclient import TestClient

from gad_yolo.api.app import create_app
from gad_yolo.api.service import Service
from gad_yolo.backends import selection
from gad_yolo.backends.engine_builder import EngineBuilder
from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.repository import StoredModel
from gad_yolo.settings import Settings
from tests.support import FRAME, call, report, wait_until
from tests.support.graphs import sample_nearest

pytest.importorskip("tensorrt_lean_bindings")
from tests.support import gpu_double

FP32 = Target("tensorrt", "cuda:0", "fp32")


@pytest.fixture
def gpu(monkeypatch):
    cuda = gpu_double.Cuda()
    cuda.trt = gpu_double.tensorrt(cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", cuda.trt)
    monkeypatch.setattr("gad_yolo.backends.cuda.cudart", cuda)
    monkeypatch.setattr(selection, "gpu_count", lambda: 1)
    monkeypatch.setattr(importlib.import_module("gad_yolo.backends.tensorrt"), "trt", cuda.trt)
    monkeypatch.setattr(EngineBuilder, "__init__", lambda *_: None)
    monkeypatch.setattr(EngineBuilder, "build", lambda _, *given: cuda.trt.build(*given))
    yield cuda
    gc.collect()


@pytest.fixture
def model(toy_model):
    return StoredModel.open(toy_model.folder)


def breaking_fp16(graph):
    half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in graph.graph.initializer)
    return sample_nearest(graph) if half else graph


def test_every_shape_and_batch_under_concurrency_and_nothing_leaks(gpu, model, tmp_path):
    backend = selection.select(model, FP32, Tuning(tmp_path, max_batch=4)).backend
    reference = selection.open_backend(model, Target("onnxruntime", "cpu", "fp32"), Tuning())
    rng, shapes = np.random.default_rng(0), model.spec.preprocessing.shapes
    batches = [rng.integers(0, 256, (n, y, x, 3), np.uint8) for x, y in shapes for n in (1, 4, 3)]
    with ThreadPoolExecutor(4) as pool:
        for batch, actual in zip(batches, list(pool.map(backend.run, batches)), strict=True):
            np.testing.assert_allclose(actual, reference.run(batch), atol=1e-3)
    with pytest.raises(BackendFailure, match="does not cover"):
        backend.run(np.zeros((5, 96, 128, 3), np.uint8))
    assert len(gpu.streams) == backend.lanes
    del backend
    gc.collect()
    assert gpu.memory == gpu.streams == {}


def test_an_engine_is_rebuilt_only_when_it_must_be(gpu, model, tmp_path):
    def builds(max_batch=2):
        before = len(gpu.trt.builds)
        selection.open_backend(model, FP32, Tuning(tmp_path, max_batch=max_batch))
        return len(gpu.trt.builds) - before

    assert (builds(), builds()) == (1, 0)
    (engine,) = tmp_path.iterdir()
    engine.write_bytes(b"9" + engine.read_bytes()[1:])
    assert (builds(), builds()) == (1, 0)
    gpu.trt.builds[-1] = None  # The runtime now rejects it, as after a change of driver.
    assert (builds(), builds()) == (1, 0)
    gpu.name = b"Double 2000"
    assert builds() == 1
    gpu.trt.__version__ = "99"
    assert (builds(), builds(max_batch=3)) == (1, 1)


def test_a_wrong_engine_gives_way_and_everything_says_so(gpu, model, tmp_path, caplog):
    gpu.trt.fault = breaking_fp16
    settings = Settings(model=[str(model.folder)], cache_dir=tmp_path, max_batch=2)
    with TestClient(create_app(Service(settings)), base_url="http://localhost") as client:
        wait_until(lambda: client.get("/health/ready").status_code == 200)
        served = client.post("/detect", content=FRAME).json()["model"]
        assert (served["backend"], served["device"], served["precision"]) == (
            "tensorrt",
            "cuda:0",
            "fp32",
        )
        (rejected,) = client.get("/models").json()["models"][0]["fallen_back_from"]
        assert rejected["precision"] == "fp16"
        assert "dysample is off" in rejected["reason"]
        assert (
            'gad_yolo_backend_fallback{name="toy",version="1"} 1.0' in client.get("/metrics").text
        )
    assert "tensorrt fp16 on cuda:0 failed" in caplog.text


def test_a_named_back_end_fails_and_a_gpu_never_becomes_the_cpu(gpu, model, tmp_path):
    tuning, gpu.trt.fault = Tuning(tmp_path, max_batch=1), sample_nearest
    with pytest.raises(BackendFailure, match="fp16 on cuda:0: dysample") as named:
        selection.select(model, Target("tensorrt", "auto", "auto"), tuning)
    assert "fp32" not in str(named.value)
    order = "tensorrt fp16.*tensorrt fp32.*onnxruntime fp16.*onnxruntime fp32.*torch fp32 on cuda:0"
    with pytest.raises(BackendFailure, match=order) as automatic:
        selection.select(model, Target("auto", "cuda", "auto"), tuning)
    assert "on cpu" not in str(automatic.value)


def test_build_engine_fills_the_cache_and_verify_reports_a_fault(gpu, model, tmp_path):
    flags = "--model", model.folder, "--max-batch", 2, "--cache-dir"
    assert len(report("build-engine", *flags, tmp_path)["engines"]) == 2
    built = len(gpu.trt.builds)
    assert len(report("verify", "--backend", "tensorrt", *flags, tmp_path)["backends"]) == 2
    assert len(gpu.trt.builds) == built
    gpu.trt.fault = breaking_fp16
    failed = call("verify", "--backend", "tensorrt", *flags, tmp_path / "anew")
    assert failed.exit_code == 1
    assert any("dysample" in line and "False" in line for line in failed.stdout.splitlines())
