"""Mixed Local Channel Attention (Wan et al., 2023): the GAD-YOLO paper, section 3.3."""

import math

import torch
from torch import Tensor, nn

GRID = 5
LOCAL_WEIGHT = 0.5


def averaging_matrix(inputs: int, outputs: int, like: Tensor) -> Tensor:
    """Adaptive average pooling along one axis, as an (outputs, inputs) matrix.

    ONNX has no adaptive pooling for sizes that are known only at run time. This exports exactly.
    """
    i = torch.arange(outputs, device=like.device)[:, None]
    j = torch.arange(inputs, device=like.device)[None, :]
    covered = (((j + 1) * outputs > i * inputs) & (j * outputs < (i + 1) * inputs)).to(like.dtype)
    return covered / covered.sum(1, keepdim=True)


def adaptive_average(x: Tensor, height: int, width: int) -> Tensor:
    """Pool channels-last maps, (batch, y, x, channel), to `height` by `width`."""
    batch, rows, columns, channels = x.shape
    x = averaging_matrix(rows, height, x) @ x.reshape(batch, rows, columns * channels)
    return averaging_matrix(columns, width, x) @ x.reshape(batch, height, columns, channels)


class MLCA(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1  # eq. 10 and 11
        self.local_conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        self.global_conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def global_gate(self, local: Tensor) -> Tensor:
        """Equations 9 and 13: (batch, 5, 5, channel) to (batch, 1, 1, channel)."""
        return self.global_conv(local.mean((1, 2))[:, None]).sigmoid()[:, None]

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        local = adaptive_average(x.permute(0, 2, 3, 1), GRID, GRID)  # eq. 8
        local_gate = self.local_conv(local.reshape(batch, 1, -1)).sigmoid().reshape(local.shape)
        mixed = LOCAL_WEIGHT * local_gate + (1 - LOCAL_WEIGHT) * self.global_gate(local)  # eq. 14
        return x * adaptive_average(mixed, height, width).permute(0, 3, 1, 2)  # eq. 15
