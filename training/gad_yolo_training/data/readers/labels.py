"""What all readers share: reading text, checking boxes, and naming a frame's scene."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gad_yolo.core.files import files_below
from gad_yolo.core.images import SUFFIXES
from gad_yolo_training.data.sample import BadDataset, Box, Labels

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
FILLER = frozenset("annotation annotations challenge coco dev labels set split v xml".split())


class FrameLabels:
    """Collects one image's boxes. `where` names the file and line that a box came from."""

    def __init__(self, warnings: list[str], size: tuple[int, int] | None = None) -> None:
        self._warnings, self._size = warnings, size
        self._rows: dict[bool, list[tuple[int, Box]]] = {False: [], True: []}

    def add(self, where: str, class_id: int, box: Box, ignored: bool = False) -> None:
        x1, y1, x2, y2 = box
        if x2 < x1 or y2 < y1:
            raise BadDataset(f"{where}: the box has a negative width or height")
        if x2 == x1 or y2 == y1:
            what = "an ignored region that covers nothing" if ignored else "a zero-size box"
            self._warnings.append(f"{where}: skipped {what}")
        elif self._size and (x1 >= self._size[0] or y1 >= self._size[1] or x2 <= 0 or y2 <= 0):
            width, height = self._size
            raise BadDataset(f"{where}: the box lies outside its {width}x{height} image")
        else:
            self._rows[ignored].append((class_id, box))

    def done(self) -> tuple[Labels, Labels]:
        """The objects and the ignored regions."""
        return Labels.of(self._rows[False]), Labels.of(self._rows[True])


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise BadDataset(f"{path}: not UTF-8 text; save it as UTF-8") from None


def number_rows(path: Path) -> Iterator[tuple[str, list[float]]]:
    """The place and numbers of each line that has any, parted by spaces, tabs or commas."""
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if fields := text.replace(",", " ").split():
            where = f"{path}, line {line}"
            if re.search(r",\s*,\s*[^\s,]", text):
                raise BadDataset(f"{where}: a field is empty")
            yield where, numbers(where, fields)


def numbers(where: str, fields: Sequence[object]) -> list[float]:
    try:
        values = list(map(float, fields))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        values = [math.nan]
    if not math.isfinite(sum(values)):
        raise BadDataset(f"{where}: expected numbers, not {' '.join(map(str, fields))[:80]!r}")
    return values


def by_stem(folder: Path) -> dict[str, Path]:
    return {image.stem: image for image in files_below(folder, SUFFIXES)}


def split_named(*names: str) -> str:
    """The split that the first telling name ends in, as `instances_val2017` does, or `train`."""
    for name in names:
        words = [word for word in re.findall(r"[a-z]+", name.lower()) if word not in FILLER]
        if words and words[-1] in SPLITS:
            return SPLITS[words[-1]]
    return "train"


def frame_name(image: Path) -> str:
    """An image's name without its suffix, or the suffix and hash that Roboflow adds."""
    return re.sub(r"(_(jpe?g|png))?\.rf\.[0-9a-f]+$", "", image.stem, flags=re.IGNORECASE)


def scene_of(image: Path) -> str:
    """Frames of a video share a folder and a name, but for its last number."""
    prefix = re.sub(r"[-_. ]*\d+$", "", frame_name(image))
    return f"{image.parent.name}/{prefix}"
