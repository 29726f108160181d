"""A network's size, counted as the paper counts it: the main branch, unfused."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from gad_yolo.core.spec import Architecture
from gad_yolo_training.model.head import BINS
from gad_yolo_training.model.network import Network


def count(architecture: Architecture, classes: int, size: int = 640) -> tuple[int, float]:
    """Parameters, with the 16 constants of box decoding, and GFLOPs on a square input.

    A multiply-add counts as two operations, and a value that passes a batch norm as four.
    """
    with torch.device("meta"):
        network = Network(architecture, classes).eval()
        normalised: list[int] = []
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_hook(
                    lambda _, __, output: normalised.append(output.numel())
                )
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 3, size, size))
    parameters = sum(parameter.numel() for parameter in network.parameters()) + BINS
    return parameters, (counter.get_total_flops() + 4 * sum(normalised)) / 1e9
