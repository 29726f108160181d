"""The neck: a top-down and a bottom-up path over maps at strides 8, 16 and 32."""

import torch
from torch import Tensor, nn

from gad_yolo_training.model.blocks import SPPELAN
from gad_yolo_training.model.dysample import DySample
from gad_yolo_training.model.sizes import Size


def doubling(channels: int, dysample: bool) -> nn.Module:
    return DySample(channels) if dysample else nn.Upsample(scale_factor=2)


class TopDown(nn.Module):
    def __init__(self, size: Size, dysample: bool) -> None:
        super().__init__()
        b3, b4, b5 = size.backbone_channels
        n5, n4 = size.pyramid[0], size.neck_channels[1]
        self.pyramid = SPPELAN(b5, *size.pyramid)
        self.up5 = doubling(n5, dysample)
        self.stage4 = size.elan(n5 + b4, size.neck[1])
        self.up4 = doubling(n4, dysample)
        self.stage3 = size.elan(n4 + b3, size.neck[0])

    def forward(self, b3: Tensor, b4: Tensor, b5: Tensor) -> list[Tensor]:
        n5 = self.pyramid(b5)
        n4 = self.stage4(torch.cat([self.up5(n5), b4], 1))
        return [self.stage3(torch.cat([self.up4(n4), b3], 1)), n4, n5]


class BottomUp(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        p3, p4, _ = size.neck_channels
        self.down3 = size.down(p3, size.neck_down[0])
        self.stage4 = size.elan(size.neck_down[0] + p4, size.neck[1])
        self.down4 = size.down(p4, size.neck_down[1])
        self.stage5 = size.elan(size.neck_down[1] + size.pyramid[0], size.neck[2])

    def forward(self, p3: Tensor, n4: Tensor, n5: Tensor) -> list[Tensor]:
        p4 = self.stage4(torch.cat([self.down3(p3), n4], 1))
        return [p3, p4, self.stage5(torch.cat([self.down4(p4), n5], 1))]
