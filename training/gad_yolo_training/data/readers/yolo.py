"""YOLO text labels, laid out as Ultralytics and Roboflow export them."""

from pathlib import Path, PurePath
from typing import Any

from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.files import files_below
from gad_yolo.core.images import SUFFIXES, upright_size
from gad_yolo.core.validation import TextLoader, read_yaml
from gad_yolo_training.data.readers.labels import (
    SPLITS,
    FrameLabels,
    number_rows,
    read_text,
    scene_of,
)
from gad_yolo_training.data.sample import BadDataset, Box, Dataset, Sample

SLACK = 0.05
"""How far outside 0 to 1 a coordinate may lie before it is taken for a mistake."""


def read(path: Path) -> Dataset:
    """`path` is the set's `data.yaml`."""
    config = read_yaml(path, TextLoader)
    if not isinstance(config, dict) or not isinstance(config.get("names"), list | dict):
        raise BadDataset(f"{path}: expected `names`, the list of classes")
    dataset = Dataset(_class_names(path, config), {})
    for key, entries in config.items():
        if key not in SPLITS or not entries:
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            source = _resolve(path.parent, str(config.get("path") or ""), str(entry))
            if source is None and SPLITS[key] == "test":
                dataset.warnings.append(f"{path}: the test split {entry} is absent")
            elif source is None:
                raise BadDataset(f"{path}: cannot find the {key} images, {entry}")
            else:
                dataset.splits.setdefault(SPLITS[key], []).extend(_samples(source, dataset))
    return dataset


def _class_names(path: Path, config: dict[str, Any]) -> list[str]:
    names = config["names"]
    if isinstance(names, dict):
        if set(names) != set(map(str, range(len(names)))):
            raise BadDataset(f"{path}: the keys of `names` must run from 0 to {len(names) - 1}")
        names = [names[str(index)] for index in range(len(names))]
    if config.get("nc") not in (None, str(len(names))):
        raise BadDataset(f"{path}: nc is {config['nc']}, but there are {len(names)} names")
    return list(map(str, names))


def _resolve(folder: Path, root: str, entry: str) -> Path | None:
    """Roboflow writes `../train/images` for a folder beside the file, so that is tried first."""
    parts = PurePath(entry.replace("\\", "/")).parts
    inside = PurePath(*(part for part in parts if part != ".."))
    bases = [folder / root.replace("\\", "/"), folder]
    paths = [base / relative for base in bases for relative in (inside, PurePath(*parts))]
    return next((path for path in paths if path.exists()), None)


def _samples(source: Path, dataset: Dataset) -> list[Sample]:
    """`source` is a folder of images, or a text file that lists them."""
    if source.is_dir():
        images = files_below(source, SUFFIXES)
    else:
        lines = [line.strip().replace("\\", "/") for line in read_text(source).splitlines()]
        images = [source.parent / line for line in lines if line]
    if not images:
        raise BadDataset(f"{source} holds no images")
    folders = {_label_folder(folder) for folder in {image.parent for image in images}}
    labels = {f.with_suffix(""): f for folder in folders for f in files_below(folder, {".txt"})}
    if not labels:
        dataset.warnings.append(f"{source}: no label files, so every image is background")
    wanted = [_label_folder(image.parent) / image.stem for image in images]
    if source.is_dir():
        for orphan in sorted(labels.keys() - set(wanted)):
            if orphan.name != "classes":
                dataset.warnings.append(f"{labels[orphan]}: skipped, since it has no image")
    return [_sample(i, labels.get(stem), dataset) for i, stem in zip(images, wanted, strict=True)]


def _label_folder(folder: Path) -> Path:
    """The last `images` in the path becomes `labels`. Without one, labels lie beside the images."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            twins = [path for path in parent.parent.iterdir() if path.name.lower() == "labels"]
            return twins[0] / folder.relative_to(parent) if twins else folder
    return folder


def _sample(image: Path, label_file: Path | None, dataset: Dataset) -> Sample:
    try:
        size = upright_size(image)
    except GadYoloError as error:
        raise BadDataset(f"{image}: {error}") from None
    labels = FrameLabels(dataset.warnings, size)
    for where, (class_id, *values) in number_rows(label_file) if label_file else ():
        if class_id not in range(len(dataset.classes)):
            last = len(dataset.classes) - 1
            raise BadDataset(f"{where}: class {class_id:g} is not among 0 to {last}")
        x1, y1, x2, y2 = _box(where, values)
        labels.add(where, int(class_id), (x1 * size[0], y1 * size[1], x2 * size[0], y2 * size[1]))
    return Sample(image, *labels.done(), scene_of(image), size=size)


def _box(where: str, values: list[float]) -> Box:
    """From a centre and a size, or from the outline that a segmentation export has."""
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise BadDataset(f"{where}: expected class, x, y, width, height: {len(values) + 1} fields")
    if min(values) < -SLACK or max(values) > 1 + SLACK:
        raise BadDataset(f"{where}: coordinates must be from 0 to 1, with a point for decimals")
    if len(values) > 4:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
