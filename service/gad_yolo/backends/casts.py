"""Changes the floating-point type of part of an ONNX graph."""

from collections.abc import Callable

import onnx
from onnx import TensorProto, helper, numpy_helper


def compute_in(
    model: onnx.ModelProto, chosen: Callable[[onnx.NodeProto], bool], new: int
) -> onnx.ModelProto:
    """A copy in which the chosen nodes compute in `new`, FLOAT16 or FLOAT, and not in the other.

    Casts go wherever a value enters or leaves those nodes, so the rest of the graph is unchanged.
    """
    old = TensorProto.FLOAT if new == TensorProto.FLOAT16 else TensorProto.FLOAT16
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    values = [*graph.input, *graph.value_info, *graph.output]
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == old}
    affected = {v.name for v in values if v.type.tensor_type.elem_type == old} | set(weights)
    kept = {name for node in graph.node if not chosen(node) for name in node.input}
    kept |= {value.name for value in graph.output}

    def converted(tensor: TensorProto, name: str) -> TensorProto:
        array = numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(new))
        return numpy_helper.from_array(array, name)

    def cast(source: str, result: str, to: int) -> onnx.NodeProto:
        return helper.make_node("Cast", [source], [result], f"cast/{result}", to=to)

    nodes: list[onnx.NodeProto] = []
    twins: dict[str, str] = {}
    for node in graph.node:
        leaving = []
        if chosen(node):
            for place, name in enumerate(node.input):
                if name in affected and name not in twins:
                    twins[name] = f"{name}.{new}"
                    if name in weights:
                        graph.initializer.append(converted(weights[name], twins[name]))
                    else:
                        nodes.append(cast(name, twins[name], new))
                node.input[place] = twins.get(name, name)
            for place, name in enumerate(node.output):
                if name in affected:
                    node.output[place] = twins[name] = f"{name}.{new}"
                    leaving += [cast(twins[name], name, old)] if name in kept else []
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == old:
                    attribute.i = new
                elif attribute.t.data_type == old:
                    attribute.t.CopyFrom(converted(attribute.t, attribute.t.name))
        nodes += [node, *leaving]
    used = {name for node in nodes for name in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers))
    return model
