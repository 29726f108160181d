"""The paper's accuracy figures. Average precision is COCO's, from faster-coco-eval."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from gad_yolo.core.boxes import area, iou, to_xywh
from gad_yolo.core.detections import Detections
from gad_yolo_training.data import bands
from gad_yolo_training.data.readers.coco import to_coco
from gad_yolo_training.data.sample import BadDataset, Sample
from gad_yolo_training.evaluation.matching import IOU, Outcomes


@dataclass(frozen=True)
class Score:
    figures: dict[str, Any]
    """Plain values, ready for JSON. A figure with no objects behind it is None."""
    curves: dict[str, list[float]]
    """For each class with objects, precision at IoU 0.5 for recalls of 0, 0.01, ... 1."""


def score(samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str]) -> Score:
    """`found` has one entry for each sample, with class ids that index `classes`."""
    outcomes = Outcomes.of(samples, found, len(classes))
    present = np.flatnonzero(outcomes.objects).tolist()
    if not present:
        raise BadDataset("nothing to score: these images hold no labelled objects")
    threshold = outcomes.best_threshold()
    precision, recall = outcomes.precision_recall(threshold or 0)

    truth = COCO(to_coco(samples, classes, Path()))
    answers = _answers(samples, found)
    claims = COCO({**truth.dataset, "annotations": answers})
    most = max(1, *map(len, found))
    everything = list(range(1, len(samples) + 1))
    table = _precisions(truth, claims, everything, most, bands.SIZES)
    by_density = {}
    for band in bands.DENSITIES:
        ids = [i for i in everything if bands.density(len(samples[i - 1].objects)) == band]
        part = _precisions(truth, claims, ids, most, {})[..., 0] if ids else np.zeros((1, 0))
        by_density[band] = {"images": len(ids), **_means(part)}
    figures = {
        "images": len(samples),
        "boxes": int(outcomes.objects.sum()),
        "precision": _rounded(precision[present].mean()),
        "recall": _rounded(recall[present].mean()),
        **_means(table[..., 0]),
        "best_confidence": threshold,
        "classes": {
            classes[i]: {
                "boxes": int(outcomes.objects[i]),
                "precision": _rounded(precision[i]),
                "recall": _rounded(recall[i]),
                **_means(table[:, :, i, 0]),
            }
            for i in present
        },
        "sizes": {band: _means(table[..., i]) for i, band in enumerate(bands.SIZES, 1)},
        "density": by_density,
    }
    return Score(figures, {classes[i]: table[0, :, i, 0].tolist() for i in present})


def _answers(samples: Sequence[Sample], found: Sequence[Detections]) -> list[dict[str, Any]]:
    answers: list[dict[str, Any]] = []
    for image_id, (sample, boxes) in enumerate(zip(samples, found, strict=True), 1):
        if sample.unlabelled:  # As in LVIS: such a box counts only where it finds a label.
            same = boxes.class_id[:, None] == sample.objects.class_id
            hits = (iou(boxes.xyxy, sample.objects.xyxy) * same >= IOU).any(1)
            boxes = boxes[hits | ~np.isin(boxes.class_id, list(sample.unlabelled))]
        columns = boxes.class_id + 1, to_xywh(boxes.xyxy), area(boxes.xyxy), boxes.confidence
        rows = enumerate(zip(*(c.tolist() for c in columns), strict=True), len(answers) + 1)
        answers += [
            {"id": i, "image_id": image_id, "category_id": c, "bbox": b, "area": a, "score": s}
            for i, (c, b, a, s) in rows
        ]
    return answers


def _precisions(
    truth: COCO, claims: COCO, images: list[int], most: int, sizes: dict[str, tuple[int, int]]
) -> NDArray[np.float64]:
    """By IoU threshold, recall, class and size band (all sizes first); -1 where nothing counts."""
    run = COCOeval_faster(truth, claims, "bbox", print_function=lambda *_: None)
    run.params.imgIds, run.params.maxDets = images, [most]
    run.params.areaRng = [[0, 1e10], *map(list, sizes.values())]
    run.params.areaRngLbl = ["all", *sizes]
    run.evaluate()
    return np.asarray(run.eval["precision"])[..., 0]


def _means(precisions: NDArray[np.float64]) -> dict[str, float | None]:
    parts = {"map50": precisions[0], "map50_95": precisions}
    return {
        name: _rounded(part[part >= 0].mean()) if (part >= 0).any() else None
        for name, part in parts.items()
    }


def _rounded(value: Any) -> float:
    return round(float(value), 4)
