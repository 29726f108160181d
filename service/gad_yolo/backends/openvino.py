"""OpenVINO, the default on a CPU."""

import io
import os
import threading
from collections.abc import Sequence

import numpy as np

from gad_yolo.backends.cache import cache_path, cached
from gad_yolo.backends.lanes import Lanes
from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.manifest import StoredFile
from gad_yolo.core.repository import StoredModel
from gad_yolo.core.spec import Shape

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov

MAX_STREAMS = 8

# The bindings deadlock if two threads are the first to convert a type at once, so do it here.
ov.Tensor(np.zeros(1, ov.Type.f32.to_dtype()), shared_memory=True).data.copy()


def _leave_unranked(model: ov.Model) -> None:
    """Let every anchor through the graph's TopK, since NumPy ranks them ten times as fast."""
    for node in model.get_ops():
        if node.get_type_name() == "TopK" and len(scores := node.get_input_shape(0)) == 2:
            every_row = np.arange(scores[1], dtype=node.get_output_element_type(1).to_dtype())
            node.output(1).replace(ov.op.Constant(every_row[None]).output(0))
            node.output(0).replace(node.input_value(0))
    model.validate_nodes_and_infer_types()


class OpenVinoBackend(Backend):
    """Under load each core works on a frame of its own, and a 16:9 frame alone gets them all.

    The graph is compiled for each shape when that shape is first used. Every stream's copy of it
    takes over 30 MB, so streams are few, and square and portrait frames have half as many.
    """

    def __init__(self, model: StoredModel, target: Target, tuning: Tuning) -> None:
        self.target, self.max_batch = target, tuning.batch_on(target)
        self.lanes = min(tuning.threads, MAX_STREAMS)
        self._model, self._tuning = model, tuning
        self._graph = model.graph(target.precision)
        self._candidates = len(model.known_answer["fp32"])
        self._core = ov.Core()
        self._converted: dict[str, ov.Model] = {}
        self._converting = threading.Lock()
        self._requests: dict[tuple[tuple[int, ...], int], Lanes[ov.InferRequest]] = {}
        self._compiling: dict[object, threading.Lock] = {}

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        streams = self._streams(images.shape[2], images.shape[1], alone)
        with self._requests_for(images.shape[1:], streams).take() as request:
            outputs = []
            for image in images:
                request.infer(image[None], share_inputs=True, share_outputs=True)
                anchors = request.get_output_tensor().data[0]
                best = anchors[:, 4].argsort()[: -self._candidates - 1 : -1]  # NaN comes first.
                outputs.append(anchors.take(best, 0))
        return outputs[0][None] if len(outputs) == 1 else np.stack(outputs)

    def run_probe(self, name: str, maps: Floats) -> Floats:
        graph = self._model.probe_graph(name, self.target.precision)
        return self._compile(graph, maps.shape, 1)(maps)[0]

    def warm(self, shapes: Sequence[Shape]) -> None:
        """Then it gives back what only compiling needed, and the maps of shapes that never come."""
        super().warm(shapes)
        self.run(np.zeros((1, *shapes[0][::-1], 3), np.uint8), alone=True)
        self._converted.clear()
        for requests in self._requests.values():
            with requests.take() as request:
                request.get_compiled_model().release_memory()

    def _streams(self, width: int, height: int, alone: bool) -> int:
        if alone and (width, height) == self._model.spec.preprocessing.shapes[0]:
            return 1
        return self.lanes if width > height else max(1, self.lanes // 2)

    def _requests_for(self, shape: tuple[int, ...], streams: int) -> Lanes[ov.InferRequest]:
        if (shape, streams) not in self._requests:
            with self._compiling.setdefault((shape, streams), threading.Lock()):
                if (shape, streams) not in self._requests:
                    compiled = self._compile(self._graph, (1, *shape), streams)
                    requests = (compiled.create_infer_request() for _ in range(streams))
                    self._requests[shape, streams] = Lanes(requests)
        return self._requests[shape, streams]

    def _convert(self, graph: StoredFile) -> ov.Model:
        # `Core.read_model` is quicker, but its INT8 model computes Ghost-MSConv's join wrongly.
        with self._converting:
            if graph.file not in self._converted:
                self._converted[graph.file] = ov.convert_model(io.BytesIO(self._model.read(graph)))
            return self._converted[graph.file].clone()

    def _compile(self, graph: StoredFile, shape: tuple[int, ...], streams: int) -> ov.CompiledModel:
        config = {
            "INFERENCE_PRECISION_HINT": "f32",  # Left alone, it picks bf16 on some processors.
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": self._tuning.threads,
            "ENABLE_CPU_PINNING": False,  # The decoding threads share these cores.
            "ENABLE_HYPER_THREADING": True,
        }

        def build() -> bytes:
            model = self._convert(graph)
            model.reshape(list(shape))
            _leave_unranked(model)
            blob = io.BytesIO()
            self._core.compile_model(model, "CPU", config).export_model(blob)
            return blob.getvalue()

        host = [
            self._core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        host += [ov.get_version(), os.getenv("ONEDNN_MAX_CPU_ISA")]
        key = graph.sha256, "unranked", shape, config, host
        return cached(
            cache_path(self._tuning.cache, key, ".openvino"),
            build,
            lambda blob: self._core.import_model(io.BytesIO(blob), "CPU", config),
        )
