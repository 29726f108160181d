"""UA-DETRAC: one XML file for each sequence, and a folder of `img00001.jpg` named after it."""

from collections.abc import Sequence
from pathlib import Path

from gad_yolo_training.data.readers.labels import FrameLabels, by_stem, numbers, split_named
from gad_yolo_training.data.readers.xml_file import Element, place, read_xml
from gad_yolo_training.data.sample import EVERY_CLASS, BadDataset, Box, Dataset, Sample

CLASSES = ["car", "bus", "van", "others"]


def read(paths: Sequence[Path], root: Path) -> Dataset:
    """The sequences' folders may be anywhere up to three levels below `root`."""
    dataset = Dataset(list(CLASSES), {})
    patterns = ("*/", "*/*/", "*/*/*/")
    folders = {
        f.name: f for pattern in reversed(patterns) for f in root.glob(pattern) if f.is_dir()
    }
    for path in paths:
        sequence = read_xml(path)
        if sequence.tag != "sequence":
            raise BadDataset(f"{path}: expected a UA-DETRAC <sequence>, not <{sequence.tag}>")
        name = sequence.get("name", path.stem)
        folder = folders.get(name, path.parent / name)
        images = by_stem(folder)
        regions = FrameLabels(dataset.warnings)
        for box in sequence.iterfind("ignored_region/box"):
            regions.add(place(path, box), EVERY_CLASS, _box(place(path, box), box), ignored=True)
        ignored = regions.done()[1]
        samples = dataset.splits.setdefault(split_named(path.resolve().parent.name), [])
        for frame in sequence.iterfind("frame"):
            stem = f"img{int(numbers(place(path, frame), [frame.get('num')])[0]):05d}"
            objects = _objects(path, frame, dataset).done()[0]
            samples.append(Sample(images.get(stem, folder / f"{stem}.jpg"), objects, ignored, name))
    return dataset


def _objects(path: Path, frame: Element, dataset: Dataset) -> FrameLabels:
    labels = FrameLabels(dataset.warnings)
    for target in frame.iterfind("target_list/target"):
        box, attribute = target.find("box"), target.find("attribute")
        kind = "" if attribute is None else attribute.get("vehicle_type", "").strip()
        if box is None or not kind:
            raise BadDataset(f"{place(path, target)}: a target needs a box and a vehicle_type")
        labels.add(place(path, box), dataset.class_id(kind), _box(place(path, box), box))
    return labels


def _box(where: str, box: Element) -> Box:
    x, y, width, height = numbers(where, [box.get(k) for k in ("left", "top", "width", "height")])
    return x, y, x + width, y + height
