"""Holds a network close to the one that it started from, as when its activation is swapped."""

from torch import Tensor, nn
from torch.nn import functional as F

from gad_yolo_training.model.blocks import ELAN
from gad_yolo_training.model.head import BINS, Prediction
from gad_yolo_training.model.network import Network


class Distillation:
    """The two networks have the same layers and classes."""

    def __init__(self, teacher: Network, student: Network) -> None:
        self._teacher = teacher.folded()
        self._maps = _watch(self._teacher), _watch(student)

    def teach(self, images: Tensor) -> Prediction:
        """Call this before the student sees the same images."""
        for maps in self._maps:
            maps.clear()
        return self._teacher(images)[0]

    def loss(self, wanted: Prediction, got: Prediction) -> Tensor:
        """Divergence of the classes and of the boxes' sides, plus the error of each stage's map."""
        scores = wanted.logits.float().sigmoid()
        classes = F.binary_cross_entropy_with_logits(got.logits.float(), scores, reduction="sum")
        weights = scores.amax(2)
        rows = weights > 0.02
        mine, theirs = (
            prediction.sides[rows].float().view(-1, 4, BINS).log_softmax(2)
            for prediction in (got, wanted)
        )
        sides = F.kl_div(mine, theirs, reduction="none", log_target=True).sum((1, 2))
        # The student's PGI branch, if it has one, adds maps at the end.
        maps = sum(
            F.mse_loss(own.float(), target := taught.float()) / target.var()
            for taught, own in zip(*self._maps, strict=False)
        )
        return (classes + sides @ weights[rows]) / weights.sum().clamp(min=1) + maps


def _watch(network: nn.Module) -> list[Tensor]:
    """Collects each ELAN's output before its activation, which two activations can agree on."""
    maps: list[Tensor] = []
    for block in network.modules():
        if isinstance(block, ELAN):
            block.join.bn.register_forward_hook(lambda _, inputs, output: maps.append(output))
    return maps
