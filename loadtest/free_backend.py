"""The `gad-yolo` program, on a back end that returns one fixed, crowded answer at no cost."""

from unittest import mock

import numpy as np

from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.backends.selection import Selection
from gad_yolo.cli import main
from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.repository import Model

OBJECTS, CONFIDENT, CANDIDATES_EACH = 900, 20, 3


class FreeBackend(Backend):
    target, max_batch, lanes = Target("free", "cpu", "fp32"), 16, 2

    def __init__(self) -> None:
        rng, index = np.random.default_rng(0), np.arange(OBJECTS).repeat(CANDIDATES_EACH)
        corners = np.column_stack([index % 45 * 14 + 4, index // 45 * 17 + 20])
        boxes = np.tile(corners, 2) + np.array([0, 0, 12, 14]) + rng.random((len(index), 4)) / 2
        scores = np.where(index < CONFIDENT, 0.9, 0.3) + rng.random(len(index)) / 10
        rows = np.column_stack([boxes, scores, index % 6])[np.argsort(-scores)]
        self._answer = np.pad(rows, ((0, 324), (0, 0))).astype(np.float32)

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        return np.broadcast_to(self._answer, (len(images), *self._answer.shape))

    def run_probe(self, name: str, maps: Floats) -> Floats:
        raise NotImplementedError("a fixed answer has nothing to prove")


def _select(model: Model, wanted: Target, tuning: Tuning) -> Selection:
    return Selection(FreeBackend(), [], {})


if __name__ == "__main__":
    with (
        mock.patch("gad_yolo.inference.registry.select", _select),
        mock.patch("gad_yolo.inference.watchdog.check_known_answer", return_value=[]),
    ):
        main()
