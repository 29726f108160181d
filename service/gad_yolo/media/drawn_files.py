"""Writes a drawn copy of each image and video."""

from collections.abc import Sequence
from pathlib import Path

import av
from PIL import Image

from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import BadOption
from gad_yolo.media.drawing import draw
from gad_yolo.media.inputs import FileFrame, is_video


class DrawnFiles:
    """Copies keep their names. A second file of one name is numbered, and no source is replaced."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._targets: dict[Path, Path] = {}
        sources, copies = {path.resolve() for path in files}, dict[str, int]()
        for path in dict.fromkeys(files):
            kept = path.suffix.lower() in (".jpg", ".jpeg", ".png")
            suffix = ".mp4" if is_video(path) else path.suffix if kept else ".jpg"
            name = first = path.stem + suffix
            while name.lower() in copies:
                copies[first.lower()] += 1
                name = f"{path.stem}-{copies[first.lower()]}{suffix}"
            copies[name.lower()] = 1
            self._targets[path] = folder / name
            if self._targets[path].resolve() in sources:
                raise BadOption(f"--draw would overwrite {folder / name}: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._video: _Video | None = None

    def add(self, frame: FileFrame, found: Detections) -> None:
        """Frames come in order."""
        scores = found.confidence.tolist()
        captions = [f"{name} {score:.2f}" for name, score in zip(found.labels, scores, strict=True)]
        image = draw(frame.pixels(), found.xyxy, found.class_id, captions)
        if frame.number is None:
            image.save(self._targets[frame.path], quality=90, compress_level=1)
            return
        if frame.number == 0 or self._video is None:
            self.close()
            self._video = _Video(self._targets[frame.path], frame, image.size)
        self._video.add(image, frame.seconds)

    def close(self) -> None:
        if self._video:
            self._video.close()
            self._video = None


class _Video:
    def __init__(self, path: Path, first: FileFrame, size: tuple[int, int]) -> None:
        self._file = av.open(f"file:{path}", "w")
        options = {"preset": "ultrafast", "crf": "23"}
        self._stream = self._file.add_stream("libx264", first.rate, options)
        encoder = self._stream.codec_context
        encoder.width, encoder.height = (
            side + side % 2 for side in size
        )  # H.264 wants even sides.
        self._start, self._rate, self._last = first.seconds, first.rate, -1

    def add(self, image: Image.Image, seconds: float) -> None:
        picture = av.VideoFrame.from_image(image)
        picture.pts = self._last = max(self._last + 1, round((seconds - self._start) * self._rate))
        self._file.mux(self._stream.encode(picture))

    def close(self) -> None:
        self._file.mux(self._stream.encode(None))
        self._file.close()
