"""A labelled set, the same whatever format it was read from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gad_yolo.core.boxes import Floats, Ints
from gad_yolo.core.errors import GadYoloError

TRAFFIC_CLASSES = ("bus", "car", "bicycle", "person", "truck", "motorcycle")
EVERY_CLASS = -1
_DROPPED = -2
Box = tuple[float, float, float, float]


class BadDataset(GadYoloError):
    code = "bad_dataset"


@dataclass(frozen=True, eq=False)
class Labels:
    xyxy: Floats
    """(n, 4) x1, y1, x2, y2 in pixels of the upright image."""
    class_id: Ints

    @classmethod
    def of(cls, rows: Iterable[tuple[int, Box]]) -> "Labels":
        listed = list(rows)
        boxes = np.array([box for _, box in listed], np.float32).reshape(-1, 4)
        return cls(boxes, np.array([class_id for class_id, _ in listed], np.int64))

    def __len__(self) -> int:
        return len(self.class_id)

    def __add__(self, other: "Labels") -> "Labels":
        return Labels(
            np.concatenate([self.xyxy, other.xyxy]), np.concatenate([self.class_id, other.class_id])
        )

    def where(self, rows: np.ndarray) -> "Labels":
        return Labels(self.xyxy[rows], self.class_id[rows])


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    """The file may be absent, since some figures need annotations alone."""
    objects: Labels
    ignored: Labels
    """Regions that are neither object nor background, for one class or for `EVERY_CLASS`."""
    scene: str
    """The camera or video. A split never parts the frames of one scene."""
    unlabelled: frozenset[int] = frozenset()
    """Classes that may be visible anywhere in this image without a box."""
    size: tuple[int, int] | None = None
    """The width and height that the labels were drawn on, where the format states them."""


@dataclass
class Dataset:
    classes: list[str]
    splits: dict[str, list[Sample]]
    warnings: list[str] = field(default_factory=list)

    @property
    def samples(self) -> list[Sample]:
        return [sample for split in self.splits.values() for sample in split]

    def class_id(self, name: str) -> int:
        """The id of a class, which is added if it is new."""
        if name not in self.classes:
            self.classes.append(name)
        return self.classes.index(name)

    def relabelled(self, names: Mapping[str, str], classes: Sequence[str] = ()) -> "Dataset":
        """Rename, merge and select classes. One that `names` leaves out becomes background.

        The result has `classes`, or else the values of `names`. A class of it that this set has no
        name for is unlabelled in every image, since nobody looked for it there.
        """
        classes = list(classes or dict.fromkeys(names.values()))
        ids = [classes.index(names[name]) if name in names else _DROPPED for name in self.classes]
        table = np.array([*ids, EVERY_CLASS])
        never = frozenset(range(len(classes))) - set(ids)

        def moved(labels: Labels) -> Labels:
            class_id = table[labels.class_id]
            return Labels(labels.xyxy, class_id).where(class_id != _DROPPED)

        def convert(sample: Sample) -> Sample:
            unlabelled = never | ({ids[i] for i in sample.unlabelled} - {_DROPPED})
            objects, ignored = moved(sample.objects), moved(sample.ignored)
            return replace(sample, objects=objects, ignored=ignored, unlabelled=unlabelled)

        splits = {name: list(map(convert, split)) for name, split in self.splits.items()}
        return Dataset(classes, splits, self.warnings)
