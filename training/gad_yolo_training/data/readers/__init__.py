"""One reader for each format, and the choice between them."""

import re
from pathlib import Path

from gad_yolo.core.files import files_below
from gad_yolo_training.data.readers import coco, detrac, visdrone, voc, yolo
from gad_yolo_training.data.sample import BadDataset, Dataset


def read_dataset(path: Path) -> Dataset:
    """A set's folder, or its `data.yaml`, COCO file or XML file."""
    if not path.exists():
        raise BadDataset(f"{path} does not exist")
    dataset = _read(path)
    if not dataset.samples:
        raise BadDataset(f"{path} holds no images")
    return dataset


def _read(path: Path) -> Dataset:
    found = (
        files_below(path, {".yaml", ".yml", ".json", ".xml", ".txt"}) if path.is_dir() else [path]
    )

    def having(*suffixes: str) -> list[Path]:
        return [file for file in found if file.suffix.lower() in suffixes]

    configs = [file for file in having(".yaml", ".yml") if file == path or _says(file, rb"names")]
    if configs:
        if len(configs) > 1:
            raise BadDataset(
                f"{path} holds several sets: name one of {', '.join(map(str, configs))}"
            )
        return yolo.read(configs[0])
    jsons = [file for file in having(".json") if file == path or _says(file, rb'"categories"')]
    if jsons:
        # COCO's own download has keypoint files too, for the same images.
        return coco.read([file for file in jsons if file.name.startswith("instances_")] or jsons)
    if xmls := having(".xml"):
        if _says(xmls[0], rb"<sequence\b"):
            return detrac.read(xmls, path if path.is_dir() else path.resolve().parents[1])
        return voc.read(xmls)
    folders = {
        f.parent for f in having(".txt") if f.parent.absolute().name.lower() == "annotations"
    }
    if folders and path.is_dir():
        return visdrone.read(sorted(folders))
    raise BadDataset(
        f"{path} is not a labelled set: expected YOLO (with its data.yaml), COCO, Pascal VOC, "
        "VisDrone or UA-DETRAC"
    )


def _says(path: Path, pattern: bytes) -> bool:
    return re.search(pattern, path.read_bytes()) is not None
