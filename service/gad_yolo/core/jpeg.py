"""Flawless JPEGs, decoded straight into their array in a fifth less time than Pillow takes.

For any other, these functions raise one of `DECLINED`.
"""

import math

import simplejpeg

from gad_yolo.core.boxes import Pixels

DECLINED = ValueError, KeyError
"""The second is for a chroma layout that simplejpeg has no name for."""
START, SCAN = b"\xff\xd8", b"\xff\xda"
_BARE = {bytes([0xFF, kind]) for kind in (0xC0, 0xC2, 0xC4, 0xDB, 0xDD, 0xE0, 0xFE)}
"""The segments of a frame's layout and tables, JFIF's own, and comments."""


def stored_size(data: bytes) -> tuple[int, int]:
    """Width and height, before any EXIF turn."""
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    if colours in ("CMYK", "YCCK"):
        raise ValueError("the inks are inverted in some files and not in others")
    return width, height


def is_bare(data: bytes) -> bool:
    """Whether it surely has no metadata. Asking Pillow would take a seventh of a request's lock."""
    at = len(START)
    for _ in range(16):
        if data[at : at + 2] not in _BARE:
            break
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return data[at : at + 2] == SCAN


def reduced(data: bytes, size: tuple[int, int], divisor: int) -> Pixels:
    """RGB at 1/1, 1/2, 1/4 or 1/8 of the stored size, rounded up."""
    width, height = (math.ceil(side / divisor) if divisor > 1 else 0 for side in size)
    return simplejpeg.decode_jpeg(data, min_width=width, min_height=height, strict=True)
