"""The widths and depths of YOLOv9's three sizes."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from gad_yolo_training.model.blocks import ELAN, AConv, ADown

Widths = tuple[int, int, int]
"""An ELAN's output, middle and branch channels."""


@dataclass(frozen=True)
class Size:
    stem: tuple[int, int]
    stride4: Widths
    stride4_depth: int
    depth: int
    down: Callable[[int, int], nn.Module]
    backbone_down: tuple[int, int, int]
    backbone: tuple[Widths, Widths, Widths]
    pyramid: tuple[int, int]
    neck: tuple[Widths, Widths, Widths]
    neck_down: tuple[int, int]

    def elan(self, inputs: int, widths: Widths) -> ELAN:
        return ELAN(inputs, *widths, self.depth)

    @property
    def backbone_channels(self) -> list[int]:
        return [widths[0] for widths in self.backbone]

    @property
    def neck_channels(self) -> list[int]:
        return [widths[0] for widths in self.neck]


def _small(unit: int) -> Size:
    """`t` and `s` differ only in width."""
    p3, p4, p5 = ((n * unit, n * unit, n * unit // 2) for n in (4, 6, 8))
    return Size(
        stem=(unit, 2 * unit),
        stride4=(2 * unit, 2 * unit, unit),
        stride4_depth=0,
        depth=3,
        down=AConv,
        backbone_down=(4 * unit, 6 * unit, 8 * unit),
        backbone=(p3, p4, p5),
        pyramid=(8 * unit, 4 * unit),
        neck=(p3, p4, p5),
        neck_down=(3 * unit, 4 * unit),
    )


SIZES = {
    "t": _small(16),
    "s": _small(32),
    "c": Size(
        stem=(64, 128),
        stride4=(256, 128, 64),
        stride4_depth=1,
        depth=1,
        down=ADown,
        backbone_down=(256, 512, 512),
        backbone=((512, 256, 128), (512, 512, 256), (512, 512, 256)),
        pyramid=(512, 256),
        neck=((256, 256, 128), (512, 512, 256), (512, 512, 256)),
        neck_down=(256, 512),
    ),
}
