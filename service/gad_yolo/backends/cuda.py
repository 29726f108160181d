"""The little of the CUDA runtime that TensorRT needs: a stream and its buffers."""

import contextlib
import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import NDArray

from gad_yolo.core.errors import BackendFailure


def checked(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """Each call returns its status, and then its value, if it has one."""
    status, *values = function(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise BackendFailure(f"{function.__name__} failed with {status.name}")
    return values[0] if values else None


def use_device(index: int) -> None:
    """For the calling thread."""
    checked(cudart.cudaSetDevice, index)


def device_identity(index: int) -> tuple[bytes, int, int]:
    """The GPU's model and its compute capability."""
    properties = checked(cudart.cudaGetDeviceProperties, index)
    return bytes(properties.name), properties.major, properties.minor


class Transfer:
    """A stream of its own, and a pinned and a device buffer for each of input and output.

    Its copies overlap the work of every other stream.
    """

    def __init__(self, input_bytes: int, output_bytes: int) -> None:
        owned = contextlib.ExitStack()
        weakref.finalize(self, owned.close).atexit = False

        def own(release: Callable[[Any], Any], *call: Any) -> Any:
            owned.callback(release, resource := checked(*call))
            return resource

        self.stream = own(
            cudart.cudaStreamDestroy, cudart.cudaStreamCreateWithFlags, cudart.cudaStreamNonBlocking
        )
        # A blocking wait leaves the core to the decoders, where the default would spin on it.
        flags = cudart.cudaEventBlockingSync | cudart.cudaEventDisableTiming
        self._done = own(cudart.cudaEventDestroy, cudart.cudaEventCreateWithFlags, flags)
        sizes = input_bytes, output_bytes
        self.input, self.output = (own(cudart.cudaFree, cudart.cudaMalloc, size) for size in sizes)
        hosts = (own(cudart.cudaFreeHost, cudart.cudaMallocHost, size) for size in sizes)
        self._sent, self._received = (
            np.ctypeslib.as_array(ctypes.cast(host, ctypes.POINTER(ctypes.c_uint8)), (size,))
            for host, size in zip(hosts, sizes, strict=True)
        )

    def upload(self, batch: NDArray[Any]) -> None:
        self._sent[: batch.nbytes].view(batch.dtype).reshape(batch.shape)[...] = batch
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        route = self.input, self._sent.ctypes.data
        checked(cudart.cudaMemcpyAsync, *route, batch.nbytes, kind, self.stream)

    def download(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """Waits for all the work on the stream."""
        result = self._received.view(np.float32)[: np.prod(shape)].reshape(shape)
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        checked(
            cudart.cudaMemcpyAsync,
            result.ctypes.data,
            self.output,
            result.nbytes,
            kind,
            self.stream,
        )
        checked(cudart.cudaEventRecord, self._done, self.stream)
        checked(cudart.cudaEventSynchronize, self._done)
        return result.copy()
