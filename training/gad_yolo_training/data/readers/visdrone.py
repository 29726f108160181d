"""VisDrone2019-DET: `annotations/*.txt` beside `images/`, in a folder for each split."""

from collections.abc import Sequence
from pathlib import Path

from gad_yolo.core.files import files_below
from gad_yolo_training.data.readers.labels import (
    FrameLabels,
    by_stem,
    number_rows,
    split_named,
)
from gad_yolo_training.data.sample import EVERY_CLASS, BadDataset, Dataset, Sample

CLASSES = [
    *("pedestrian", "people", "bicycle", "car", "van", "truck"),
    *("tricycle", "awning-tricycle", "bus", "motor"),
]
IGNORED_REGION, OTHERS = 0, 11


def read(folders: Sequence[Path]) -> Dataset:
    """`folders` are the `annotations` folders."""
    dataset = Dataset(list(CLASSES), {})
    for folder in folders:
        images = by_stem(folder.parent / "images")
        samples = dataset.splits.setdefault(split_named(folder.resolve().parent.name), [])
        annotations = {path.stem: path for path in files_below(folder, {".txt"})}
        for stem in sorted(annotations.keys() | images.keys()):
            labels = FrameLabels(dataset.warnings)
            for where, row in number_rows(annotations[stem]) if stem in annotations else ():
                _add(labels, where, row)
            image = images.get(stem, folder.parent / "images" / f"{stem}.jpg")
            samples.append(Sample(image, *labels.done(), scene=stem.split("_")[0]))
    return dataset


def _add(labels: FrameLabels, where: str, row: list[float]) -> None:
    if len(row) != 8:
        raise BadDataset(f"{where}: VisDrone-DET has 8 fields on a line, not {len(row)}")
    x, y, width, height, counted, category, _, _ = row
    if category not in range(OTHERS + 1):
        raise BadDataset(f"{where}: category {category:g} is not among 0 to {OTHERS}")
    class_id = EVERY_CLASS if category in (IGNORED_REGION, OTHERS) else int(category) - 1
    ignored = class_id == EVERY_CLASS or not counted
    labels.add(where, class_id, (x, y, x + width, y + height), ignored)
