"""Ghost-MSConv: the GAD-YOLO paper, section 3.2."""

import torch
from torch import Tensor, nn

from gad_yolo_training.model.blocks import Conv


class GhostMSConv(nn.Module):
    """Stands in for a 3x3 stride-2 block: half the channels are cheap functions of the rest."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        quarter = outputs // 4
        self.primary = Conv(inputs, 2 * quarter, 3, 2)
        self.depthwise3 = Conv(quarter, quarter, 3, groups=quarter)
        self.depthwise5 = Conv(quarter, quarter, 5, groups=quarter)
        self.fuse = Conv(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        primary = self.primary(x)  # eq. 2
        first, second = primary.chunk(2, 1)  # eq. 3
        ghosts = self.depthwise3(first), self.depthwise5(second)  # eq. 4
        return self.fuse(torch.cat([primary, *ghosts], 1))  # eq. 5
