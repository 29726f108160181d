"""Decoded video frames, made ready for the detector only when they are used."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gad_yolo.core.images import Frame, LeastScale, require_size

if TYPE_CHECKING:
    import av

SUFFIXES = frozenset(
    f".{name}" for name in "mp4 m4v mov mkv avi webm ts mts mpg mpeg flv wmv h264 h265 hevc".split()
)


def from_video(picture: "av.VideoFrame", least_scale: LeastScale, max_pixels: int) -> Frame:
    """Upright RGB, reduced by a power of two as a JPEG would be."""
    from av.video.reformatter import VideoReformatter  # Only video loads FFmpeg.

    require_size(picture.width, picture.height, max_pixels)
    turns = round(picture.rotation / 90) % 4
    width, height = (
        (picture.height, picture.width) if turns % 2 else (picture.width, picture.height)
    )
    reduction = 2 ** max(0, math.floor(-math.log2(least_scale(width, height))))
    across, down = (max(1, side // reduction) for side in (picture.width, picture.height))
    # A frame's own reformatter is not safe for threads, and two may want the same frame.
    rgb = VideoReformatter().reformat(
        picture, across, down, "rgb24", interpolation="AREA" if reduction > 1 else None, threads=1
    )
    return Frame.of(np.rot90(np.asarray(rgb.to_ndarray(), np.uint8), turns), width, height)
