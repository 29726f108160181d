"""Real engines, built without a GPU by TensorRT for RTX. They cannot be run here."""

import onnx
import pytest

from gad_yolo.backends.engine_builder import EngineBuilder, Profile
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.repository import StoredModel, locate
from tests.support.graphs import sample_nearest

trt = pytest.importorskip("tensorrt_rtx")
LOGGER = trt.Logger(trt.Logger.ERROR)


@pytest.fixture(scope="module")
def model():
    return StoredModel.open(locate("traffic-t"))


def for_an_absent_gpu(config):
    assert not config.get_flag(trt.BuilderFlag.TF32)
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", trt.float16), ("fp32", trt.float32)])
def test_the_model_and_its_probes_build(model, precision, dtype):
    builder, graph = EngineBuilder(trt, LOGGER), model.read(model.graph(precision))
    network, _parser = builder.parse(graph)
    sampling = [
        (s.interpolation_mode, s.get_input(1).dtype) for s in builder.sampling_layers(network)
    ]
    assert sampling == [(trt.InterpolationMode.LINEAR, dtype)] * 2
    assert (network.get_input(0).dtype, network.get_output(0).dtype) == (trt.uint8, trt.float32)
    profile = Profile.covering(model.spec.preprocessing.shapes, 16)
    assert profile == ((1, 384, 384, 3), (8, 384, 640, 3), (16, 640, 640, 3))
    assert len(builder.build(graph, profile, for_an_absent_gpu)) > len(graph) / 2
    for name, probe in model.probes().items():
        graph = model.read(model.probe_graph(name, precision))
        assert builder.build(graph, Profile.around(probe["input"].shape), for_an_absent_gpu)


def test_nearest_sampling_and_a_bad_graph_are_refused(model):
    graph = sample_nearest(onnx.load_from_string(model.read(model.probe_graph("dysample", "fp32"))))
    with pytest.raises(BackendFailure, match="NEAREST"):
        EngineBuilder(trt, LOGGER).parse(graph.SerializeToString())
    with pytest.raises(BackendFailure, match="cannot parse"):
        EngineBuilder(trt, LOGGER).parse(b"not a graph")
