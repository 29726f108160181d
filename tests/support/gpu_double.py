"""A GPU made of host memory and ONNX Runtime, behind the real bindings' signatures.

Each method of the TensorRT double is checked against the lean runtime's own signature, and each
CUDA function against `cuda.bindings`. Work is queued on its stream, and runs only when that stream
is waited for, so a missing wait gives a wrong answer here too.
"""

import ctypes
import functools
import inspect
import itertools
import re
import types

import numpy as np
import onnx
import onnxruntime as ort
import tensorrt_lean_bindings as lean
from cuda.bindings import runtime as real_cudart

OK = real_cudart.cudaError_t.cudaSuccess


def like(real_class):
    """Check that each public method exists there, with these parameters first."""

    def check(double):
        for name, method in vars(double).items():
            if not name.startswith("_") and callable(method):
                ours = list(inspect.signature(method).parameters)
                stated = re.findall(rf"{name}\((.*?)\) ->", getattr(real_class, name).__doc__)
                assert ours in [re.findall(r"(?:^|, )(\w+): ", line) for line in stated], (
                    name,
                    stated,
                )
        return double

    return check


class Cuda:
    """Stands in for `cuda.bindings.runtime`."""

    def __init__(self):
        self.memory, self.streams, self.events, self.name = {}, {}, {}, b"Double 1000"
        self._handles = itertools.count(1)

    def __getattr__(self, name):
        real = getattr(real_cudart, name)
        if not hasattr(type(self), f"_{name}"):
            assert isinstance(real, type | int), f"the double lacks {name}"
            return real

        @functools.wraps(real)
        def call(*arguments):
            inspect.signature(real).bind(*arguments)
            value = getattr(self, f"_{name}")(*arguments)
            return (OK,) if value is None else (OK, value)

        return call

    def view(self, address, size):
        assert len(self.memory[address]) >= size, "past the end of a buffer"
        return self.memory[address][:size]

    def _cudaSetDevice(self, index):
        assert index == 0

    def _cudaGetDeviceProperties(self, index):
        properties = real_cudart.cudaDeviceProp()
        properties.name, properties.major, properties.minor = self.name.ljust(256, b"\0"), 8, 9
        return properties

    def _cudaMalloc(self, size):
        buffer = np.full(size, 0xFF, np.uint8)
        self.memory[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def _cudaFree(self, address):
        del self.memory[address]

    _cudaMallocHost, _cudaFreeHost = _cudaMalloc, _cudaFree

    def _cudaStreamCreateWithFlags(self, flags):
        self.streams[handle := next(self._handles)] = []
        return real_cudart.cudaStream_t(handle)

    def _cudaStreamDestroy(self, stream):
        del self.streams[int(stream)]

    def _cudaEventCreateWithFlags(self, flags):
        return real_cudart.cudaEvent_t(next(self._handles))

    def _cudaEventDestroy(self, event):
        self.events.pop(int(event), None)

    def _cudaMemcpyAsync(self, target, source, size, kind, stream):
        self.view(target, size), self.view(source, size)  # Both are pinned or on the device.
        self.streams[int(stream)].append(lambda: ctypes.memmove(target, source, size))

    def _cudaEventRecord(self, event, stream):
        self.events[int(event)] = int(stream)

    def _cudaEventSynchronize(self, event):
        queue = self.streams[self.events[int(event)]]
        while queue:
            queue.pop(0)()


def tensorrt(cuda):
    """Stands in for the `tensorrt` module. Its engines come from `build`."""
    module = types.ModuleType("tensorrt")
    module.__version__, module.Logger, module.builds = lean.__version__, lean.Logger, []

    @like(lean.IExecutionContext)
    class Context:
        def __init__(self, engine):
            self._engine, self._addresses = engine, {}

        def set_input_shape(self, name, shape):
            self._shape, (least, _, most) = shape, self._engine.profile
            return name == "input" and all(np.less_equal(least, shape) & np.less_equal(shape, most))

        def get_tensor_shape(self, name):
            return lean.Dims(self._engine.output_shape(self._shape))

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return memory in cuda.memory

        def execute_async_v3(self, stream_handle):
            cuda.streams[stream_handle].append(functools.partial(self._execute, self._shape))
            return True

        def _execute(self, shape):
            dtype = np.dtype(self._engine.dtype)
            batch = cuda.view(self._addresses["input"], np.prod(shape) * dtype.itemsize)
            (output,) = self._engine.session.run(None, {"input": batch.view(dtype).reshape(shape)})
            cuda.view(self._addresses["output"], output.nbytes)[:] = output.ravel().view(np.uint8)

    @like(lean.ICudaEngine)
    class Engine:
        def __init__(self, graph, profile):
            self.session, self.profile = ort.InferenceSession(graph), profile
            self.dtype = np.uint8 if "uint8" in self.session.get_inputs()[0].type else np.float32
            self.output_shape = functools.cache(
                lambda shape: (
                    self.session.run(None, {"input": np.zeros(shape, self.dtype)})[0].shape
                )
            )

        def create_execution_context(self, strategy=None):
            return Context(self)

    @like(lean.Runtime)
    class Runtime:
        def __init__(self, logger):
            assert isinstance(logger, lean.ILogger)

        def deserialize_cuda_engine(self, serialized_engine):
            built = module.builds[int(serialized_engine) :]
            return Engine(*built[0]) if built and built[0] else None

    def build(graph, profile):
        """`module.fault` may change the graph, as a faulty build would."""
        model = onnx.load_from_string(graph)
        module.builds.append((module.fault(model).SerializeToString(), profile))
        return b"%d" % (len(module.builds) - 1)

    module.Runtime, module.build, module.fault = Runtime, build, lambda model: model
    return module
