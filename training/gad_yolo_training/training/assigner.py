"""Task-aligned assignment (Feng et al., 2021): which anchors learn which box."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gad_yolo.core.spec import STRIDES

TOP_K, ALPHA, BETA = 10, 0.5, 6.0


class Assignment(NamedTuple):
    """One row for each positive anchor."""

    image: Tensor
    anchor: Tensor
    target: Tensor
    quality: Tensor
    """The score that the anchor should give: its box's best IoU, scaled by its own alignment."""


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU (Zheng et al., 2020) of two lists of x1, y1, x2, y2 boxes, row by row."""
    eps = 1e-7
    size_a, size_b = a[:, 2:] - a[:, :2], b[:, 2:] - b[:, :2]
    inner = torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])
    outer = torch.maximum(a[:, 2:], b[:, 2:]) - torch.minimum(a[:, :2], b[:, :2])
    shared = inner[:, 0].clamp(min=0) * inner[:, 1].clamp(min=0)
    iou = shared / (size_a[:, 0] * size_a[:, 1] + size_b[:, 0] * size_b[:, 1] - shared + eps)
    apart = (a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]) / 2
    distance = apart.square().sum(1) / (outer.square().sum(1) + eps)
    angle_a, angle_b = (torch.atan(size[:, 0] / (size[:, 1] + eps)) for size in (size_a, size_b))
    shape = (2 / math.pi * (angle_a - angle_b)).square()
    weight = (shape / (1 - iou + shape + eps)).detach()
    return iou - distance - weight * shape


@torch.no_grad()
def assign(boxes: Tensor, logits: Tensor, anchors: Tensor, targets: Tensor) -> Assignment:
    """`boxes` and `logits` are predictions; a row of `targets` is image, class, x1, y1, x2, y2.

    Only pairs whose anchor lies in the box are scored. A box narrower than the finest stride
    reaches that far all the same, since it might otherwise hold no anchor at all.
    """
    images, classes, truths = targets[:, 0].long(), targets[:, 1].long(), targets[:, 2:]
    centres = (truths[:, :2] + truths[:, 2:]) / 2
    reach = (truths[:, 2:] - truths[:, :2]).clamp(min=STRIDES[0] + 0.01) / 2
    across, down = ((anchors[:, i] - centres[:, i, None]).abs() < reach[:, i, None] for i in (0, 1))
    target, anchor = (across & down).nonzero(as_tuple=True)
    image = images[target]
    overlap = complete_iou(boxes[image, anchor], truths[target]).clamp(min=1e-4)
    scores = logits[image, anchor, classes[target]].float().sigmoid().clamp(min=1e-9)
    alignment = scores**ALPHA * overlap**BETA

    chosen = _rank_within(target, alignment) < TOP_K
    target, anchor, overlap, alignment = (x[chosen] for x in (target, anchor, overlap, alignment))
    # An anchor that several boxes chose goes to the one that it overlaps most.
    chosen = _rank_within(images[target] * len(anchors) + anchor, overlap) == 0
    target, anchor, overlap, alignment = (x[chosen] for x in (target, anchor, overlap, alignment))

    best_overlap, best_alignment = (
        x.new_zeros(len(targets)).scatter_reduce(0, target, x, "amax")[target]
        for x in (overlap, alignment)
    )
    return Assignment(images[target], anchor, target, alignment / best_alignment * best_overlap)


def _rank_within(groups: Tensor, values: Tensor) -> Tensor:
    """Each value's place among those of its group, from 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    ordered = groups[order]
    places = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(places).scatter(0, order, places)
