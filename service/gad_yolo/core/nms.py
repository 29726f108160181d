"""Non-maximum suppression."""

import cv2
import numpy as np

from gad_yolo.core.boxes import Floats, Ints, to_xywh


def nms(xyxy: Floats, scores: Floats, groups: Ints, threshold: float) -> Ints:
    """Rows that no better kept box of their group overlaps by more than `threshold` IoU.

    They come by falling score. Each group is run apart, so no offset is added to coordinates.
    """
    order = np.argsort(-scores, kind="stable")
    keep = np.zeros(len(order), bool)
    xywh, ordered_groups = to_xywh(xyxy[order]).astype(np.float64), groups[order]
    for group in set(ordered_groups.tolist()):
        rows = np.flatnonzero(ordered_groups == group)
        ranks = np.arange(len(rows), 0, -1, dtype=np.float32)
        keep[rows[cv2.dnn.NMSBoxes(xywh[rows], ranks, 0, threshold)]] = True  # type: ignore[arg-type]
    return order[keep]
