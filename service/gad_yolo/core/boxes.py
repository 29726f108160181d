"""Geometry on arrays of boxes, each row x1, y1, x2, y2."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]


def area(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def to_xywh(xyxy: Floats) -> Floats:
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], 1)


def clip(xyxy: Floats, x1: float, y1: float, x2: float, y2: float) -> Floats:
    """Cut boxes to a window. One that lies outside it is left with no area."""
    low, high = np.array([[x1, y1, x1, y1], [x2, y2, x2, y2]], np.float32)
    return np.minimum(np.maximum(xyxy, low), high)


def intersection(first: Floats, second: Floats) -> Floats:
    """The area shared by each pair, as (len(first), len(second))."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Floats, second: Floats) -> Floats:
    shared = intersection(first, second)
    union = area(first)[:, None] + area(second) - shared
    return np.asarray(shared / np.maximum(union, 1e-9), np.float32)
