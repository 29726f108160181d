"""The parts of a camera's picture that count."""

from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from gad_yolo.core.detections import Detections
from gad_yolo.core.options import Fraction
from gad_yolo.core.validation import Record

Points = tuple[tuple[Fraction, Fraction], ...]


def _enclosing(points: Points) -> Points:
    if len(set(points)) < 3:
        raise ValueError("a polygon needs at least three different points")
    return points


Polygon = Annotated[Points, AfterValidator(_enclosing)]


class Zones(Record):
    """Polygons in coordinates from 0 to 1. A polygon's edge is part of it."""

    region: Polygon | None = None
    ignore: tuple[Polygon, ...] = ()

    def apply(self, found: Detections) -> Detections:
        """Keep the boxes whose bottom centre is in the region and in no ignored polygon."""
        if self.region is None and not self.ignore:
            return found
        x1, _, x2, y2 = found.xyxy.T
        feet = np.stack([(x1 + x2) / 2 / found.width, y2 / found.height], 1).tolist()
        keep = np.ones(len(found), bool) if self.region is None else _inside(self.region, feet)
        for polygon in self.ignore:
            keep &= ~_inside(polygon, feet)
        return found[keep]


def _inside(polygon: Points, points: list[list[float]]) -> NDArray[np.bool_]:
    contour = np.array(polygon, np.float32)
    return np.array([cv2.pointPolygonTest(contour, point, False) >= 0 for point in points], bool)


EVERYWHERE = Zones()
