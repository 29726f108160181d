"""TensorRT, called directly. It reports failure by return value, so every one is checked."""

import logging
import math
from typing import Any

import tensorrt as trt
from numpy.typing import NDArray

from gad_yolo.backends import cuda
from gad_yolo.backends.cache import cache_path, cached
from gad_yolo.backends.engine_builder import EngineBuilder, Profile
from gad_yolo.backends.lanes import Lanes
from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.manifest import StoredFile
from gad_yolo.core.repository import StoredModel

log = logging.getLogger(__name__)
LOGGER = trt.Logger(trt.Logger.WARNING)


class _Lane:
    """An execution context with its own stream and buffers, sized for the largest input."""

    def __init__(self, engine: Any, largest: tuple[int, ...], item_bytes: int) -> None:
        self._engine = engine  # It must outlive its context.
        self._context = engine.create_execution_context()
        if self._context is None:
            raise BackendFailure("TensorRT could not create a context: is the GPU's memory full?")
        output = self._shape(largest)
        self._transfer = cuda.Transfer(math.prod(largest) * item_bytes, math.prod(output) * 4)
        for name, address in (("input", self._transfer.input), ("output", self._transfer.output)):
            if not self._context.set_tensor_address(name, int(address)):
                raise BackendFailure(f"TensorRT rejects the address of its {name}")

    def run(self, batch: NDArray[Any]) -> Floats:
        output = self._shape(batch.shape)
        self._transfer.upload(batch)
        if not self._context.execute_async_v3(int(self._transfer.stream)):
            raise BackendFailure("TensorRT could not run the engine: its log gives the cause")
        return self._transfer.download(output)

    def _shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Set the input's shape, and return the output's."""
        if not self._context.set_input_shape("input", shape):
            raise BackendFailure(f"the engine does not cover the input shape {shape}")
        return tuple(self._context.get_tensor_shape("output"))


class TensorRtBackend(Backend):
    """One engine covers every batch size and shape. While one lane computes, the other copies."""

    lanes = 2

    def __init__(self, model: StoredModel, target: Target, tuning: Tuning) -> None:
        self.target, self.max_batch = target, tuning.batch_on(target)
        self._model, self._cache = model, tuning.cache
        cuda.use_device(target.gpu_index)
        self._runtime = trt.Runtime(LOGGER)
        profile = Profile.covering(model.spec.preprocessing.shapes, self.max_batch)
        engine = self._engine(model.graph(target.precision), profile)
        self._lanes = Lanes(_Lane(engine, profile.most, 1) for _ in range(self.lanes))

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        cuda.use_device(self.target.gpu_index)
        with self._lanes.take() as lane:
            return lane.run(images)

    def run_probe(self, name: str, maps: Floats) -> Floats:
        cuda.use_device(self.target.gpu_index)
        profile = Profile.around(maps.shape)
        engine = self._engine(self._model.probe_graph(name, self.target.precision), profile)
        return _Lane(engine, profile.most, maps.itemsize).run(maps)

    def _engine(self, graph: StoredFile, profile: Profile) -> Any:
        def build() -> bytes:
            log.info("building a TensorRT engine for %s, which may take minutes", graph.file)
            return EngineBuilder(trt, LOGGER).build(self._model.read(graph), profile)

        gpu = cuda.device_identity(self.target.gpu_index)
        key = graph.sha256, trt.__version__, gpu, self.target.precision, profile
        path = cache_path(self._cache, key, ".engine")
        return cached(path, build, self._runtime.deserialize_cuda_engine)
