"""The torch back end. It serves a checkpoint directly, and is the reference for the others."""

import contextlib
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.letterbox import resize
from gad_yolo.core.repository import Arrays, Model, StoredModel
from gad_yolo.core.spec import ModelSpec
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.devices import torch_device
from gad_yolo_training.model.network import Network
from gad_yolo_training.model.probes import PROBES, draw_probe, probe_module
from gad_yolo_training.model.serving import ServingGraph

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}
REFERENCE = Target("torch", "cpu", "fp32")


@dataclass(frozen=True)
class _Recording:
    """A CUDA graph, and the fixed buffers that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    staging: Tensor
    images: Tensor
    candidates: Tensor


class TorchBackend(Backend):
    """Folded and channels-last. On a GPU, each shape and batch size is replayed as a CUDA graph."""

    lanes = 1

    def __init__(
        self,
        spec: ModelSpec,
        network: Network,
        target: Target = REFERENCE,
        max_batch: int = 1,
        probes: dict[str, Arrays] | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        self.target, self.max_batch = target, max_batch
        self._device, self._dtype = torch_device(target.device), DTYPES[target.precision]
        self._graph = ServingGraph(network, spec.preprocessing, self._dtype)
        self._graph.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._probes = probes or {}
        self._pool = torch.cuda.graph_pool_handle() if cuda_graphs else None
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        self._lock = threading.Lock()

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        with self._on_device():
            batch = torch.from_numpy(images)
            if self._pool is None:
                return self._graph(batch.to(self._device)).cpu().numpy()
            # Batches are rounded up to a power of two, which keeps the recordings few.
            count = len(batch)
            shape = (1 << (count - 1).bit_length(), *batch.shape[1:])
            recording = self._recordings.get(shape) or self._record(shape)
            recording.staging[:count].copy_(batch)
            recording.images[:count].copy_(recording.staging[:count], non_blocking=True)
            recording.graph.replay()
            return recording.candidates[:count].cpu().numpy()

    def run_probe(self, name: str, maps: Floats) -> Floats:
        module = probe_module(name, self._probes[name]).to(self._device, self._dtype)
        with self._on_device():
            x = torch.from_numpy(maps).to(self._device, self._dtype)
            return module(x.contiguous(memory_format=torch.channels_last)).float().cpu().numpy()

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        with self._lock, torch.inference_mode(), contextlib.ExitStack() as stack:
            if self._device.type == "cuda":
                stack.enter_context(torch.cuda.device(self._device))
                # FP32 means FP32, and not the TF32 that cuDNN would use.
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            yield

    def _record(self, shape: tuple[int, ...]) -> _Recording:
        images = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._graph(images)  # Libraries choose kernels and allocate on a first run.
        stream.synchronize()
        with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
            candidates = self._graph(images)
        staging = torch.empty(shape, dtype=torch.uint8, pin_memory=True)
        self._recordings[shape] = _Recording(graph, staging, images, candidates)
        return self._recordings[shape]


class CheckpointModel:
    """A checkpoint stores no proof, so torch in FP32 on the CPU works one out when it is asked."""

    version = "checkpoint"

    def __init__(self, path: Path) -> None:
        self.checkpoint = Checkpoint.load(path)
        self.spec = self.checkpoint.spec
        self.name = re.sub(r"[^\w.-]", "_", path.resolve().parent.name)

    def probes(self) -> dict[str, Arrays]:
        return {name: draw_probe(name) for name in PROBES}

    @cached_property
    def known_answer(self) -> Arrays:
        blotches = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
        image = resize(blotches, *self.spec.preprocessing.shapes[0])
        answer = TorchBackend(self.spec, self.checkpoint.network()).run(image[None])[0]
        return {"input": image, "fp32": answer, "fp16": answer}


def checkpoint_of(model: Model) -> Checkpoint:
    if isinstance(model, StoredModel):
        return Checkpoint.load(model.folder / model.spec.weights.file)
    assert isinstance(model, CheckpointModel)
    return model.checkpoint


def open_backend(model: Model, target: Target, tuning: Tuning) -> TorchBackend:
    network, batch = checkpoint_of(model).network(), tuning.batch_on(target)
    graphs = tuning.cuda_graphs and target.device != "cpu"
    return TorchBackend(model.spec, network, target, batch, model.probes(), graphs)
