"""Tells a frozen picture from a quiet road: a working sensor is never free of noise."""

import zlib
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from gad_yolo.cameras.capture import Capture
from gad_yolo.core import jpeg

if TYPE_CHECKING:
    import av

FROZEN_SECONDS = 20.0
NOISE = 0.15
"""Two keyframes whose pixels differ by less than this on average show no fresh noise."""
MOTION = 6
"""A patch whose mean differs by more than this has really changed."""
PATCH = 8


class Stillness:
    """An image counts as new if its compressed picture differs, whatever its metadata says.

    In video, an encoder skips the noise between keyframes and redraws it in each. So a keyframe is
    held against the last one for noise, and once a second any frame is held against it for motion.
    """

    def __init__(self) -> None:
        self.frozen = False
        self._changed = self._looked = 0.0
        self._digest: int | None = None
        self._keyframe: NDArray[np.uint8] | None = None

    def see(self, capture: Capture) -> None:
        picture = capture.picture
        if isinstance(picture, bytes):
            start = picture.find(jpeg.SCAN) if picture.startswith(jpeg.START) else 0
            digest = zlib.crc32(memoryview(picture)[max(0, start) :])
            changed, self._digest = digest != self._digest, digest
        elif picture.key_frame or self._keyframe is None:
            luma, before = _luma(picture), self._keyframe
            changed = before is None or _moved(before, luma) or _mean_change(before, luma) > NOISE
            self._keyframe = luma
        elif capture.arrived - self._looked >= 1:
            self._looked = capture.arrived
            if not (changed := _moved(self._keyframe, _luma(picture))):
                return  # That is no evidence either way.
        else:
            return
        if changed:
            self._changed = capture.arrived
        self.frozen = capture.arrived - self._changed >= FROZEN_SECONDS


def _luma(picture: "av.VideoFrame") -> NDArray[np.uint8]:
    """Evenly spaced bytes of the first plane, about 500 across. No colour is converted."""
    plane, step = picture.planes[0], max(1, picture.width // 480)
    rows = np.asarray(plane, np.uint8)[: plane.height * plane.line_size].reshape(plane.height, -1)
    return rows[::step, : plane.width : step].copy()


def _mean_change(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> float:
    return cv2.norm(before, after, cv2.NORM_L1) / before.size


def _moved(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> bool:
    if before.shape != after.shape:
        return True
    size = max(1, before.shape[1] // PATCH), max(1, before.shape[0] // PATCH)
    means = [cv2.resize(luma, size, interpolation=cv2.INTER_AREA) for luma in (before, after)]
    return cv2.norm(means[0], means[1], cv2.NORM_INF) > MOTION
