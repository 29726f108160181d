"""Fitting a frame into a network input, and mapping boxes back."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from gad_yolo.core.boxes import Floats, Pixels, clip
from gad_yolo.core.spec import Preprocessing

Window = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the upright source image."""


@dataclass(frozen=True)
class Letterbox:
    """Where a window of the source lies in the input."""

    window: Window
    shape: tuple[int, int]
    """Width and height of the input."""
    content: tuple[int, int, int, int]
    """Left, top, width and height of the picture within the input."""

    @classmethod
    @functools.lru_cache(maxsize=1024)
    def fit(cls, window: Window, preprocessing: Preprocessing) -> "Letterbox":
        """Scale the long side to the model's size, and pad to the smallest shape that holds it."""
        sides = window[2] - window[0], window[3] - window[1]
        width, height = (max(1, round(side * preprocessing.size / max(sides))) for side in sides)
        holding = (s for s in preprocessing.shapes if s[0] >= width and s[1] >= height)
        shape = min(holding, key=lambda s: s[0] * s[1])
        left, top = (shape[0] - width) // 2, (shape[1] - height) // 2
        if preprocessing.placement == "top-left":
            left = top = 0
        return cls(window, shape, (left, top, width, height))

    def apply(self, pixels: Pixels, pad_value: int) -> Pixels:
        """The window's RGB or RGBX pixels, at any resolution, to a (y, x, 3) input."""
        left, top, width, height = self.content
        padded = np.empty((self.shape[1], self.shape[0], 3), np.uint8)
        rows = padded[top : top + height]
        padded[:top] = padded[top + height :] = pad_value
        rows[:, :left] = rows[:, left + width :] = pad_value
        if pixels.shape[2] == 4:
            picture = resize(pixels, width, height)
            cv2.cvtColor(picture, cv2.COLOR_RGBA2RGB, rows[:, left : left + width])
        else:
            resize(pixels, width, height, into=rows[:, left : left + width])
        return padded

    def invert(self, xyxy: Floats) -> Floats:
        """Boxes in input pixels to boxes in source pixels, clipped to the window."""
        pad, scale, origin = self._inverse
        return clip((xyxy - pad) * scale + origin, *self.window)

    @functools.cached_property
    def _inverse(self) -> tuple[Floats, ...]:
        x1, y1, x2, y2 = self.window
        left, top, width, height = self.content
        pairs = (left, top), ((x2 - x1) / width, (y2 - y1) / height), (x1, y1)
        return tuple(np.array(pair * 2, np.float32) for pair in pairs)


def halve_towards(pixels: Pixels, width: float, height: float) -> Pixels:
    """Halve for as long as the result is at least this large."""
    while pixels.shape[1] >= 2 * max(1, width) and pixels.shape[0] >= 2 * max(1, height):
        pixels = np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)))
    return pixels


def resize(pixels: Pixels, width: int, height: int, *, into: Pixels | None = None) -> Pixels:
    """Bilinear, after as many halvings as it takes for every source pixel to count."""
    return np.asarray(cv2.resize(halve_towards(pixels, width, height), (width, height), into))
