"""The optimisers that recipes name."""

import itertools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gad_yolo_training.model.blocks import Conv
from gad_yolo_training.training.recipe import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised for each weight matrix (Jordan et al., 2024).

    `torch.optim.Muon` takes no convolutions. This one does, and handles all those of one shape in
    one batched product. Steps are scaled to the size of AdamW's, so that the two share a rate.
    """

    def __init__(
        self, weights: Iterable[Tensor], lr: float, momentum: float, weight_decay: float
    ) -> None:
        ordered = sorted(weights, key=torch.Tensor.size)
        groups = [{"params": list(g)} for _, g in itertools.groupby(ordered, torch.Tensor.size)]
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights, keep = group["params"], group["momentum"]
            gradients = torch.stack([weight.grad.flatten(1) for weight in weights])
            state = self.state[weights[0]]
            average = state.setdefault("momentum", torch.zeros_like(gradients))
            average.lerp_(gradients, 1 - keep)
            updates = _orthogonalise(gradients.lerp_(average, keep))
            updates *= -group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).add_(update.view(weight.shape))


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT.contiguous()
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Biases and batch norms do not decay. Muon takes the dense convolutions inside the network."""
    inner = [
        block.conv.weight
        for block in network.modules()
        if recipe.optimizer == "muon" and isinstance(block, Conv) and block.conv.weight.shape[1] > 3
    ]
    taken = set(map(id, inner))
    rest = [parameter for parameter in network.parameters() if id(parameter) not in taken]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in rest if p.ndim == 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
    optimizers: list[torch.optim.Optimizer] = [
        adam(groups, recipe.rate, (recipe.momentum, 0.999), foreach=True)
    ]
    if inner:
        optimizers.append(Muon(inner, recipe.rate, recipe.momentum, recipe.weight_decay))
    return optimizers
