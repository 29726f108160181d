"""Each of the three modules alone, with weights strong enough to expose a wrong operator.

A trained network can hide one: with small offsets DySample is close to plain upsampling, and a
flat gate hides any wrong reshape in MLCA.
"""

from collections.abc import Callable

import torch
from torch import nn

from gad_yolo.core.repository import Arrays
from gad_yolo_training.model.dysample import DySample
from gad_yolo_training.model.ghost_msconv import GhostMSConv
from gad_yolo_training.model.mlca import MLCA
from gad_yolo_training.model.network import fold

BATCH, HEIGHT, WIDTH = 3, 7, 12
"""A batch above 1, and sides that differ and are no multiples of MLCA's 5."""

# The module, its input channels, and the spread of its weights.
PROBES: dict[str, tuple[Callable[[], nn.Module], int, float]] = {
    "dysample": (lambda: DySample(16), 16, 0.7),
    "mlca": (lambda: MLCA(128), 128, 0.8),
    "ghost_msconv": (lambda: GhostMSConv(8, 16), 8, 0.3),
}


def draw_probe(name: str) -> Arrays:
    """Seeded `input` and weights, and torch's `output` for them."""
    build, channels, spread = PROBES[name]
    generator = torch.Generator().manual_seed(0)
    module = fold(build())
    for parameter in module.parameters():
        parameter.normal_(0, spread, generator=generator)
    # Images and channels differ in their means too, or every global gate would be alike.
    x = torch.randn(BATCH, channels, HEIGHT, WIDTH, generator=generator)
    x = (x + torch.randn(BATCH, channels, 1, 1, generator=generator)) * 0.7
    tensors = {"input": x, "output": module(x), **module.state_dict()}
    return {key: tensor.contiguous().numpy() for key, tensor in tensors.items()}


def probe_module(name: str, arrays: Arrays) -> nn.Module:
    module = fold(PROBES[name][0]())
    module.load_state_dict({key: torch.from_numpy(arrays[key]) for key in module.state_dict()})
    return module
