"""Programmable Gradient Information: a second path to a second head, used only in training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gad_yolo_training.model.backbone import Backbone
from gad_yolo_training.model.head import Head, Prediction
from gad_yolo_training.model.neck import TopDown
from gad_yolo_training.model.sizes import Size


class SecondTopDown(nn.Module):
    """The branch of sizes `t` and `s`."""

    def __init__(self, size: Size, classes: int) -> None:
        super().__init__()
        self.top_down = TopDown(size, dysample=False)
        self.head = Head(size.neck_channels, classes, None)

    def forward(self, image: Tensor, maps: Sequence[Tensor]) -> Prediction:
        return self.head(self.top_down(*maps))


class SecondBackbone(nn.Module):
    """The branch of size `c`: each level adds parts of the main backbone's maps from there up."""

    def __init__(self, size: Size, classes: int, ghost: bool) -> None:
        super().__init__()
        self._widths = size.backbone_down
        self.taps = nn.ModuleList(
            nn.Conv2d(channels, sum(self._widths[: level + 1]), 1)
            for level, channels in enumerate(size.backbone_channels)
        )
        self.backbone = Backbone(size, ghost, ghost)
        self.head = Head(size.backbone_channels, classes, None)

    def forward(self, image: Tensor, maps: Sequence[Tensor]) -> Prediction:
        parts = [
            tap(x).split(self._widths[: level + 1], 1)
            for level, (tap, x) in enumerate(zip(self.taps, maps, strict=True))
        ]
        guides = [
            torch.stack([F.interpolate(part[level], x.shape[2:]) for part in parts[level:]]).sum(0)
            for level, x in enumerate(maps)
        ]
        return self.head(self.backbone(image, guides))
