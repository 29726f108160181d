"""Fits Ghost-MSConv to the convolution that it replaces, which has twice its rank."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.letterbox import resize
from gad_yolo_training.data.photometry import jitter_hsv
from gad_yolo_training.model.backbone import Backbone
from gad_yolo_training.model.blocks import Conv
from gad_yolo_training.model.ghost_msconv import GhostMSConv

CROP, BATCH = 160, 8
GHOST_RATE, OTHERS_RATE = 5e-3, 1e-3
"""As shares of each tensor's own size, which depends on how the source was trained."""
LIFT = 3.0
"""Unit-variance components start this far above zero, where the activation is nearly linear."""


def fit_ghost(student: Backbone, teacher: Backbone, frames: Sequence[Pixels], steps: int) -> None:
    """Principal components give the start. Gradient steps on the stride-8 map do the rest."""
    rng, device = np.random.default_rng(0), next(student.parameters()).device
    ghost, replaced = student.stem[1], teacher.stem[1]
    assert isinstance(ghost, GhostMSConv)
    assert isinstance(replaced, Conv)
    with torch.no_grad():
        _start(ghost, replaced, teacher.stem[0](_crops(frames, 64, rng).to(device)))
    learner, target = (
        nn.Sequential(net.stem, net.downs[0], net.stages[0]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for net in (student, teacher)
    )
    own, parameters = set(ghost.parameters()), list(learner.parameters())
    rates = [
        (GHOST_RATE if p in own else OTHERS_RATE) * p.square().mean().sqrt().item()
        for p in parameters
    ]
    optimizer = torch.optim.Adam([{"params": [parameter]} for parameter in parameters])
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rates, steps + 1, pct_start=0.1, anneal_strategy="linear"
    )
    for _ in trange(steps, desc="fitting Ghost-MSConv", disable=None):
        images = _crops(frames, BATCH, rng).to(device)
        with torch.no_grad():
            wanted = target(images)
        optimizer.zero_grad()
        F.mse_loss(learner(images), wanted).log().backward()
        optimizer.step()
        schedule.step()


def _crops(frames: Sequence[Pixels], count: int, rng: np.random.Generator) -> Tensor:
    """Varied in scale and colour, so that a few frames stand for many."""
    crops = []
    for index in rng.integers(len(frames), size=count):
        frame = frames[index]
        side = min(round(CROP * rng.uniform(0.8, 2)), *frame.shape[:2])
        y, x = (rng.integers(length - side + 1) for length in frame.shape[:2])
        crop = resize(frame[y : y + side, x : x + side], CROP, CROP)
        crops.append(jitter_hsv(crop, (0.1, 0.5, 0.4), rng)[:, :: rng.choice([1, -1])])
    return torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255


def _start(ghost: GhostMSConv, replaced: Conv, x: Tensor) -> None:
    """The primary convolution takes the leading components, and the last one mixes them back."""
    raw, wanted = _rows(replaced.conv(x)), _rows(replaced.linear(x))
    gain = wanted.std(0) / raw.std(0).clamp(min=1e-9)
    variances, directions = torch.linalg.eigh(wanted.T.cov())
    rank = ghost.primary.conv.out_channels
    leading = (directions[:, -rank:] / variances[-rank:].clamp(min=1e-9).sqrt()).flip(1)
    norm = replaced.get_parameter("bn.weight")
    mixing = leading.T * gain * norm.sign()
    ghost.primary.conv.weight.copy_(torch.einsum("po,oiyx->piyx", mixing, replaced.conv.weight))
    _normalise(ghost.primary, x, 1.0, LIFT)
    first, second = (primary := ghost.primary(x)).chunk(2, 1)
    _normalise(ghost.depthwise3, first, 1.0, 0.0)
    _normalise(ghost.depthwise5, second, 1.0, 0.0)
    features = _rows(torch.cat([primary, ghost.depthwise3(first), ghost.depthwise5(second)], 1))
    centred = features - features.mean(0)
    gram = centred.T @ centred + 1e-4 * len(centred) * torch.eye(centred.shape[1], device=x.device)
    weights = torch.linalg.solve(gram, centred.T @ (wanted - wanted.mean(0)))
    ghost.fuse.conv.weight.copy_(weights.T[..., None, None])
    fitted = features @ weights
    _set_norm(ghost.fuse, fitted, fitted.std(0), wanted.mean(0))


def _rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _normalise(block: Conv, x: Tensor, spread: float, centre: float) -> None:
    _set_norm(block, _rows(block.conv(x)), spread, centre)


def _set_norm(block: Conv, seen: Tensor, spread: Tensor | float, centre: Tensor | float) -> None:
    """Give the batch norm the statistics of `seen`, as training would, and this output."""
    norm = block.bn
    assert isinstance(norm, nn.BatchNorm2d)
    norm.get_buffer("running_mean").copy_(seen.mean(0))
    norm.get_buffer("running_var").copy_(seen.var(0))
    norm.weight[:] = spread * (1 + norm.eps / seen.var(0).clamp(min=norm.eps)).sqrt()
    norm.bias[:] = centre
