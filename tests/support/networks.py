"""Untrained networks whose output depends on their input."""

import torch
from torch import nn


@torch.no_grad()
def lively(module, channels=3):
    """With the default statistics a signal dies within a few layers, and any two networks agree."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.weight.uniform_(0.3, 0.7)
            norm.bias.normal_(0.3, 0.2)
    module.train()(torch.rand(6, channels, 96, 96))
    return module.eval().requires_grad_(False)
