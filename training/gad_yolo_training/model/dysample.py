"""DySample (Liu et al., 2023) in its LP form: the GAD-YOLO paper, section 3.4."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GROUPS = 4
OFFSET_SCALE = 0.25


class DySample(nn.Module):
    """Doubles a map by sampling it at positions that it predicts.

    The 32 offset channels are ordered by axis (x first), group, sub-row and sub-column.
    """

    initial: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offset = nn.Conv2d(channels, 2 * GROUPS * 4, 1)
        nn.init.normal_(self.offset.weight, std=0.001)
        nn.init.zeros_(self.offset.get_parameter("bias"))
        quarter = torch.tensor([-0.25, 0.25])
        x, y = quarter.expand(GROUPS, 2, 2), quarter[:, None].expand(GROUPS, 2, 2)
        self.register_buffer("initial", torch.stack([x, y]).reshape(-1), persistent=False)

    @torch.no_grad()
    def start_as_nearest(self) -> None:
        """Cancel the initial positions, so that each input pixel is repeated four times."""
        self.offset.weight.zero_()
        self.offset.get_parameter("bias").copy_(-self.initial / OFFSET_SCALE)

    def grid(self, x: Tensor) -> Tensor:
        """Sampling positions from -1 to 1, as (batch * group, 2 * height, 2 * width, xy)."""
        batch, _, height, width = x.shape
        # Under autocast the sum takes the type of `initial`: bfloat16 is too coarse for positions.
        offsets = self.offset(x) * OFFSET_SCALE + self.initial[:, None, None]  # eq. 18
        shuffled = F.pixel_shuffle(offsets, 2).unflatten(1, (2, GROUPS))  # eq. 20
        columns, rows = (
            (torch.arange(2 * side, device=x.device) // 2).to(offsets.dtype) + 0.5
            for side in (width, height)
        )
        centres = torch.stack(torch.broadcast_tensors(columns, rows[:, None]))[:, None]
        halves = (centres[:, :, -1:, -1:] + 0.5) / 2
        positions = (shuffled + centres) / halves - 1  # eq. 19
        return positions.permute(0, 2, 3, 4, 1).reshape(batch * GROUPS, 2 * height, 2 * width, 2)

    def sample(self, groups: Tensor, grid: Tensor) -> Tensor:
        return F.grid_sample(groups, grid, "bilinear", "border", align_corners=False)  # eq. 21

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        # torch's FP16 sampler on a CPU misreads a map that is not contiguous.
        groups = x.contiguous().reshape(batch * GROUPS, channels // GROUPS, height, width)
        sampled = self.sample(groups, self.grid(x)).reshape(batch, channels, 2 * height, 2 * width)
        return sampled.to(x.dtype, memory_format=torch.channels_last)
