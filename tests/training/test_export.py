import onnx
import onnxruntime as ort
import pytest

from gad_yolo.backends.proof import compare_maps, prove, require
from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.core.repository import StoredModel, locate
from gad_yolo_training.export import graphs
from gad_yolo_training.model.dysample import DySample
from gad_yolo_training.model.mlca import MLCA
from gad_yolo_training.model.probes import probe_module
from gad_yolo_training.torch_backend import open_backend
from tests.support import FRAME_PATH, ROOT, refusal
from tests.support.graphs import sample_nearest


@pytest.fixture(scope="module")
def model(toy_model):
    return StoredModel.open(toy_model.folder)


def verdicts(model, name, graph):
    """Whether a probe's graph passes at each precision's tolerance."""
    probe = model.probes()[name]
    (actual,) = ort.InferenceSession(graph.SerializeToString()).run(None, {"input": probe["input"]})
    return {
        compare_maps(name, probe["output"], actual, precision).passed
        for precision in ("fp32", "fp16")
    }


def exported(model, name):
    probe = model.probes()[name]
    return graphs.probe_graph(probe_module(name, probe), probe["input"])


def test_the_probes_catch_nearest_sampling(model):
    graph = onnx.load_from_string(model.read(model.probe_graph("dysample", "fp32")))
    assert verdicts(model, "dysample", graph) == {True}
    assert verdicts(model, "dysample", sample_nearest(graph)) == {False}


def test_the_probes_catch_a_wrong_offset_order(model, monkeypatch):
    def groups_first(self, x):
        swapped = self.offset(x).unflatten(1, (4, 2, 4)).transpose(1, 2).flatten(1, 3)
        return right(type("Wrong", (), {"offset": lambda _: swapped, "initial": self.initial}), x)

    right = DySample.grid
    monkeypatch.setattr(DySample, "grid", groups_first)
    assert verdicts(model, "dysample", exported(model, "dysample")) == {False}


def test_the_probes_catch_a_gate_that_mixes_a_batch(model, monkeypatch):
    right = MLCA.global_gate
    monkeypatch.setattr(MLCA, "global_gate", lambda *given: right(*given).mean(0, keepdim=True))
    assert verdicts(model, "mlca", exported(model, "mlca")) == {False}


@pytest.mark.parametrize("fault", ["sampling", "weights"])
def test_a_failed_check_publishes_nothing(model, toy_model, tmp_path, monkeypatch, fault):
    """The stored graphs stand in for the exporter's, with one fault put in."""
    graph = onnx.load_from_string(model.read(model.graph("fp32")))
    if fault == "weights":
        weight = next(t for t in graph.graph.initializer if t.name.endswith("stem.0.conv.weight"))
        weight.raw_data = onnx.numpy_helper.to_array(weight)[:, ::-1].tobytes()  # BGR for RGB.

    def probe_graph(module, maps):
        name = {16: "dysample", 128: "mlca", 8: "ghost_msconv"}[maps.shape[1]]
        stored = onnx.load_from_string(model.read(model.probe_graph(name, "fp32")))
        return sample_nearest(stored) if fault == "sampling" else stored

    monkeypatch.setattr(graphs, "model_graph", lambda *_: graph)
    monkeypatch.setattr(graphs, "probe_graph", probe_graph)
    flags = "--name", "bad", "--model-repo", tmp_path, "--no-int8", "--frames", FRAME_PATH
    message = refusal("export", toy_model.run, *flags)
    assert "nothing was published" in message
    assert {"sampling": "dysample", "weights": "known answer"}[fault] in message
    assert list(tmp_path.iterdir()) == []


def test_the_graphs_are_dynamic_at_opset_18_and_decode_boxes_in_fp32(model):
    for precision in ("fp32", "fp16", "int8"):
        data = model.read(model.graph(precision))
        graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(data))
        nodes = {node.op_type: node for node in graph.graph.node}
        types = {value.name: value.type.tensor_type.elem_type for value in graph.graph.value_info}
        sides = graph.graph.input[0].type.tensor_type.shape.dim
        assert [side.dim_param or side.dim_value for side in sides] == [
            "batch",
            "height",
            "width",
            3,
        ]
        assert {entry.domain: entry.version for entry in graph.opset_import}[""] == 18
        assert "BatchNormalization" not in nodes
        assert ("QuantizeLinear" in nodes) == (precision == "int8")
        inner = onnx.TensorProto.FLOAT16 if precision == "fp16" else onnx.TensorProto.FLOAT
        assert [types[name] for name in nodes["GridSample"].input] == [inner, inner]
        assert (
            types[nodes["Exp"].input[0]] == types[nodes["TopK"].input[0]] == onnx.TensorProto.FLOAT
        )
        assert str(ROOT).encode() not in data


def test_int8_does_not_round_a_bottlenecks_branch_before_its_sum(model):
    nodes = onnx.load_from_string(model.read(model.graph("int8"))).graph.node
    makers = {name: node.op_type for node in nodes for name in node.output}
    sums = [node for node in nodes if node.op_type == "Add" and "bottlenecks" in node.name]
    assert len(sums) == 42
    assert {tuple(makers[name] for name in node.input) for node in sums} == {
        ("DequantizeLinear", "Mul")
    }


@pytest.mark.parametrize("name", ["toy", "traffic-t"])
def test_int8_is_the_default_only_within_its_budget(toy_model, name):
    manifest = StoredModel.open(locate(name, toy_model.repository)).spec
    cost = manifest.variants["fp32"].accuracy["map50"] - manifest.variants["int8"].accuracy["map50"]
    assert manifest.cpu_precision == ("int8" if cost < 0.01 else "fp32")


def test_a_version_never_changes_and_a_name_stays_inside(toy_model):
    flags = "export", toy_model.run, "--model-repo", toy_model.repository
    assert "never changes" in refusal(*flags, "--name", "toy", "--version", 1)
    assert "--name" in refusal(*flags, "--name", "../toy")


def test_real_fp16_rounding_passes_the_proof_of_the_embedded_model():
    """ONNX Runtime computes FP16 in FP32 on a CPU. torch's half type does round."""
    model = StoredModel.open(locate("traffic-t"))
    checks = prove(open_backend(model, Target("torch", "cpu", "fp16"), Tuning()), model)
    require(checks)
    assert min(check.error for check in checks[:3]) > 1e-4
