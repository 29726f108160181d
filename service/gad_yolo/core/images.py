"""The one decoder: any image that a user hands over, to upright 8-bit RGB."""

import contextlib
import io
import os
import re
import struct
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from gad_yolo.core import jpeg
from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import BadImage, GadYoloError, TooLarge
from gad_yolo.core.letterbox import halve_towards
from gad_yolo.core.limits import Limits

ImageLike = bytes | str | os.PathLike[str] | Image.Image | Pixels
LeastScale = Callable[[int, int], float]
"""From a frame's upright width and height, the smallest scale at which its pixels are needed."""
N = TypeVar("N", int, float)
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
SUFFIXES = frozenset(
    f".{name}" for name in "jpg jpeg jfif png webp bmp gif tif tiff ppm pgm avif".split()
)

# Images above 4K are decoded one at a time, which bounds memory whatever the number of threads.
LARGE_PIXELS = 9_000_000
_large_image = threading.Lock()

# EXIF orientation: whether to swap the axes, then whether to reverse x and y.
_AS_STORED = False, False, False
_ORIENTATIONS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")
"""What ends a JPEG's scan: any marker but a restart."""

# Pillow's usual 16 MB blocks stay with each thread's allocator. One large block goes back at once.
Image.core.set_block_size(1 << 30)

# The limit on pixels is applied here, with a message of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Frame:
    """An upright image, perhaps decoded at less than its full size."""

    pixels: Pixels
    """(y, x, 3) RGB, or (y, x, 4) with a fourth channel that means nothing."""
    width: int
    height: int
    extent: tuple[float, float, float, float]
    """What `pixels` covers, as x1, y1, x2, y2 in source pixels.

    A reduced JPEG rounds its size up, so this may reach a few pixels past the image.
    """

    @classmethod
    def of(cls, pixels: Pixels, width: int, height: int) -> "Frame":
        return cls(pixels, width, height, (0, 0, width, height))


class _Stored(NamedTuple):
    """An image of which only the header has been read."""

    size: tuple[int, int]
    orientation: tuple[bool, bool, bool]
    read: Callable[[int], tuple[Pixels, int]]
    """Takes the most that its sides may be divided by, and gives pixels and the real divisor."""


Reader = Callable[[LeastScale, int], Frame]
"""`decode` with its source filled in, or the like for a video frame."""


def decode(
    source: ImageLike,
    least_scale: LeastScale = lambda width, height: 1.0,
    max_pixels: int = Limits.max_pixels,
) -> Frame:
    if isinstance(source, np.ndarray):
        return _from_array(source, max_pixels)
    with _reading(max_pixels):
        if isinstance(source, Image.Image):  # It is the caller's, so it is not reduced or closed.
            given = _Stored(source.size, _orientation(source), lambda _: (_pixels(source), 1))
            return _load(given, least_scale, max_pixels)
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        if data.startswith(jpeg.START):
            data = data.rstrip(b"\0")  # Space reserved for a file that was never finished.
            with contextlib.suppress(*jpeg.DECLINED):
                return _load(_flawless_jpeg(data), least_scale, max_pixels)
        with _open(data) as image:
            return _load(_in_pillow(image, data), least_scale, max_pixels)


def full_size(read: Reader) -> Pixels:
    """All the (y, x, 3) RGB pixels of a frame that has been accepted already."""
    return np.ascontiguousarray(read(lambda width, height: 1.0, sys.maxsize).pixels[..., :3])


def upright_size(source: bytes | Path) -> tuple[int, int]:
    """Width and height from the header alone."""
    with _reading(), _open(source) as image:
        return _upright(image.size, _orientation(image)[0])


@contextlib.contextmanager
def _reading(max_pixels: int = Limits.max_pixels) -> Iterator[None]:
    try:
        yield
    except GadYoloError:
        raise
    except Image.DecompressionBombError:  # Pillow's own limit is above any that can be set here.
        limit = f"the limit is {max_pixels / 1e6:g} megapixels"
        raise TooLarge(f"the image has too many pixels: {limit}") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BadImage(f"cannot read the image: {error.strerror}") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged data.
        raise BadImage(f"the image is truncated or damaged: {error}") from None


def _open(source: bytes | Path) -> ImageFile.ImageFile:
    try:
        return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, "r", FORMATS)
    except UnidentifiedImageError:
        start = (source if isinstance(source, bytes) else source.read_bytes())[:64]
    if not start:
        raise BadImage("the image is empty: 0 bytes")
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        raise BadImage("not an image but HTML or XML text, such as a camera's login or error page")
    raise BadImage(
        f"not an image in a known format ({', '.join(FORMATS)}), or its header is damaged: "
        f"it starts with {start[:16]!r}"
    )


def _from_array(array: Pixels, max_pixels: int) -> Frame:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    if array.dtype != np.uint8 or not shaped or array.size == 0:
        raise BadImage(
            f"expected a uint8 array of (height, width, 3) RGB, not {array.dtype} of {array.shape}"
        )
    height, width = array.shape[:2]
    require_size(width, height, max_pixels)
    if array.shape[2:] != (3,):
        array = _pixels(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))
    return Frame.of(array, width, height)


def require_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise TooLarge(
            f"the image has {width}x{height} pixels, "
            f"and the limit is {max_pixels / 1e6:g} megapixels"
        )


def _orientation(image: Image.Image) -> tuple[bool, bool, bool]:
    # Pillow turns a TIFF by itself, and would decode a whole PNG to look for late metadata.
    if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
        return _AS_STORED
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers too show such a picture as stored.
        tag = 1
    return _ORIENTATIONS.get(tag, _AS_STORED)


def _upright(size: tuple[N, N], swap: bool) -> tuple[N, N]:
    return (size[1], size[0]) if swap else size


def _load(stored: _Stored, least_scale: LeastScale, max_pixels: int) -> Frame:
    require_size(*stored.size, max_pixels)
    swap, reverse_x, reverse_y = stored.orientation
    width, height = _upright(stored.size, swap)
    scale = least_scale(width, height)
    spare = min(width // max(1, round(width * scale)), height // max(1, round(height * scale)))
    with _large_image if width * height > LARGE_PIXELS else contextlib.nullcontext():
        pixels, divisor = stored.read(next((d for d in (8, 4, 2) if d <= spare), 1))
        right, bottom = _upright((pixels.shape[1] * divisor, pixels.shape[0] * divisor), swap)
        pixels = halve_towards(pixels, *_upright((width * scale, height * scale), swap))
        if swap:
            pixels = np.asarray(cv2.transpose(pixels))
        if reverse_x or reverse_y:
            pixels = np.asarray(cv2.flip(pixels, -1 if reverse_x and reverse_y else int(reverse_x)))
    left, top = (width - right) * reverse_x, (height - bottom) * reverse_y
    return Frame(pixels, width, height, (left, top, left + right, top + bottom))


def _flawless_jpeg(data: bytes) -> _Stored:
    size = jpeg.stored_size(data)
    orientation = _AS_STORED if jpeg.is_bare(data) else _orientation(_open(data))
    return _Stored(size, orientation, lambda divisor: (jpeg.reduced(data, size, divisor), divisor))


def _in_pillow(image: ImageFile.ImageFile, data: bytes) -> _Stored:
    """`data` is what it was opened from."""

    def read(divisor: int) -> tuple[Pixels, int]:
        image.decodermaxblock = len(data)  # One call to the decoder, not one for each 64 KiB.
        width, height = image.size
        drafted = image.draft(None, (width // divisor, height // divisor))
        pixels = _pixels(image)
        if image.format in ("JPEG", "MPO") and _ends_early(data, pixels):
            raise BadImage("the image is truncated: its data ends before its last row")
        image.close()  # Its full-size pixels go before the next large image is let in.
        return pixels, round(width / drafted[1][2]) if drafted else 1

    return _Stored(image.size, _orientation(image), read)


def _pixels(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        return _from_deep_grey(image)
    if image.mode not in ("RGB", "RGBA"):  # Alpha is ignored: some writers leave it at zero.
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    # Pillow keeps RGB in four bytes. Pasting into a shared buffer releases the interpreter lock,
    # which `np.asarray(image)` holds throughout.
    pixels = np.empty((image.height, image.width, 4), np.uint8)
    view = Image.frombuffer("RGBA", image.size, pixels)
    image.load()
    view.im.paste(image.im, (0, 0, *image.size))
    return pixels


def _from_deep_grey(image: Image.Image) -> Pixels:
    """Sensors put 8 to 16 bits in a wider sample, so the range comes from the brightest one."""
    samples = np.asarray(image)
    brightest = float(samples.max())
    if image.mode == "F" and brightest <= 1:
        white = 1.0
    else:
        white = 2.0 ** max(8, int(brightest).bit_length()) - 1
    grey = cv2.convertScaleAbs(samples.astype(np.float32), alpha=255 / white)
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))


def _ends_early(data: bytes, pixels: Pixels) -> bool:
    """Whether a JPEG's scan ends before its last block, which libjpeg then fills with grey.

    A picture may really end in that grey, so this checks: more data changes only a short one.
    """
    if pixels[-1, -1, :3].tolist() != [128, 128, 128]:
        return False
    with _open(data) as whole:
        assert whole.fp is not None
        marker = _MARKER.search(data, whole.fp.tell())  # Opening stops where the first scan starts.
        end = marker.start() if marker else len(data)
        with _open(data[:end] + b"\xa5\x5a\xc3" * 64 + data[end:]) as extended:
            for image in (whole, extended):
                image.draft(None, (1, 1))
            return whole.tobytes() != extended.tobytes()
