"""What `gad-yolo dataset` says about a labelled set."""

import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gad_yolo.core.boxes import area
from gad_yolo.core.images import decode
from gad_yolo.media.drawing import draw
from gad_yolo_training.data import bands
from gad_yolo_training.data.readers.labels import frame_name
from gad_yolo_training.data.sample import Dataset, Sample


def describe(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, Any]:
    """Counts that need no image. `density` counts images, and the others boxes."""
    areas = np.concatenate([area(sample.objects.xyxy) for sample in samples])
    ids = np.concatenate([sample.objects.class_id for sample in samples])
    densities = Counter(bands.density(len(sample.objects)) for sample in samples)
    return {
        "images": len(samples),
        "boxes": len(ids),
        "ignored_regions": sum(len(sample.ignored) for sample in samples),
        "scenes": len({sample.scene for sample in samples}),
        "classes": dict(zip(classes, np.bincount(ids, None, len(classes)).tolist(), strict=True)),
        "sizes": {
            band: int(((areas >= low) & (areas < high)).sum())
            for band, (low, high) in bands.SIZES.items()
        },
        "density": {band: densities[band] for band in bands.DENSITIES},
    }


def leaks(dataset: Dataset) -> list[str]:
    """Warnings of frames, and of videos, that two splits share. Either flatters the accuracy."""
    warnings = []
    marks = _marks(dataset)
    scenes = {
        name: {sample.scene.rpartition("/")[2] for sample in split} - {""}
        for name, split in dataset.splits.items()
    }
    for first, second in itertools.combinations(dataset.splits, 2):
        if shared := {marks[first][mark] for mark in marks[first].keys() & marks[second].keys()}:
            warnings.append(
                f"{first} and {second} share frames ({len(shared)}), such as {min(shared)}"
            )
        if videos := scenes[first] & scenes[second]:
            warnings.append(
                f"{first} and {second} seem to share videos ({len(videos)}), "
                f"such as {min(videos)!r}"
            )
    return warnings


def _marks(dataset: Dataset) -> dict[str, dict[object, Path]]:
    """For each split, what identifies its frames: content, and the name before augmentation."""
    sizes = {s.image: s.image.stat().st_size for s in dataset.samples if s.image.is_file()}
    repeats = Counter(sizes[sample.image] for sample in dataset.samples if sample.image in sizes)
    marks: dict[str, dict[object, Path]] = defaultdict(dict)
    for name, split in dataset.splits.items():
        for image in (sample.image for sample in split):
            marks[name][image] = image
            if frame_name(image) != image.stem:
                marks[name][frame_name(image)] = image
            if image in sizes and repeats[sizes[image]] > 1:
                marks[name][hashlib.sha256(image.read_bytes()).digest()] = image
    return marks


def draw_sample(sample: Sample, classes: Sequence[str], path: Path) -> None:
    """Ignored regions are dimmed."""
    pixels, objects = decode(sample.image).pixels[..., :3].copy(), sample.objects
    dimmed = np.zeros(pixels.shape[:2], bool)
    for x1, y1, x2, y2 in sample.ignored.xyxy.clip(0).round().astype(int).tolist():
        dimmed[y1:y2, x1:x2] = True
    pixels[dimmed] //= 3
    names = [classes[class_id] for class_id in objects.class_id]
    path.parent.mkdir(parents=True, exist_ok=True)
    draw(pixels, objects.xyxy, objects.class_id, names).save(path, quality=90)
