"""The detection head, and the decoding of its output into boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gad_yolo.core.spec import STRIDES
from gad_yolo_training.model.blocks import Conv

BINS = 16
MAX_LOGIT = 80.0
"""Keeps the sums of exponentials within FP32."""


class Prediction(NamedTuple):
    """One row for each anchor, level after level, each level row by row."""

    sides: Tensor
    """(batch, anchors, 4 * 16) logits of the distances to the left, top, right and bottom."""
    logits: Tensor
    """(batch, anchors, classes)"""
    anchors: Tensor
    """(anchors, 3): centre x, centre y and stride, in input pixels."""


def decode_boxes(sides: Tensor, anchors: Tensor) -> Tensor:
    """Boxes as x1, y1, x2, y2 in input pixels. Always FP32: FP16 steps are 0.5 px above 512."""
    # The mean bin under a softmax, from two sums in one product: runtimes are slow on rows of 16.
    bins, each_side = torch.arange(BINS, device=sides.device), torch.eye(4, device=sides.device)
    sums = torch.cat([each_side.kron(c[:, None]) for c in (bins, torch.ones_like(bins))], 1)
    weighted, total = (sides.float().clamp(-MAX_LOGIT, MAX_LOGIT).exp() @ sums).chunk(2, -1)
    distances = weighted / total
    near, far = (distances * anchors[..., 2:]).chunk(2, -1)
    return torch.cat([anchors[..., :2] - near, anchors[..., :2] + far], -1)


def _anchors(level: Tensor, stride: int) -> Tensor:
    height, width = level.shape[2:]
    x = (torch.arange(width, device=level.device).float() + 0.5).expand(height, width)
    y = (torch.arange(height, device=level.device).float()[:, None] + 0.5).expand(height, width)
    return torch.stack([x, y, torch.ones_like(x)], -1).reshape(-1, 3) * stride


def _rows(branches: nn.ModuleList, maps: Sequence[Tensor]) -> Tensor:
    outputs = (branch(x) for branch, x in zip(branches, maps, strict=True))
    return torch.cat([output.permute(0, 2, 3, 1).flatten(1, 2) for output in outputs], 1)


class Head(nn.Module):
    def __init__(self, channels: Sequence[int], classes: int, class_width: int | None) -> None:
        super().__init__()
        box_width = max(channels[0] // 4, 4 * BINS)
        self.class_width = class_width or max(channels[0], min(2 * classes, 128))
        self.boxes, self.classes = nn.ModuleList(), nn.ModuleList()
        for inputs, stride in zip(channels, STRIDES, strict=True):
            sides = nn.Conv2d(box_width, 4 * BINS, 1, groups=4)
            logits = nn.Conv2d(self.class_width, classes, 1)
            # Start from boxes a few strides wide, and from five objects in a 640 px square.
            with torch.no_grad():
                sides.get_parameter("bias").copy_(-0.4 * torch.arange(BINS).repeat(4))
                logits.get_parameter("bias").fill_(math.log(5 / classes / (640 / stride) ** 2))
            self.boxes.append(self._branch(inputs, box_width, 4, sides))
            self.classes.append(self._branch(inputs, self.class_width, 1, logits))

    @staticmethod
    def _branch(inputs: int, width: int, groups: int, last: nn.Conv2d) -> nn.Sequential:
        return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3, groups=groups), last)

    def forward(self, maps: Sequence[Tensor]) -> Prediction:
        anchors = torch.cat(list(map(_anchors, maps, STRIDES)))
        return Prediction(_rows(self.boxes, maps), _rows(self.classes, maps), anchors)
