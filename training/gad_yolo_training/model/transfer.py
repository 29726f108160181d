"""Starts a network from trained weights that have other classes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gad_yolo_training.model.head import STRIDES
from gad_yolo_training.model.network import Network

CLASS_ROWS = [
    f"head.classes.{level}.2.{kind}" for level in range(len(STRIDES)) for kind in ("weight", "bias")
]


@torch.no_grad()
def load_for_classes(
    network: Network, weights: dict[str, Tensor], old: Sequence[str], new: Sequence[str]
) -> None:
    """A class that both lists name keeps its rows. The others, and any PGI branch, start afresh."""
    state = network.state_dict()
    merged = state | weights
    for key in CLASS_ROWS:
        merged[key] = state[key].clone()
        for row, name in enumerate(new):
            if name in old:
                merged[key][row] = weights[key][old.index(name)]
    network.load_state_dict(merged)
