"""Training batches. Each follows from the seed and its step, so a resumed run sees the same."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.images import decode
from gad_yolo.core.letterbox import Letterbox, resize
from gad_yolo.core.spec import ModelSpec
from gad_yolo_training.data.augmentation import Augmentation, Composer
from gad_yolo_training.data.sample import BadDataset, Sample

CACHE_BYTES = 4 << 30
LEAST_SIDE = 64
"""Below this a strided convolution sees one pixel, and its bfloat16 CPU gradient is garbage."""


class Batch(NamedTuple):
    images: Tensor
    """(batch, y, x, 3) bytes."""
    targets: Tensor
    """(objects, 6): image, class, x1, y1, x2, y2."""
    ignored: Tensor
    """(batch, y / 8, x / 8, class)"""


class ImageStore:
    """Frames at no more than the training size, kept in memory up to `CACHE_BYTES`."""

    def __init__(self, samples: Sequence[Sample], size: int) -> None:
        self._samples, self._size = samples, size
        self._kept: dict[int, tuple[Pixels, int, int]] = {}
        self._room = CACHE_BYTES

    def fill(self) -> None:
        """Decode ahead, so that worker processes share one copy."""
        for index in range(len(self._samples)):
            self._kept[index] = self(index)
            self._room -= self._kept[index][0].nbytes
            if self._room <= 0:
                return

    def __call__(self, index: int) -> tuple[Pixels, int, int]:
        if index in self._kept:
            return self._kept[index]
        path = self._samples[index].image
        try:
            frame = decode(path, lambda width, height: self._size / max(width, height))
        except GadYoloError as error:
            raise BadDataset(f"{path}: {error}") from None
        scale = min(1, self._size / max(frame.width, frame.height))
        size = (max(1, round(side * scale)) for side in (frame.width, frame.height))
        return np.ascontiguousarray(resize(frame.pixels, *size)[..., :3]), frame.width, frame.height


class Batches(torch.utils.data.Dataset[Batch]):
    """Indexed by step. From step `closing` on, pictures are single frames."""

    def __init__(
        self,
        samples: Sequence[Sample],
        spec: ModelSpec,
        augmentation: Augmentation,
        batch: int,
        closing: int,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self._count, self._batch, self._closing = len(samples), batch, closing
        self._seed, self._rank, self._processes = seed, rank, processes
        self._preprocessing = preprocessing = spec.preprocessing
        self._side = max(LEAST_SIDE, math.ceil(preprocessing.size * augmentation.crop / 32) * 32)
        self.store = ImageStore(samples, preprocessing.size)
        shared = samples, self.store, len(spec.classes), preprocessing.size, preprocessing.pad_value
        self._usual = Composer(*shared, augmentation)
        self._last = Composer(*shared, augmentation.closing())

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._seed, 0, step, self._rank])
        first = (step * self._processes + self._rank) * self._batch
        indices = [self._shuffled(place) for place in range(first, first + self._batch)]
        compose, shape = self._usual, (self._side, self._side)
        if step >= self._closing:
            compose = self._last
            if self._side < self._preprocessing.size:
                # MLCA pools over the whole input, so a run on crops ends on the served shapes.
                _, width, height = self.store(indices[0])
                shape = Letterbox.fit((0, 0, width, height), self._preprocessing).shape
        pictures = [compose(index, shape, rng) for index in indices]
        targets = [
            np.column_stack([np.full(len(objects), place), objects.class_id, objects.xyxy])
            for place, (_, objects, _) in enumerate(pictures)
        ]
        return Batch(
            torch.from_numpy(np.stack([picture.pixels for picture in pictures])),
            torch.from_numpy(np.concatenate(targets, dtype=np.float32)),
            torch.from_numpy(np.stack([picture.ignored for picture in pictures])),
        )

    def _shuffled(self, place: int) -> int:
        lap, offset = divmod(place, self._count)
        return int(np.random.default_rng([self._seed, 1, lap]).permutation(self._count)[offset])
