"""A few unlabelled frames, spread evenly over images, folders and videos."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import BadImage, GadYoloError
from gad_yolo.core.letterbox import resize
from gad_yolo.core.limits import Limits
from gad_yolo.media.inputs import FileFrame, count_frames, find_files, read_frames

T = TypeVar("T")


def spread(items: Sequence[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def sample_frames(sources: Sequence[Path], count: int, size: int) -> list[Pixels]:
    """Up to `count` RGB frames, each with a long side of `size`."""
    files = spread(find_files(sources), count)
    each = -(-count // len(files))
    frames = []
    for path in files:
        step = max(1, (count_frames([path]) or 25 * each) // each)
        frames += [
            _scaled(f, size) for f in itertools.islice(read_frames(path), 0, step * each, step)
        ]
    return spread(frames, count)


def _scaled(frame: FileFrame, size: int) -> Pixels:
    try:
        decoded = frame.source(lambda width, height: size / max(width, height), Limits.max_pixels)
    except GadYoloError as error:
        raise BadImage(f"{frame.path}: {error}") from None
    sides = decoded.width, decoded.height
    scaled = resize(decoded.pixels, *(max(1, round(side * size / max(sides))) for side in sides))
    return np.ascontiguousarray(scaled[..., :3])
