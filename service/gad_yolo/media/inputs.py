"""Images, folders and videos on disk, as one sequence of frames."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from gad_yolo.core import images, video
from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import BadImage
from gad_yolo.core.files import files_below
from gad_yolo.core.images import Frame, LeastScale, Reader


@dataclass(frozen=True)
class FileFrame:
    path: Path
    source: Reader
    number: int | None = None
    """In a video, counted from 0."""
    seconds: float = 0.0
    rate: Fraction = Fraction(25)

    def identity(self) -> dict[str, Any]:
        place = {"frame": self.number, "time": round(self.seconds, 3)}
        return {"name": str(self.path), **({} if self.number is None else place)}

    def pixels(self) -> Pixels:
        return images.full_size(self.source)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in video.SUFFIXES


def find_files(sources: Sequence[Path], skip: Path | None = None) -> list[Path]:
    """Folders give their images and videos, at any depth, less those in the folder `skip`."""
    found = []
    for source in sources:
        inside = files_below(source, images.SUFFIXES | video.SUFFIXES)
        if skip and source.resolve() in skip.resolve().parents:
            inside = [path for path in inside if skip.resolve() not in path.resolve().parents]
        found += inside or [source]
    return found


def count_frames(files: Sequence[Path]) -> int | None:
    """None if a video does not state its length."""
    total = 0
    for path in files:
        frames = 1
        if is_video(path):
            with contextlib.suppress(av.FFmpegError, BadImage), _open(path) as container:
                frames = container.streams.video[0].frames
        if not frames:
            return None
        total += frames
    return total


def read_frames(path: Path) -> Iterator[FileFrame]:
    """A file that cannot be read ends in a frame that raises the cause when it is decoded."""
    try:
        if path.is_dir():
            raise BadImage("the folder holds no images or videos")
        if is_video(path):
            yield from _video_frames(path)
        else:
            yield FileFrame(path, partial(images.decode, path))
    except av.FFmpegError as error:
        yield FileFrame(path, partial(_fail, f"cannot read the video: {error.strerror}"))
    except BadImage as error:
        yield FileFrame(path, partial(_fail, str(error)))


def _fail(cause: str, least_scale: LeastScale, max_pixels: int) -> Frame:
    raise BadImage(cause)


def _open(path: Path) -> InputContainer:
    container = av.open(f"file:{path}", options={"protocol_whitelist": "file"})
    if not container.streams.video:
        container.close()
        raise BadImage("the file holds no video")
    return container


def _video_frames(path: Path) -> Iterator[FileFrame]:
    with _open(path) as container:
        stream, number, packets = container.streams.video[0], 0, 0
        stated = stream.average_rate or stream.guessed_rate or FileFrame.rate
        rate = Fraction(stated.numerator, stated.denominator)
        for packet in container.demux(stream):
            packets += packet.size > 0
            for picture in stream.decode(packet):
                seconds = float(number / rate) if picture.time is None else picture.time
                yield FileFrame(path, partial(video.from_video, picture), number, seconds, rate)
                number += 1
        # AVI counts the frames that its recorder dropped, so only MP4 and MOV can be held to this.
        if not number or ("mp4" in container.format.name and packets < stream.frames):
            raise BadImage(f"the video is cut short, after {number} frames")
