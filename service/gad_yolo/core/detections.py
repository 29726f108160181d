"""The boxes found in one image."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gad_yolo.core.boxes import Floats, Ints


@dataclass(frozen=True, eq=False)
class Detections:
    """Arrays with one row for each object, by falling confidence."""

    xyxy: Floats
    """(n, 4) x1, y1, x2, y2 in pixels of the upright source image."""
    confidence: Floats
    class_id: Ints
    classes: tuple[str, ...]
    """The model's class names, which `class_id` indexes."""
    width: int
    height: int
    truncated: bool = False
    """Whether a limit on the number of boxes may have cut some off."""

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
        )

    @property
    def labels(self) -> list[str]:
        return [self.classes[class_id] for class_id in self.class_id.tolist()]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as in a result of `POST /detect`."""
        rows = zip(
            self.class_id.tolist(),
            self.confidence.astype(np.float64).round(5).tolist(),
            self.xyxy.astype(np.float64).round(2).tolist(),
            strict=True,
        )
        return {
            "width": self.width,
            "height": self.height,
            "truncated": self.truncated,
            "detections": [
                {"label": self.classes[i], "class_id": i, "confidence": score, "box": box}
                for i, score, box in rows
            ],
        }
