"""The detection objective: the GAD-YOLO paper, equations 23 and 24."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from gad_yolo.core.spec import STRIDES
from gad_yolo_training.model.head import BINS, Prediction, decode_boxes
from gad_yolo_training.training.assigner import assign, complete_iou

TERMS = {"box": 7.5, "class": 0.5, "dfl": 1.5}
AUXILIARY_WEIGHT = 0.25


def detection_loss(predictions: Sequence[Prediction], targets: Tensor, ignored: Tensor) -> Tensor:
    """The three weighted terms, in the order of `TERMS`.

    A row of `targets` is image, class, x1, y1, x2, y2. `ignored` is (batch, y / 8, x / 8, class),
    true where an object of that class may be present without a box.
    """
    steps = [stride // STRIDES[0] for stride in STRIDES]
    at_anchors = torch.cat([ignored[:, s // 2 :: s, s // 2 :: s].flatten(1, 2) for s in steps], 1)
    main, *auxiliary = (_terms(prediction, targets, at_anchors) for prediction in predictions)
    return (main + AUXILIARY_WEIGHT * sum(auxiliary)) * main.new_tensor(list(TERMS.values()))


def _terms(prediction: Prediction, targets: Tensor, ignored: Tensor) -> Tensor:
    sides, logits, anchors = prediction
    image, anchor, target, quality = assign(
        decode_boxes(sides.detach(), anchors), logits, anchors, targets
    )
    classes, truths = targets[target, 1].long(), targets[target, 2:]

    wanted, counted = torch.zeros_like(logits, dtype=torch.float32), (~ignored).float()
    wanted[image, anchor, classes] = quality
    counted[image, anchor, classes] = 1
    bce = F.binary_cross_entropy_with_logits(logits.float(), wanted, counted, reduction="sum")

    own_sides, own_anchors = sides[image, anchor].float(), anchors[anchor]
    ciou = (1 - complete_iou(decode_boxes(own_sides, own_anchors), truths)) @ quality

    centres, strides = own_anchors[:, :2], own_anchors[:, 2:]
    distances = torch.cat([centres - truths[:, :2], truths[:, 2:] - centres], 1) / strides
    bins = torch.arange(BINS, device=sides.device)
    two_nearest = (1 - (distances.clamp(0, BINS - 1.01)[..., None] - bins).abs()).clamp(min=0)
    log_shares = own_sides.unflatten(1, (4, BINS)).log_softmax(2)
    dfl = -(two_nearest * log_shares).sum(2).mean(1) @ quality

    return torch.stack([ciou, bce, dfl]) / quality.sum().clamp(min=1)
