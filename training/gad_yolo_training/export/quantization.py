"""Post-training INT8 for CPUs, with NNCF."""

import contextlib
import io
import logging
import os
import re
from collections.abc import Sequence

import onnx

from gad_yolo.core.boxes import Pixels

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import nncf


def _stays_float(node: onnx.NodeProto) -> bool:
    """MLCA, DySample's positions and box decoding: all but the convolutions and what joins them."""
    scope = node.name.partition("/")[0]
    in_head = scope == "network.head" or scope == ""
    return in_head or scope.startswith("network.attention") or scope.endswith((".up4", ".up5"))


def _round_sums_once(graph: onnx.GraphProto) -> None:
    """NNCF also rounds a bottleneck's branch before its sum, which costs time and precision."""
    makers = {name: node for node in graph.node for name in node.output}
    for node in [node for node in graph.node if re.search(r"bottlenecks\.\d+/Add", node.name)]:
        restoring = makers[node.input[1]]
        rounding = makers[restoring.input[0]]
        node.input[1] = rounding.input[0]
        graph.node.remove(restoring)
        graph.node.remove(rounding)
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(tensor)


def quantize(model: onnx.ModelProto, inputs: Sequence[Pixels]) -> onnx.ModelProto:
    """`inputs` are letterboxed frames, which set the range of each activation."""
    nncf.set_log_level(logging.ERROR)
    ignored = [node.name for node in model.graph.node if _stays_float(node)]
    with contextlib.redirect_stdout(io.StringIO()):
        quantized = nncf.quantize(
            model,
            nncf.Dataset(inputs, lambda image: {"input": image[None]}),
            preset=nncf.QuantizationPreset.MIXED,
            target_device=nncf.TargetDevice.CPU,
            subset_size=len(inputs),
            ignored_scope=nncf.Scope(names=ignored, validate=False),
        )
    _round_sums_once(quantized.graph)
    return quantized
