"""The blocks of YOLOv9's GELAN (Wang, Yeh and Liao, 2024). Maps are (batch, channel, y, x)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval


class Conv(nn.Module):
    """A bias-free convolution, batch norm and the activation."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
        self.bn: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.act: nn.Module = nn.SiLU()

    def linear(self, x: Tensor) -> Tensor:
        """The block's output before its activation."""
        return self.bn(self.conv(x))

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.linear(x))

    def fold(self) -> None:
        """Become one biased convolution with the same output in evaluation mode."""
        if isinstance(self.bn, nn.BatchNorm2d):
            self.conv, self.bn = fuse_conv_bn_eval(self.conv, self.bn), nn.Identity()


class RepConv(Conv):
    """A 3x3 and a 1x1 block summed before the activation, which fold into one 3x3."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 3)
        self.point: Conv | None = Conv(channels, channels)

    def linear(self, x: Tensor) -> Tensor:
        y = super().linear(x)
        return y if self.point is None else y + self.point.linear(x)

    @torch.no_grad()
    def fold(self) -> None:
        super().fold()
        if self.point is not None:
            self.point.fold()
            self.conv.weight[..., 1:2, 1:2] += self.point.conv.weight
            self.conv.get_parameter("bias").add_(self.point.conv.get_parameter("bias"))
            self.point = None


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = RepConv(channels)
        self.second = Conv(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x))


class RepNCSP(nn.Module):
    """Two half-width paths, one of them through residual bottlenecks."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        half = outputs // 2
        self.deep = Conv(inputs, half)
        self.short = Conv(inputs, half)
        self.bottlenecks = nn.Sequential(*(Bottleneck(half) for _ in range(depth)))
        self.join = Conv(2 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.bottlenecks(self.deep(x)), self.short(x)], 1))


class ELAN(nn.Module):
    """RepNCSPELAN4 with `depth` bottlenecks in each branch, or ELAN1 where `depth` is 0.

    The opening 1x1 convolution is held as its two halves. That is the same function and the same
    parameters as one convolution followed by a split, without the split's copies.
    """

    def __init__(self, inputs: int, outputs: int, mid: int, branch: int, depth: int) -> None:
        super().__init__()
        self.kept = Conv(inputs, mid // 2)
        self.fed = Conv(inputs, mid // 2)
        self.first = self._branch(mid // 2, branch, depth)
        self.second = self._branch(branch, branch, depth)
        self.join = Conv(mid + 2 * branch, outputs)

    @staticmethod
    def _branch(inputs: int, outputs: int, depth: int) -> nn.Module:
        if depth == 0:
            return Conv(inputs, outputs, 3)
        return nn.Sequential(RepNCSP(inputs, outputs, depth), Conv(outputs, outputs, 3))

    def forward(self, x: Tensor) -> Tensor:
        fed = self.fed(x)
        first = self.first(fed)
        return self.join(torch.cat([self.kept(x), fed, first, self.second(first)], 1))


class AConv(nn.Module):
    """Halves the map: a 2x2 average, then a strided convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.strided = Conv(inputs, outputs, 3, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.strided(F.avg_pool2d(x, 2, 1))


class ADown(nn.Module):
    """Halves the map: a 2x2 average, then half the channels convolved and half max-pooled."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.strided = Conv(inputs // 2, outputs // 2, 3, 2)
        self.pooled = Conv(inputs // 2, outputs // 2)

    def forward(self, x: Tensor) -> Tensor:
        left, right = F.avg_pool2d(x, 2, 1).chunk(2, 1)
        return torch.cat([self.strided(left), self.pooled(F.max_pool2d(right, 3, 2, 1))], 1)


class SPPELAN(nn.Module):
    """Joins a map with three chained 5x5 max-pools of it."""

    def __init__(self, inputs: int, outputs: int, mid: int) -> None:
        super().__init__()
        self.reduce = Conv(inputs, mid)
        self.join = Conv(4 * mid, outputs)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.reduce(x)]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        return self.join(torch.cat(maps, 1))
