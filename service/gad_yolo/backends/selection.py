"""Chooses a back end for a model, and proves it before it is used."""

import ctypes
import importlib.metadata
import importlib.util
import logging
import pkgutil
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from gad_yolo.backends.proof import Check, prove, require
from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.core.errors import BackendFailure, BadOption, GadYoloError, MissingExtra
from gad_yolo.core.extras import needs_extra
from gad_yolo.core.repository import Model, StoredModel, locate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runtime:
    factory: str
    """Imported only when it is wanted, and called with the model, the target and the tuning."""
    extra: str
    cpu: tuple[str, ...]
    """Its precisions on each kind of device, the preferred one first."""
    cuda: tuple[str, ...]


# In order of preference. Each key is also the runtime's import name.
RUNTIMES = {
    "openvino": Runtime("gad_yolo.backends.openvino:OpenVinoBackend", "", ("int8", "fp32"), ()),
    "tensorrt": Runtime("gad_yolo.backends.tensorrt:TensorRtBackend", "gpu", (), ("fp16", "fp32")),
    "onnxruntime": Runtime(
        "gad_yolo.backends.onnx_runtime:OnnxRuntimeBackend",
        "onnx",
        ("fp32", "int8"),
        ("fp16", "fp32"),
    ),
    "torch": Runtime(
        "gad_yolo_training.torch_backend:open_backend", "train", ("fp32",), ("fp16", "fp32")
    ),
}


@dataclass(frozen=True)
class Selection:
    backend: Backend
    checks: list[Check]
    rejected: dict[Target, str]
    """The preferred targets that failed, each with its cause."""


def open_model(reference: str, repository: Path | None) -> Model:
    return open_located(locate(reference, repository))


def open_located(path: Path) -> Model:
    """A stored version, or a checkpoint."""
    if path.is_dir():
        return StoredModel.open(path)
    with needs_extra("train"):
        return pkgutil.resolve_name("gad_yolo_training.torch_backend:CheckpointModel")(path)


def gpu_count() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def require_gpu(target: Target) -> None:
    if target.device != "cpu" and target.gpu_index >= gpu_count():
        raise BackendFailure(
            f"no GPU {target.device}: the NVIDIA driver shows {gpu_count()}. "
            "To run on the CPU, set the device to cpu"
        )


def describe_failure(error: Exception) -> str:
    """One line. Each runtime has error types of its own, so the type is part of it."""
    kind = "" if isinstance(error, GadYoloError) else f"{type(error).__name__}: "
    return kind + " ".join(str(error).split())


def installed(backend: str) -> bool:
    return backend in sys.modules or importlib.util.find_spec(backend) is not None


def needed_device(wanted: Target) -> str | None:
    """`cpu` or `cuda:N`, if `wanted` allows only that on any host."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", wanted.device):
        raise BadOption(f"device {wanted.device!r}: expected auto, cpu, cuda or cuda:N")
    if wanted.device != "auto":
        return "cuda:0" if wanted.device == "cuda" else wanted.device
    if wanted.backend == "tensorrt" or wanted.precision == "fp16":
        return "cuda:0"
    return "cpu" if wanted.backend == "openvino" or wanted.precision == "int8" else None


def _best_device(wanted: Target) -> str:
    """Without a package made for GPUs, that is the CPU."""
    if not gpu_count():
        return "cpu"
    if wanted.backend == "torch":
        with needs_extra("train"):
            return "cuda:0" if importlib.import_module("torch").cuda.is_available() else "cpu"
    gpu_build = any(importlib.metadata.distributions(name="onnxruntime-gpu"))
    return "cuda:0" if gpu_build or (wanted.backend == "auto" and installed("tensorrt")) else "cpu"


def targets(model: Model, wanted: Target) -> list[Target]:
    """All that `wanted` allows for this model, best first. They share one device."""
    if wanted.backend not in ("auto", *RUNTIMES):
        raise BadOption(f"backend {wanted.backend!r}: expected auto, {', '.join(RUNTIMES)}")
    if not isinstance(model, StoredModel):
        if wanted.backend not in ("auto", "torch"):
            raise BadOption(f"only torch serves a checkpoint: export it for {wanted.backend}")
        wanted = Target("torch", wanted.device, wanted.precision)
    device = needed_device(wanted) or _best_device(wanted)
    found = [
        Target(name, device, precision)
        for name, runtime in RUNTIMES.items()
        for precision in (runtime.cpu if device == "cpu" else runtime.cuda)
        if wanted.backend in ("auto", name) and wanted.precision in ("auto", precision)
    ]
    if not found:
        raise BadOption(
            f"there is no back end {wanted.backend!r} in precision {wanted.precision!r} on "
            f"{device}: a CPU takes fp32 or int8, and a GPU fp32 or fp16"
        )
    return found


def open_backend(model: Model, target: Target, tuning: Tuning) -> Backend:
    runtime = RUNTIMES[target.backend]
    on_gpu = target.device != "cpu"
    with needs_extra("gpu" if on_gpu and target.backend != "torch" else runtime.extra):
        factory = pkgutil.resolve_name(runtime.factory)
    return factory(model, target, tuning)


def select(model: Model, wanted: Target, tuning: Tuning) -> Selection:
    """The best target that passes its proof. A back end that the user named gets one try."""
    choices = targets(model, wanted)
    if wanted.precision == "auto" and isinstance(model, StoredModel):
        choices = [
            t for t in choices if t.precision != "int8" or model.spec.cpu_precision == "int8"
        ]
    first = choices[0]
    require_gpu(first)
    choices = [t for t in choices if installed(t.backend)] if wanted.backend == "auto" else [first]
    rejected: dict[Target, str] = {}
    choices = choices or [first]
    for target in choices:
        try:
            backend = open_backend(model, target, tuning)
            require(checks := prove(backend, model))
            return Selection(backend, checks, rejected)
        except Exception as error:
            if isinstance(error, MissingExtra) and len(choices) == 1:
                raise
            rejected[target] = describe_failure(error)
            if target != choices[-1]:
                log.warning("%s failed, trying the next back end: %s", target, rejected[target])
    causes = "; ".join(f"{target}: {cause}" for target, cause in rejected.items())
    raise BackendFailure(
        f"no back end passed its checks for {model.name}:{model.version}: {causes}"
    )
