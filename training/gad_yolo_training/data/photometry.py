"""Changes of light and quality that leave every box where it is. Pixels are RGB."""

import cv2
import numpy as np
from numpy.random import Generator

from gad_yolo.core.boxes import Floats, Pixels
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


def tint(pixels: Pixels, rng: Generator) -> Pixels:
    """A wrong white balance, and haze or hard light."""
    floor, gamma = rng.uniform(-25, 45), 2 ** rng.uniform(-0.5, 0.5)
    curve = floor + (255 - floor) * (LEVELS / 255) ** gamma
    return _look_up(pixels, [curve * gain for gain in 2 ** rng.uniform(-0.35, 0.25, 3)])


def paint_stripes(pixels: Pixels, keep_clear: Floats, rng: Generator) -> Pixels:
    """A row of pale bars, less those that would touch one of the boxes in `keep_clear`."""
    heading, pitch = rng.uniform(0, np.pi), 8 * 2 ** rng.uniform(0, 2.5)
    angles = heading + np.array([0, rng.uniform(0.3, 0.7) * np.pi])
    across, along = pitch * np.column_stack([np.cos(angles), np.sin(angles)])
    bar = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ [across / 2, along * rng.uniform(1.5, 5)]
    count = rng.integers(4, 14)
    start = rng.random(2) * pixels.shape[1::-1] - bar[2] / 2
    bars = start + bar + (np.arange(count) - count / 2)[:, None, None] * across
    low, high = bars.min(1)[:, None], bars.max(1)[:, None]
    touching = ((low < keep_clear[:, 2:]) & (high > keep_clear[:, :2])).all(2).any(1)
    painted, shade = pixels.copy(), (int(rng.integers(150, 250)),) * 3
    for corners in bars[~touching].astype(np.int32):
        cv2.fillConvexPoly(painted, corners, shade, cv2.LINE_AA)
    share = rng.uniform(0.3, 0.9)
    return np.asarray(cv2.addWeighted(painted, share, pixels, 1 - share, 0))


def darken(pixels: Pixels, rng: Generator) -> Pixels:
    """Dusk and night: deep shadows, a lamp's tint or an infrared camera's grey, and noise."""
    if rng.random() < 0.3:
        pixels = np.asarray(cv2.transform(pixels, np.full((3, 3), 1 / 3)))
    curve = 255 * (LEVELS / 255) ** rng.uniform(1.2, 2.4) * rng.uniform(0.5, 1)
    dark = _look_up(pixels, [curve * gain for gain in rng.uniform(0.8, 1.15, 3)])
    noise = rng.integers(0, rng.integers(2, 14), dark.shape, np.uint8)
    return np.asarray(cv2.add(dark, noise))


def blur(pixels: Pixels, rng: Generator) -> Pixels:
    """A camera of lower resolution, scaled back up."""
    height, width = pixels.shape[:2]
    scale = rng.uniform(0.4, 0.8)
    small = resize(pixels, max(1, int(width * scale)), max(1, int(height * scale)))
    return resize(small, width, height)


def smear(pixels: Pixels, rng: Generator) -> Pixels:
    """Movement during a slow exposure."""
    x, y = rng.integers(-3, 4, 2).tolist()
    line = cv2.line(np.zeros((7, 7), np.float32), (3 - x, 3 - y), (3 + x, 3 + y), (1,))
    return np.asarray(cv2.filter2D(pixels, -1, line / line.sum()))


def compress(pixels: Pixels, rng: Generator) -> Pixels:
    _, data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 60))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
