"""ONNX Runtime, on a CPU or through its CUDA provider."""

import functools
from typing import Any

import onnxruntime as ort
from numpy.typing import NDArray

from gad_yolo.backends.lanes import Lanes
from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.manifest import StoredFile
from gad_yolo.core.repository import StoredModel

ort.disable_telemetry_events()
_preload_cuda = functools.cache(ort.preload_dlls)


def with_float_sampling(graph: bytes) -> bytes:
    """The CUDA provider has GridSample in FP32 only, and would hand an FP16 one to the CPU."""
    import onnx  # Only the `gpu` extra has it.

    from gad_yolo.backends.casts import compute_in

    model = onnx.load_from_string(graph)
    model = compute_in(model, lambda node: node.op_type == "GridSample", onnx.TensorProto.FLOAT)
    return model.SerializeToString()


class OnnxRuntimeBackend(Backend):
    lanes = 1

    def __init__(self, model: StoredModel, target: Target, tuning: Tuning) -> None:
        self.target, self.max_batch = target, tuning.batch_on(target)
        self._model, self._threads = model, tuning.threads
        self._sessions = Lanes([self._open(model.graph(target.precision))])

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        with self._sessions.take() as session:
            return self._run(session, images)

    def run_probe(self, name: str, maps: Floats) -> Floats:
        return self._run(self._open(self._model.probe_graph(name, self.target.precision)), maps)

    def _open(self, stored: StoredFile) -> ort.InferenceSession:
        graph = self._model.read(stored)
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Its integer convolution cannot take the per-channel scales of a depthwise one's input.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        provider: tuple[str, dict[str, Any]] = "CPUExecutionProvider", {}
        if self.target.device != "cpu":
            if "CUDAExecutionProvider" not in ort.get_available_providers():
                raise BackendFailure("this onnxruntime is a CPU build: install the 'gpu' extra")
            _preload_cuda()
            # The default search for convolution kernels takes seconds for each shape and batch.
            settings = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
            provider = "CUDAExecutionProvider", {"device_id": self.target.gpu_index, **settings}
        if self.target.precision == "fp16":
            graph = with_float_sampling(graph)
        session = ort.InferenceSession(graph, options, [provider], enable_fallback=False)
        if session.get_providers()[0] != provider[0]:
            raise BackendFailure(f"ONNX Runtime could not start its {provider[0]}")
        return session

    def _run(self, session: ort.InferenceSession, batch: NDArray[Any]) -> Floats:
        binding = session.io_binding()
        binding.bind_cpu_input("input", batch)
        if self.target.device == "cpu":
            binding.bind_output("output")
        else:
            binding.bind_output("output", "cuda", self.target.gpu_index)
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0]
