"""Faults to put into ONNX graphs."""


def sample_nearest(graph):
    for node in graph.graph.node:
        for attribute in node.attribute if node.op_type == "GridSample" else ():
            if attribute.name == "mode":
                attribute.s = b"nearest"
    return graph
