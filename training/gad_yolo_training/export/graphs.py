"""torch modules to ONNX graphs with dynamic batch, height and width."""

import ast
import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from gad_yolo.backends.casts import compute_in
from gad_yolo.core.boxes import Floats
from gad_yolo.core.spec import Preprocessing
from gad_yolo_training.export.rewrites import rewritten
from gad_yolo_training.model.network import Network
from gad_yolo_training.model.serving import ServingGraph

OPSET = 18
"""From 20 on, GridSample's mode is spelt `linear`, which TensorRT has read as nearest."""


def _export(module: nn.Module, example: Tensor, axes: dict[int, Any]) -> onnx.ModelProto:
    """Each node is named for the module that made it, as in `network.attention/Sigmoid.12`."""
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            rewritten(module),
            (example,),
            input_names=["input"],
            output_names=["output"],
            opset_version=OPSET,
            dynamic_shapes=(axes,),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for index, node in enumerate(graph.node):
        notes = {entry.key: entry.value for entry in node.metadata_props}
        scopes = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "[]"))[:-1]
        node.name = f"{scopes[-1] if scopes else ''}/{node.op_type}.{index}"
    # The exporter's notes hold stack traces, and with them the paths of the exporting machine.
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        del part.metadata_props[:]
    del graph.value_info[:]
    for axis, name in zip(axes, ("batch", "height", "width"), strict=True):
        graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return model


def model_graph(network: Network, preprocessing: Preprocessing) -> onnx.ModelProto:
    # The exporter would fix an axis of size 1, and tie together two axes of equal size.
    size = max(preprocessing.size, 128)
    example = torch.zeros(2, size + 64, size + 160, 3, dtype=torch.uint8)
    graph = ServingGraph(network, preprocessing)
    return _export(graph, example, {0: Dim.DYNAMIC, 1: 32 * Dim("rows"), 2: 32 * Dim("columns")})


def probe_graph(module: nn.Module, maps: Floats) -> onnx.ModelProto:
    return _export(module, torch.from_numpy(maps), dict.fromkeys((0, 2, 3), Dim.DYNAMIC))


def half_model(model: onnx.ModelProto) -> onnx.ModelProto:
    """All that leads up to the head's last convolutions runs in FP16, and box decoding in FP32."""
    wanted = {name for node in model.graph.node if node.op_type == "Conv" for name in node.output}
    names = set()
    for node in reversed(model.graph.node):
        if wanted.intersection(node.output):
            names.add(node.name)
            wanted.update(node.input)
    return compute_in(model, lambda node: node.name in names, onnx.TensorProto.FLOAT16)


def half_probe(model: onnx.ModelProto) -> onnx.ModelProto:
    return compute_in(model, lambda node: True, onnx.TensorProto.FLOAT16)
