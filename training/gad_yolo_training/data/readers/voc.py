"""Pascal VOC: an XML file for each image, in VOC's own layout or beside the images."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from gad_yolo_training.data.readers.labels import (
    FrameLabels,
    by_stem,
    numbers,
    read_text,
    scene_of,
    split_named,
)
from gad_yolo_training.data.readers.xml_file import place, read_xml
from gad_yolo_training.data.sample import BadDataset, Dataset, Labels, Sample

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(paths: Sequence[Path]) -> Dataset:
    dataset = Dataset([], {})
    for folder in sorted({path.parent for path in paths}):
        home = folder.resolve().parent if folder.resolve().name.lower() == "annotations" else folder
        twins = [home / name for name in ("JPEGImages", "images") if (home / name).is_dir()]
        images = by_stem(twins[0] if twins else folder)
        listed = _listed_splits(home)
        own = [_sample(path, images, dataset) for path in paths if path.parent == folder]
        labelled = {sample.image for sample in own}
        nothing = Labels.of([])
        own += [
            Sample(image, nothing, nothing, scene_of(image))
            for image in images.values()
            if image not in labelled and (twins or image.parent == folder)
        ]
        for sample in own:
            split = listed.get(sample.image.stem) if listed else split_named(home.resolve().name)
            if split:
                dataset.splits.setdefault(split, []).append(sample)
            elif sample.image in labelled:
                dataset.warnings.append(
                    f"{sample.image}: skipped, since ImageSets lists it nowhere"
                )
    return dataset.relabelled({name: name for name in sorted(dataset.classes)})


def _listed_splits(home: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for name in ("trainval", "train", "test", "val"):
        if (path := home / "ImageSets" / "Main" / f"{name}.txt").is_file():
            splits |= dict.fromkeys(map(str.strip, read_text(path).splitlines()), split_named(name))
    return splits


def _sample(path: Path, images: dict[str, Path], dataset: Dataset) -> Sample:
    root = read_xml(path)
    if root.tag != "annotation":
        raise BadDataset(f"{path}: expected a Pascal VOC <annotation>, not <{root.tag}>")
    stated = numbers(
        str(path), [root.findtext(f"size/{side}") or 0 for side in ("width", "height")]
    )
    size = (int(stated[0]), int(stated[1])) if all(stated) else None
    labels = FrameLabels(dataset.warnings, size)
    for element in root.iterfind("object"):
        where, name = place(path, element), (element.findtext("name") or "").strip()
        if not name:
            raise BadDataset(f"{where}: the object has no name")
        x1, y1, x2, y2 = numbers(where, [element.findtext(f"bndbox/{key}") for key in CORNERS])
        difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
        # VOC numbers pixels from 1, and a box includes its last pixel.
        labels.add(
            where, dataset.class_id(name), (max(0, x1 - 1), max(0, y1 - 1), x2, y2), difficult
        )
    # Files get renamed together, while the name inside stays as it was.
    named = PureWindowsPath((root.findtext("filename") or "").strip()).stem
    image = images.get(path.stem) or images.get(named) or path.with_suffix(".jpg")
    return Sample(image, *labels.done(), scene_of(image), size=size)
