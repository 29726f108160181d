"""Pairs detections with labelled objects at IoU 0.5, for precision, recall and confusion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gad_yolo.core.boxes import Floats, Ints, area, intersection, iou
from gad_yolo.core.detections import Detections
from gad_yolo_training.data.sample import EVERY_CLASS, Sample

IOU = 0.5


def match(overlap: Floats) -> Ints:
    """For each detection, best first, the free object that it overlaps most, or -1."""
    matched = [-1] * len(overlap)
    taken = set()
    rows, columns = np.nonzero(overlap >= IOU)
    order = np.lexsort((-overlap[rows, columns], rows))
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if matched[row] < 0 and column not in taken:
            matched[row] = column
            taken.add(column)
    return np.array(matched, np.int64)


def excused(sample: Sample, found: Detections) -> NDArray[np.bool_]:
    """Detections that are not false even if they match nothing."""
    regions = sample.ignored
    inside = intersection(found.xyxy, regions.xyxy) >= IOU * area(found.xyxy)[:, None]
    applies = (regions.class_id == EVERY_CLASS) | (regions.class_id == found.class_id[:, None])
    return np.asarray((inside & applies).any(1) | np.isin(found.class_id, list(sample.unlabelled)))


@dataclass(frozen=True)
class Outcomes:
    """Every detection that counts, by falling confidence, and the objects of each class."""

    confidence: Floats
    class_id: Ints
    correct: NDArray[np.bool_]
    objects: Ints

    @classmethod
    def of(cls, samples: Sequence[Sample], found: Sequence[Detections], classes: int) -> "Outcomes":
        columns = []
        for sample, boxes in zip(samples, found, strict=True):
            same = boxes.class_id[:, None] == sample.objects.class_id
            correct = match(iou(boxes.xyxy, sample.objects.xyxy) * same) >= 0
            counts = correct | ~excused(sample, boxes)
            columns.append((boxes.confidence[counts], boxes.class_id[counts], correct[counts]))
        confidence, class_id, correct = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-confidence, kind="stable")
        objects = np.bincount(np.concatenate([s.objects.class_id for s in samples]), None, classes)
        return cls(confidence[order], class_id[order], correct[order], objects)

    def best_threshold(self) -> float | None:
        """The middle of the range of thresholds with the best F1 over all objects."""
        if not self.correct.any():
            return None
        f1 = self.correct.cumsum() / (np.arange(len(self.correct)) + 1 + self.objects.sum())
        last = int(f1.argmax())
        return round(float(np.append(self.confidence, 0)[last : last + 2].mean()), 3)

    def precision_recall(self, threshold: float) -> tuple[NDArray[np.float64], ...]:
        """For each class."""
        shown, classes = self.confidence >= threshold, len(self.objects)
        claimed = np.bincount(self.class_id[shown], None, classes)
        right = np.bincount(self.class_id[shown & self.correct], None, classes)
        return right / np.maximum(claimed, 1), right / np.maximum(self.objects, 1)


def confusion(
    samples: Sequence[Sample], found: Sequence[Detections], classes: int, threshold: float
) -> Ints:
    """Counts by true class (rows) and detected class (columns). The last of each is background."""
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for sample, everything in zip(samples, found, strict=True):
        boxes = everything[everything.confidence >= threshold]
        matched = match(iou(boxes.xyxy, sample.objects.xyxy))
        counts = (matched >= 0) | ~excused(sample, boxes)
        truths = np.append(sample.objects.class_id, classes)[matched]
        np.add.at(matrix, (truths[counts], boxes.class_id[counts]), 1)
        np.add.at(matrix[:, -1], np.delete(sample.objects.class_id, matched[matched >= 0]), 1)
    return matrix
