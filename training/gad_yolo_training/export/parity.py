"""Holds the exported graphs against torch, on real frames."""

import itertools
from collections.abc import Sequence

import numpy as np
import onnxruntime as ort

from gad_yolo.backends.onnx_runtime import OnnxRuntimeBackend
from gad_yolo.backends.proof import compare_candidates, prove, require
from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.images import ImageLike, decode
from gad_yolo.core.letterbox import resize
from gad_yolo.core.repository import StoredModel

BATCH_SIZES = (3, 1, 2)


def check_parity(
    model: StoredModel, reference: Backend, frames: Sequence[ImageLike], tuning: Tuning
) -> None:
    """Every shape, in batches of several sizes, against torch on each frame alone.

    ONNX Runtime runs the dynamic graph just as it is stored. On a CPU it computes the FP16 graph
    in FP32, so this checks that graph's wiring and weights, and the host's proof its rounding.
    """
    backends = [
        OnnxRuntimeBackend(model, Target("onnxruntime", "cpu", precision), tuning)
        for precision in ("fp32", "fp16")
    ]
    for backend in backends:
        require(prove(backend, model))
    supply = itertools.cycle(frames)
    for shape, size in zip(model.spec.preprocessing.shapes, itertools.cycle(BATCH_SIZES)):
        batch = np.stack(
            [resize(decode(next(supply)).pixels, *shape)[..., :3] for _ in range(size)]
        )
        expected = [reference.run(image[None])[0] for image in batch]
        for backend in backends:
            precision = backend.target.precision
            name = f"{precision} at {shape[0]}x{shape[1]} in a batch of {size}"
            for want, got in zip(expected, backend.run(batch), strict=True):
                require(compare_candidates(name, want, got, precision))


def literal_answer(model: StoredModel, precision: str, image: Pixels) -> Floats:
    """What the graph says, node by node, with none of the rewrites that a serving runtime makes."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    graph = model.read(model.graph(precision))
    session = ort.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return session.run(None, {"input": image[None]})[0][0]
