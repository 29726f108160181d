"""Boxes for labelled images, through the same detector and scheduler that serve."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import BadImage, TooLarge
from gad_yolo.core.options import Options
from gad_yolo.inference.bulk import detect_all
from gad_yolo.inference.detector import Detector
from gad_yolo_training.data.sample import BadDataset, Sample
from gad_yolo_training.evaluation.scoring import Score, score

SERVED = Options(confidence=0.005)
PAPER = Options(confidence=0.001, iou=0.7, max_detections=300)


def with_progress(found: Iterable[Detections], total: int) -> list[Detections]:
    return list(tqdm(found, "detecting", total, leave=False, disable=None, unit="image"))


def predict(
    detector: Detector, samples: Sequence[Sample], options: Options, threads: int | None = None
) -> list[Detections]:
    def results() -> Iterable[Detections]:
        frames = ((sample.image, sample.image) for sample in samples)
        for path, future in detect_all(detector, frames, options, threads):
            try:
                yield future.result()
            except (BadImage, TooLarge) as error:
                raise BadDataset(f"{path}: {error}") from None

    return with_progress(results(), len(samples))


def in_classes(found: Detections, classes: Sequence[str]) -> Detections:
    """Match a model's classes to a set's by name. Boxes of other classes go."""
    table = np.array(
        [classes.index(name) if name in classes else -1 for name in found.classes] or [0]
    )
    ids = table[found.class_id]
    return replace(found, class_id=ids, classes=tuple(classes))[ids >= 0]


def evaluate(detector: Detector, samples: Sequence[Sample], classes: Sequence[str]) -> Score:
    found = [in_classes(boxes, classes) for boxes in predict(detector, samples, SERVED)]
    return score(samples, found, classes)
