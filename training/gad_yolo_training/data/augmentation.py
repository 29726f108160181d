"""Composes training pictures from regions of labelled frames."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from gad_yolo.core.boxes import Floats, Pixels, area, clip
from gad_yolo.core.options import Fraction
from gad_yolo.core.spec import STRIDES
from gad_yolo.core.validation import Record
from gad_yolo_training.data import photometry
from gad_yolo_training.data.sample import EVERY_CLASS, Labels, Sample

CELL = STRIDES[0]
LEAST_VISIBLE = 0.25
"""An object with less than this share inside its region is ignored rather than learnt."""
ROUNDNESS = 1.6
"""How a box grows when it turns: 1 if the object filled its corners, 2 if it were an ellipse."""
Region = tuple[int, int, int, int]


class Augmentation(Record):
    crop: Fraction = 1.0
    """The side of a training picture, as a share of the image size."""
    regions: dict[Literal[1, 2, 4], NonNegativeFloat] = Field(default={1: 1.0})
    """How often a picture is joined from one, two or four frames. Four is Mosaic."""
    around_objects: Fraction = 0.0
    """How often a region is centred near an object."""
    rare_classes: Fraction = 0.0
    """Frames and objects are drawn in proportion to class frequency to the minus this power."""
    scale: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    log_scale: bool = False
    stretch: Fraction = 0.0
    turn: Fraction = 0.0
    """How often a frame is rotated, by up to `degrees`: under a high camera, roads run any way."""
    degrees: float = Field(default=45, ge=0, le=180)
    translate: Fraction = 0.0
    flip: Fraction = 0.0
    mixup: Fraction = 0.0
    hsv: tuple[Fraction, Fraction, Fraction] = (0.0, 0.0, 0.0)
    markings: Fraction = 0.0
    """How often stripes like a zebra crossing's are painted between the objects."""
    tint: Fraction = 0.0
    night: Fraction = 0.0
    blur: Fraction = 0.0
    motion: Fraction = 0.0
    jpeg: Fraction = 0.0

    def closing(self) -> "Augmentation":
        """Single frames near the size at which they are served."""
        scale = (self.scale[0] ** 0.4, self.scale[1] ** 0.4) if self.crop < 1 else self.scale
        changes = {"regions": {1: 1.0}, "around_objects": 0.0, "mixup": 0.0, "scale": scale}
        return self.model_copy(update=changes)


class Picture(NamedTuple):
    pixels: Pixels
    objects: Labels
    ignored: NDArray[np.bool_]
    """(y / 8, x / 8, class): where an object of that class may be present without a box."""


class Composer:
    """`load` gives a sample's pixels, at any resolution, and its width and height."""

    def __init__(
        self,
        samples: Sequence[Sample],
        load: Callable[[int], tuple[Pixels, int, int]],
        classes: int,
        image_size: int,
        pad_value: int,
        settings: Augmentation,
    ) -> None:
        self._samples, self._load, self._classes = samples, load, classes
        self._image_size, self._pad_value, self._settings = image_size, pad_value, settings
        counts = np.bincount(np.concatenate([s.objects.class_id for s in samples]), None, classes)
        self._rarity = (counts.max() / np.maximum(counts, 1)) ** settings.rare_classes
        weights = [self._rarity[s.objects.class_id].max(initial=1) ** 0.5 for s in samples]
        self._cumulative = np.cumsum(weights) / np.sum(weights)

    def __call__(self, index: int, shape: tuple[int, int], rng: Generator) -> Picture:
        """A picture of this width and height that shows sample `index`, and perhaps others."""
        picture = self._joined(index, shape, rng)
        if rng.random() >= self._settings.mixup:
            return picture
        other, share = self._joined(self._draw(rng), shape, rng), rng.beta(32, 32)
        pixels = np.asarray(
            cv2.addWeighted(picture.pixels, share, other.pixels, 1 - share, 0), np.uint8
        )
        return Picture(pixels, picture.objects + other.objects, picture.ignored | other.ignored)

    def _draw(self, rng: Generator) -> int:
        return min(int(np.searchsorted(self._cumulative, rng.random())), len(self._samples) - 1)

    def _joined(self, index: int, shape: tuple[int, int], rng: Generator) -> Picture:
        width, height = shape
        odds = np.array(list(self._settings.regions.values()))
        count = rng.choice(list(self._settings.regions), p=odds / odds.sum())
        x, y = (round(rng.uniform(0.3, 0.7) * side / CELL) * CELL for side in shape)
        columns, rows = [(0, x), (x, width)], [(0, y), (y, height)]
        if count == 1:
            columns, rows = [(0, width)], [(0, height)]
        elif count == 2:
            columns, rows = ([(0, width)], rows) if rng.random() < 0.6 else (columns, [(0, height)])
        pixels = np.empty((height, width, 3), np.uint8)
        ignored = np.zeros((height // CELL, width // CELL, self._classes), bool)
        objects = Labels.of([])
        for y1, y2 in rows:
            for x1, x2 in columns:
                objects += self._paint(index, (x1, y1, x2, y2), count > 1, pixels, ignored, rng)
                index = self._draw(rng)
        return Picture(pixels, objects, ignored)

    def _paint(
        self,
        index: int,
        region: Region,
        joined: bool,
        canvas: Pixels,
        ignored: NDArray[np.bool_],
        rng: Generator,
    ) -> Labels:
        """Fill a region of `canvas` and `ignored` from one frame, and return its objects."""
        sample, (pixels, width, height) = self._samples[index], self._load(index)
        x1, y1, x2, y2 = region
        gain, shift = self._placement(sample, (width, height), region, joined, rng)
        turn, middle = self._turn(rng), np.array([x2 - x1, y2 - y1]) / 2
        linear, shift = turn * gain, turn @ (shift - middle) + middle
        step = linear * (width, height) / pixels.shape[1::-1]
        # OpenCV counts from pixel centres, and boxes from pixel edges.
        matrix = np.column_stack([step, shift + (step.sum(1) - 1) / 2])
        pad = (self._pad_value,) * 3
        warped = cv2.warpAffine(pixels, matrix, (x2 - x1, y2 - y1), borderValue=pad)
        patch = np.asarray(warped, np.uint8)

        def moved(xyxy: Floats, roundness: float = ROUNDNESS) -> Floats:
            centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ linear.T + shift + (x1, y1)
            halves = (xyxy[:, None, 2:] - xyxy[:, None, :2]) / 2
            reach = np.linalg.norm(halves * linear, roundness, axis=2)
            return np.hstack([centres - reach, centres + reach], dtype=np.float32)

        whole = moved(clip(sample.objects.xyxy, 0, 0, width, height))
        objects = Labels(clip(whole, *region), sample.objects.class_id)
        sides = objects.xyxy[:, 2:] - objects.xyxy[:, :2]
        learnt = (area(objects.xyxy) >= LEAST_VISIBLE * area(whole)) & (sides.min(1) >= 2)
        frame = Labels.of((class_id, (0, 0, width, height)) for class_id in sample.unlabelled)
        unsure = sample.ignored + frame
        unsure = Labels(clip(moved(unsure.xyxy, 1), *region), unsure.class_id)
        _mask(ignored, unsure + objects.where(~learnt))
        if rng.random() < self._settings.markings:
            patch = photometry.paint_stripes(patch, whole - np.array([x1, y1] * 2, "f"), rng)
        canvas[y1:y2, x1:x2] = self._degrade(patch, rng)
        return objects.where(learnt)

    def _turn(self, rng: Generator) -> NDArray[np.float64]:
        turned = rng.random() < self._settings.turn
        angle = turned * self._settings.degrees * rng.uniform(-1, 1)
        return np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1), np.float64)[:, :2]

    def _placement(
        self, sample: Sample, size: tuple[int, int], region: Region, joined: bool, rng: Generator
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gain and shift, in x and y, from source pixels to the region's. A flip is negative."""
        settings = self._settings
        low, high = settings.scale
        scale = low * (high / low) ** rng.random() if settings.log_scale else rng.uniform(low, high)
        stretch = (1 + settings.stretch) ** rng.uniform(-0.5, 0.5)
        gain = scale * self._image_size / max(size) * np.array([stretch, 1 / stretch])
        room = np.subtract(region[2:], region[:2])
        slack = room - gain * size
        if len(sample.objects) and rng.random() < settings.around_objects:
            odds = self._rarity[sample.objects.class_id]
            box = sample.objects.xyxy[rng.choice(len(odds), p=odds / odds.sum())]
            # Shrink an object that would overflow its region, within reason.
            gain *= np.clip((room / (gain * (box[2:] - box[:2]))).min(), 0.6, 1)
            slack = room - gain * size
            shift = room * rng.uniform(0.25, 0.75, 2) - gain * (box[:2] + box[2:]) / 2
            shift = np.clip(shift, np.minimum(slack, 0), np.maximum(slack, 0))
        elif joined or settings.around_objects:
            shift = slack * rng.random(2)
        else:
            shift = slack / 2 + room * rng.uniform(-1, 1, 2) * settings.translate
        if rng.random() < settings.flip:
            gain[0], shift[0] = -gain[0], room[0] - shift[0]
        return gain, shift

    def _degrade(self, pixels: Pixels, rng: Generator) -> Pixels:
        settings = self._settings
        pixels = photometry.jitter_hsv(pixels, settings.hsv, rng)
        for odds, effect in (
            (settings.tint, photometry.tint),
            (settings.night, photometry.darken),
            (settings.blur, photometry.blur),
            (settings.motion, photometry.smear),
            (settings.jpeg, photometry.compress),
        ):
            if rng.random() < odds:
                pixels = effect(pixels, rng)
        return pixels


def _mask(ignored: NDArray[np.bool_], regions: Labels) -> None:
    visible = regions.where(area(regions.xyxy) > 0)
    for (x1, y1, x2, y2), class_id in zip(
        (visible.xyxy / CELL).tolist(), visible.class_id.tolist(), strict=True
    ):
        classes = slice(None) if class_id == EVERY_CLASS else class_id
        ignored[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2), classes] = True
