"""GAD-YOLO: YOLOv9 with Ghost-MSConv (G), MLCA (A) and DySample (D), each switchable."""

import copy
from typing import TypeVar

from torch import Tensor, nn

from gad_yolo.core.spec import Architecture
from gad_yolo_training.model.backbone import Backbone
from gad_yolo_training.model.blocks import Conv
from gad_yolo_training.model.head import Head, Prediction
from gad_yolo_training.model.mlca import MLCA
from gad_yolo_training.model.neck import BottomUp, TopDown
from gad_yolo_training.model.pgi import SecondBackbone, SecondTopDown
from gad_yolo_training.model.sizes import SIZES

ACTIVATIONS = {"silu": nn.SiLU, "hardswish": nn.Hardswish, "relu": nn.ReLU}
M = TypeVar("M", bound=nn.Module)


class Network(nn.Module):
    def __init__(self, architecture: Architecture, classes: int, pgi: bool = False) -> None:
        super().__init__()
        size, modules = SIZES[architecture.size], architecture.modules
        self.backbone = Backbone(size, ghost_first=False, ghost_second="G" in modules)
        self.attention = MLCA(size.backbone_channels[2]) if "A" in modules else nn.Identity()
        self.top_down = TopDown(size, dysample="D" in modules)
        self.bottom_up = BottomUp(size)
        self.head = Head(size.neck_channels, classes, architecture.class_width)
        self.pgi: nn.Module | None = None
        if pgi and architecture.size == "c":
            self.pgi = SecondBackbone(size, classes, ghost="G" in modules)
        elif pgi:
            self.pgi = SecondTopDown(size, classes)
        for block in list(self.modules()):
            if isinstance(block, Conv):
                block.act = ACTIVATIONS[architecture.activation]()

    def forward(self, image: Tensor) -> list[Prediction]:
        """RGB from 0 to 1, (batch, 3, y, x), to the main prediction and, in training, PGI's."""
        b3, b4, b5 = maps = self.backbone(image)
        predictions = [self.head(self.bottom_up(*self.top_down(b3, b4, self.attention(b5))))]
        if self.pgi is not None and self.training:
            predictions.append(self.pgi(image, maps))
        return predictions

    def folded(self) -> "Network":
        """A copy for inference: no PGI branch, and RepConv and batch norm folded away."""
        network = copy.deepcopy(self)
        network.pgi = None
        return fold(network)


def fold(module: M) -> M:
    for block in list(module.eval().modules()):
        if isinstance(block, Conv):
            block.fold()
    return module.requires_grad_(False)
