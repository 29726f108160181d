"""COCO JSON, with LVIS's `not_exhaustive_category_ids` and an optional `scene` for each image."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gad_yolo.core.boxes import area, to_xywh
from gad_yolo_training.data.readers.labels import (
    FrameLabels,
    numbers,
    read_text,
    scene_of,
    split_named,
)
from gad_yolo_training.data.sample import EVERY_CLASS, BadDataset, Dataset, Sample


def read(paths: Sequence[Path]) -> Dataset:
    """Each file is a split, or part of one. Files are matched by class name, not by id."""
    dataset = Dataset([], {})
    for path in paths:
        try:
            document = json.loads(read_text(path))
            samples = _samples(path, document, dataset)
        except json.JSONDecodeError as error:
            raise BadDataset(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise BadDataset(f"{path}: not in COCO format, at {error}") from None
        dataset.splits.setdefault(split_named(path.stem, path.parent.name), []).extend(samples)
    return dataset


def _samples(path: Path, document: dict[str, Any], dataset: Dataset) -> list[Sample]:
    annotations = document.get("annotations", [])
    used = {annotation.get("category_id") for annotation in annotations}
    parents = {category.get("supercategory") for category in document["categories"]}
    class_ids = {}
    for category in sorted(document["categories"], key=lambda category: category["id"]):
        name = str(category["name"])
        # Roboflow adds a parent of all the classes, which labels nothing.
        if (
            category.get("supercategory") == "none"
            and name in parents
            and category["id"] not in used
        ):
            continue
        class_ids[category["id"]] = dataset.class_id(name)

    images = {image["id"]: image for image in document["images"]}
    if len(images) < len(document["images"]):
        raise BadDataset(f"{path}: two images have the same id")
    by_image = defaultdict(list)
    for index, annotation in enumerate(annotations):
        where = f"{path}, annotations[{index}]"
        for key, known in (("image_id", images), ("category_id", class_ids)):
            if annotation.get(key) not in known:
                raise BadDataset(f"{where}: unknown {key} {annotation.get(key)!r}")
        if not isinstance(annotation.get("bbox"), list) or len(annotation["bbox"]) != 4:
            raise BadDataset(f"{where}: bbox must be [x, y, width, height]")
        by_image[annotation["image_id"]].append((where, annotation))

    names = [str(image["file_name"]).replace("\\", "/") for image in images.values()]
    folder = _image_folder(path, names[:20])
    samples = []
    for name, (image_id, image) in zip(names, images.items(), strict=True):
        stated = numbers(f"{path}, {name}", [image.get("width", 0), image.get("height", 0)])
        size = (int(stated[0]), int(stated[1])) if all(stated) else None
        labels = FrameLabels(dataset.warnings, size)
        for where, annotation in by_image[image_id]:
            x, y, width, height = numbers(where, annotation["bbox"])
            ignored = any(numbers(where, [annotation.get(key, 0) for key in ("iscrowd", "ignore")]))
            class_id = class_ids[annotation["category_id"]]
            labels.add(where, class_id, (x, y, x + width, y + height), ignored)
        unlabelled = frozenset(class_ids[i] for i in image.get("not_exhaustive_category_ids", ()))
        scene = str(image.get("scene", image.get("video_id", scene_of(folder / name))))
        samples.append(Sample(folder / name, *labels.done(), scene, unlabelled, size))
    return samples


def _image_folder(path: Path, names: Sequence[str]) -> Path:
    """Where COCO itself, Roboflow and CVAT put the images of an annotation file."""
    split = path.stem.removeprefix("instances_")
    inner = [split, f"images/{split}", "", "images"]
    folders = [base / name for base in (path.parent, path.parent.parent) for name in inner]
    return max(folders, key=lambda folder: sum((folder / name).is_file() for name in names))


def to_coco(samples: Sequence[Sample], classes: Sequence[str], folder: Path) -> dict[str, Any]:
    """Ids count from 1, and file names are relative to `folder`."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, sample in enumerate(samples, 1):
        images.append(
            {
                "id": image_id,
                "file_name": Path(os.path.relpath(sample.image, folder)).as_posix(),
                **dict(zip(("width", "height"), sample.size or (), strict=False)),
                "scene": sample.scene,
                "not_exhaustive_category_ids": sorted(i + 1 for i in sample.unlabelled),
            }
        )
        for crowd, labels in enumerate([sample.objects, sample.ignored]):
            columns = labels.class_id, to_xywh(labels.xyxy), area(labels.xyxy)
            for class_id, box, covered in zip(*(c.tolist() for c in columns), strict=True):
                for i in range(len(classes)) if class_id == EVERY_CLASS else [class_id]:
                    annotations.append(
                        {
                            "id": len(annotations) + 1,
                            "image_id": image_id,
                            "category_id": i + 1,
                            "bbox": box,
                            "area": covered,
                            "iscrowd": crowd,
                        }
                    )
    categories = [{"id": i, "name": name} for i, name in enumerate(classes, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
