"""Forms of folded blocks that compute the same function, and that INT8 runtimes run faster."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gad_yolo_training.model.blocks import AConv
from gad_yolo_training.model.ghost_msconv import GhostMSConv


class _UnsplitGhost(nn.Module):
    """The 3x3 and 5x5 depthwise convolutions as one of 5x5, so that nothing is split."""

    def __init__(self, block: GhostMSConv) -> None:
        super().__init__()
        self.primary, self.fuse = block.primary, block.fuse
        self.ghosts = copy.deepcopy(block.depthwise5)
        three, five = block.depthwise3.conv, block.depthwise5.conv
        self.ghosts.conv = _depthwise(torch.cat([F.pad(three.weight, [1] * 4), five.weight]), 2)
        biases: list[Tensor] = [conv.get_parameter("bias") for conv in (three, five)]
        self.ghosts.conv.bias = nn.Parameter(torch.cat(biases), requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)
        return self.fuse(torch.cat([primary, self.ghosts(primary)], 1))


def _depthwise(weight: Tensor, padding: int) -> nn.Conv2d:
    channels, _, kernel, _ = weight.shape
    conv = nn.Conv2d(channels, channels, kernel, 1, padding, groups=channels, bias=False)
    conv.weight = nn.Parameter(weight, requires_grad=False)
    return conv


def rewritten(module: nn.Module) -> nn.Module:
    """A folded module with its blocks replaced. It is changed in place, or is itself replaced."""
    if isinstance(module, GhostMSConv):
        return _UnsplitGhost(module).eval()
    if isinstance(module, AConv):
        # OpenVINO's INT8 pooling is several times slower than its depthwise convolution.
        average = torch.full((module.strided.conv.in_channels, 1, 2, 2), 0.25)
        return nn.Sequential(_depthwise(average, 0), module.strided).eval()
    for name, child in module.named_children():
        setattr(module, name, rewritten(child))
    return module
