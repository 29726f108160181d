"""One frame as it came from a camera. Nothing is converted until somebody needs it."""

import io
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from PIL import Image

from gad_yolo.core.images import Frame, LeastScale, decode, full_size
from gad_yolo.core.jpeg import START as JPEG_START
from gad_yolo.core.video import from_video

if TYPE_CHECKING:
    import av


@dataclass(eq=False)
class Capture:
    picture: "bytes | av.VideoFrame"
    arrived: float = field(default_factory=time.monotonic)
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def aged(cls, picture: bytes, seconds: float) -> "Capture":
        """One that arrived this long ago."""
        now = datetime.now(UTC)
        return cls(picture, time.monotonic() - seconds, now - timedelta(seconds=seconds))

    def decode(self, least_scale: LeastScale, max_pixels: int) -> Frame:
        if isinstance(self.picture, bytes):
            return decode(self.picture, least_scale, max_pixels)
        return from_video(self.picture, least_scale, max_pixels)

    @cached_property
    def jpeg(self) -> bytes:
        if isinstance(self.picture, bytes) and self.picture.startswith(JPEG_START):
            return self.picture
        output = io.BytesIO()
        Image.fromarray(full_size(self.decode)).save(output, "JPEG", quality=85)
        return output.getvalue()
