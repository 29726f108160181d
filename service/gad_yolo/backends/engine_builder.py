"""Builds TensorRT engines from ONNX graphs."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from gad_yolo.core.errors import BackendFailure

Dimensions = tuple[int, ...]


class Profile(NamedTuple):
    """The input shapes that an engine covers, and the one that it is tuned for."""

    least: Dimensions
    usual: Dimensions
    most: Dimensions

    @classmethod
    def covering(cls, shapes: Sequence[tuple[int, int]], max_batch: int) -> "Profile":
        """Batches of (y, x, 3) inputs. The first of `shapes`, each width and height, is usual."""
        widths, heights = zip(*shapes, strict=True)
        return cls(
            (1, min(heights), min(widths), 3),
            (max(1, max_batch // 2), heights[0], widths[0], 3),
            (max_batch, max(heights), max(widths), 3),
        )

    @classmethod
    def around(cls, shape: Dimensions) -> "Profile":
        """For a probe. Batch and sides vary as the model's do, so the same kinds of kernel run."""
        batch, channels, height, width = shape
        least = 1, channels, height - 1, width - 1
        return cls(least, shape, (batch + 1, channels, 2 * height, 2 * width))


class EngineBuilder:
    """`trt` is the `tensorrt` module, or one with the same builder, such as `tensorrt_rtx`.

    TensorRT 11 has no FP16 flag: a network is strongly typed, and takes its types from the graph.
    """

    def __init__(self, trt: ModuleType, logger: Any) -> None:
        self._trt, self._logger = trt, logger
        self._builder = trt.Builder(logger)

    def parse(self, graph: bytes) -> tuple[Any, Any]:
        """The network, and the parser, which owns its weights and must outlive it."""
        trt = self._trt
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = self._builder.create_network(typed)
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(graph):
            errors = "; ".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise BackendFailure(f"TensorRT cannot parse the graph: {errors}")
        for layer in self.sampling_layers(network):
            if layer.interpolation_mode != trt.InterpolationMode.LINEAR:
                raise BackendFailure(
                    f"TensorRT would sample {layer.name} as {layer.interpolation_mode.name}, "
                    "and DySample needs LINEAR"
                )
        return network, parser

    def sampling_layers(self, network: Any) -> list[Any]:
        layers = [network.get_layer(index) for index in range(network.num_layers)]
        sampling = [layer for layer in layers if layer.type == self._trt.LayerType.GRID_SAMPLE]
        for layer in sampling:
            layer.__class__ = self._trt.IGridSampleLayer  # The bindings hand out the base class.
        return sampling

    def build(
        self, graph: bytes, profile: Profile, adjust: Callable[[Any], object] = lambda config: None
    ) -> bytes:
        """`adjust` may change the builder's configuration, say to name a GPU that is absent."""
        network, _parser = self.parse(graph)
        config = self._builder.create_builder_config()
        config.clear_flag(self._trt.BuilderFlag.TF32)  # So that FP32 is true FP32.
        shapes = self._builder.create_optimization_profile()
        shapes.set_shape("input", *profile)
        if config.add_optimization_profile(shapes) < 0:
            raise BackendFailure(f"TensorRT rejects the shapes {profile}")
        adjust(config)
        engine = self._builder.build_serialized_network(network, config)
        if engine is None:
            raise BackendFailure("TensorRT could not build the engine: its log gives the cause")
        return bytes(engine)
