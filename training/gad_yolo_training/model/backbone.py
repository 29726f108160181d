"""The backbone: an image to maps at strides 8, 16 and 32."""

from collections.abc import Sequence

from torch import Tensor, nn

from gad_yolo_training.model.blocks import ELAN, Conv
from gad_yolo_training.model.ghost_msconv import GhostMSConv
from gad_yolo_training.model.sizes import Size


def halving(inputs: int, outputs: int, ghost: bool) -> nn.Module:
    return GhostMSConv(inputs, outputs) if ghost else Conv(inputs, outputs, 3, 2)


class Backbone(nn.Module):
    def __init__(self, size: Size, ghost_first: bool, ghost_second: bool) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            halving(3, size.stem[0], ghost_first),
            halving(*size.stem, ghost_second),
            ELAN(size.stem[1], *size.stride4, size.stride4_depth),
        )
        inputs = [size.stride4[0], *size.backbone_channels[:2]]
        self.downs = nn.ModuleList(map(size.down, inputs, size.backbone_down))
        self.stages = nn.ModuleList(map(size.elan, size.backbone_down, size.backbone))

    def forward(self, image: Tensor, guides: Sequence[Tensor] = ()) -> list[Tensor]:
        """`guides`, one for each level, are added before its stage. The PGI branch uses them."""
        x = self.stem(image)
        maps = []
        for level, (down, stage) in enumerate(zip(self.downs, self.stages, strict=True)):
            x = stage(down(x) + guides[level] if guides else down(x))
            maps.append(x)
        return maps
