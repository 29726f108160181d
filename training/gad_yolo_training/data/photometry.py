"""Changes of light and quality that leave every box where it is. Pixels are RGB."""

import cv2
import numpy as np
from numpy.random import Generator

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.letterbox import resize

LEVELS = np.arange(256)


def _look_up(pixels: Pixels, curves: list[np.ndarray]) -> Pixels:
    table = np.stack(curves, 1).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, table[None]))


def jitter_hsv(pixels: Pixels, limits: tuple[float, float, float], rng: Generator) -> Pixels:
    if not any(limits):
        return pixels
    hue, saturation, value = rng.uniform(-1, 1, 3) * limits
    curves = [(LEVELS + 180 * hue) % 180, LEVELS * (1 + saturation), LEVELS * (1 + value)]
    hsv = _look_up(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)), curves)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def darken(pixels: Pixels, rng: Generator) -> Pixels:
    """Dusk and night: deep shadows, a lamp's tint or an infrared camera's grey, and noise."""
    if rng.random() < 0.3:
        pixels = np.asarray(cv2.transform(pixels, np.full((3, 3), 1 / 3)))
    curve = 255 * (LEVELS / 255) ** rng.uniform(1.2, 2.4) * rng.uniform(0.5, 1)
    dark = _look_up(pixels, [curve * tint for tint in rng.uniform(0.8, 1.15, 3)])
    noise = rng.integers(0, rng.integers(2, 14), dark.shape, np.uint8)
    return np.asarray(cv2.add(dark, noise))


def blur(pixels: Pixels, rng: Generator) -> Pixels:
    """A camera of lower resolution, scaled back up."""
    height, width = pixels.shape[:2]
    scale = rng.uniform(0.4, 0.8)
    small = resize(pixels, max(1, int(width * scale)), max(1, int(height * scale)))
    return resize(small, width, height)


def compress(pixels: Pixels, rng: Generator) -> Pixels:
    _, data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 60))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
