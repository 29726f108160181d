"""Turns a teacher's boxes into labels for the classes that a frame lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gad_yolo.core.boxes import Floats, clip, iou
from gad_yolo.core.nms import nms
from gad_yolo_training.data.sample import Labels, Sample

DOUBT = 0.3
"""A box that scores between this and the threshold becomes an ignored region."""


def complete(
    sample: Sample,
    xyxy: Floats,
    scores: Floats,
    names: Sequence[str],
    classes: Sequence[str],
    groups: Sequence[int],
    threshold: float,
) -> Sample:
    """Add the teacher's boxes of the sample's unlabelled classes. People's labels always win.

    `groups` gives each class its suppression group, so that no vehicle gets a second box.
    """
    ids = np.array([classes.index(name) if name in classes else -1 for name in names], np.int64)
    wanted = np.isin(ids, list(sample.unlabelled)) & (scores >= DOUBT)
    found, scores = Labels(xyxy, ids).where(wanted), scores[wanted]
    if sample.size:
        found = replace(found, xyxy=clip(found.xyxy, 0, 0, *sample.size))
    group_of = np.array(groups)
    rows = nms(found.xyxy, scores, group_of[found.class_id], 0.6)
    found, scores = found.where(rows), scores[rows]
    related = group_of[found.class_id, None] == group_of[sample.objects.class_id]
    new = ~(iou(found.xyxy, sample.objects.xyxy) * related > 0.4).any(1)
    new &= (found.xyxy[:, 2:] > found.xyxy[:, :2]).all(1)
    sure = scores >= threshold
    return replace(
        sample,
        objects=sample.objects + found.where(new & sure),
        ignored=sample.ignored + found.where(new & ~sure),
        unlabelled=frozenset(),
    )
