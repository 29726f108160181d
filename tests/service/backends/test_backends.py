import itertools

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from gad_yolo.backends.onnx_runtime import OnnxRuntimeBackend, with_float_sampling
from gad_yolo.backends.proof import compare_candidates, require
from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.backends.selection import gpu_count, open_backend
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.repository import StoredModel, locate
from tests.support import refusal, report

without_gpu = pytest.mark.skipif(gpu_count() > 0, reason="this host has a GPU")


@pytest.fixture(scope="module")
def model():
    return StoredModel.open(locate("traffic-t"))


def test_verify_passes_every_cpu_back_end():
    reports = report("verify", "--device", "cpu")["backends"]
    assert [(r["backend"], r["precision"], len(r["checks"])) for r in reports] == [
        ("openvino", "int8", 6),
        ("openvino", "fp32", 6),
        ("onnxruntime", "fp32", 6),
        ("onnxruntime", "int8", 6),
        ("torch", "fp32", 6),
    ]


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime", "torch"])
def test_an_image_gets_the_same_answer_anywhere_in_a_batch(model, backend):
    runtime = open_backend(model, Target(backend, "cpu", "fp32"), Tuning(max_batch=3))
    image, expected = model.known_answer["input"], model.known_answer["fp32"]
    first, other, last = runtime.run(np.stack([image, 255 - image, image]))
    for answer in (first, last):
        require(compare_candidates("in a batch", expected, answer, "fp32"))
    assert not all(check.passed for check in compare_candidates("", expected, other, "int8"))


def test_openvino_keeps_the_same_candidates_in_the_same_order_as_the_graph(model):
    runtime = open_backend(model, Target("openvino", "cpu", "fp32"), Tuning())
    (actual,), expected = runtime.run(model.known_answer["input"][None]), model.known_answer["fp32"]
    np.testing.assert_allclose(actual[:, 4], expected[:, 4], rtol=1e-3, atol=1e-6)
    assert (np.diff(actual[:, 4]) <= 0).all()


def test_a_warm_back_end_compiles_nothing_more_and_answers_as_before(toy_model, monkeypatch):
    model = StoredModel.open(toy_model.folder)
    runtime = open_backend(model, Target("openvino", "cpu", "int8"), Tuning(threads=2))
    before = runtime.run(known := model.known_answer["input"][None])
    runtime.warm(shapes := model.spec.preprocessing.shapes)
    monkeypatch.delattr(type(runtime), "_compile")
    for (width, height), alone in itertools.product(shapes, (False, True)):
        assert runtime.run(np.zeros((1, height, width, 3), np.uint8), alone).shape == before.shape
    np.testing.assert_array_equal(runtime.run(known), before)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda answer: answer + np.float32([6, 0, 6, 0, 0, 0]),
        lambda answer: answer * np.float32([1, 1, 1, 1, 0.8, 1]),
        lambda answer: answer + np.float32([0, 0, 0, 0, 0, 1]),
        lambda answer: answer * np.nan,
        lambda answer: answer[:100],
    ],
)
def test_the_known_answer_can_fail_at_the_loosest_tolerance(model, spoil):
    expected = model.known_answer["int8"]
    with pytest.raises(BackendFailure):
        require(compare_candidates("known answer", expected, spoil(expected), "int8"))


def test_the_cuda_provider_gets_fp32_sampling_inside_an_fp16_graph(model):
    data = with_float_sampling(model.read(model.graph("fp16")))
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(data), strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    kinds = {
        op: {types[n.input[0]] for n in graph.node if n.op_type == op}
        for op in ("GridSample", "Conv")
    }
    assert kinds == {"GridSample": {onnx.TensorProto.FLOAT}, "Conv": {onnx.TensorProto.FLOAT16}}


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_quiet_fall_to_the_cpu_is_caught(model, monkeypatch):
    """Its GPU build lists the CUDA provider even on a machine without a GPU."""
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(BackendFailure, match="could not start its CUDA"):
        OnnxRuntimeBackend(model, Target("onnxruntime", "cuda:0", "fp32"), Tuning())


@without_gpu
@pytest.mark.parametrize(
    "flags", [["--device", "cuda"], ["--backend", "tensorrt"], ["--precision", "fp16"]]
)
def test_a_gpu_that_is_absent_is_an_error(flags):
    assert "no GPU cuda:0" in refusal("verify", *flags)


def test_bench_prints_the_deployment_table(toy_model):
    flags = (
        "--model",
        toy_model.folder,
        "--backend",
        "openvino",
        "--precision",
        "fp32",
        "--passes",
        3,
    )
    rows = report("bench", *flags)["rows"]
    assert [(row["batch"], row["scope"][:7]) for row in rows] == [
        (batch, scope) for batch in (1, 8) for scope in ("network", "with de")
    ]
    for row in rows:
        assert row["fps"] == pytest.approx(1000 * row["batch"] / row["mean_ms"], rel=0.05)
        assert row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
