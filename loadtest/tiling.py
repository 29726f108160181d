"""Tiles against the whole frame and against SAHI: `python -m loadtest.tiling VISDRONE_FOLDER`.

Needs `pip install sahi`. SAHI gets our `Detector` as its model, on the same back end.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction
from sahi.utils.compatibility import fix_full_shape_list, fix_shift_amount_list
from tabulate import tabulate

from gad_yolo import Detections, Detector
from gad_yolo.core.boxes import area, iou
from gad_yolo.core.images import upright_size
from gad_yolo.inference import tiling
from gad_yolo_training.data import bands
from gad_yolo_training.data.assembly import assemble
from gad_yolo_training.data.sample import Sample
from gad_yolo_training.evaluation.matching import excused, match

VEHICLES = "bus,car,truck"
LOWEST = 0.1
"""Below this SAHI changes its way of merging."""


class SahiModel(DetectionModel):
    def __init__(self, detector: Detector, confidence: float) -> None:
        super().__init__(confidence_threshold=confidence, load_at_init=False)
        self._detector = detector

    def perform_inference(self, image: Any) -> None:
        self._found = self._detector(image, confidence=self.confidence_threshold, classes=VEHICLES)

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        place = {
            "shift_amount": fix_shift_amount_list(shift_amount_list)[0],
            "full_shape": (fix_full_shape_list(full_shape_list) or [None])[0],
        }
        rows = zip(self._found.xyxy.tolist(), self._found.confidence.tolist(), strict=True)
        self._object_prediction_list_per_image = [
            [ObjectPrediction(box, 0, "vehicle", score=score, **place) for box, score in rows]
        ]


def with_sahi(detector: Detector, path: Path, confidence: float, our_grid: bool) -> Detections:
    (width, height), slices = upright_size(path), {}
    if our_grid:
        size, limit = detector.spec.preprocessing.size, detector.limits.max_tiles
        columns, rows = tiling.grid("auto", width, height, size, limit)
        slices["slice_width"] = tiling.intervals(width, columns)[0][1] + 2
        slices["slice_height"] = tiling.intervals(height, rows)[0][1] + 2
    result = get_sliced_prediction(str(path), SahiModel(detector, confidence), verbose=0, **slices)
    listed = sorted(result.object_prediction_list, key=lambda found: -found.score.value)
    xyxy = np.array([found.bbox.to_xyxy() for found in listed], np.float32).reshape(-1, 4)
    scores = np.array([found.score.value for found in listed], np.float32)
    return Detections(xyxy, scores, np.zeros(len(listed), np.int64), ("vehicle",), width, height)


def recall_at(
    samples: Sequence[Sample], found: Sequence[Detections], precision: float
) -> dict[str, str]:
    """Vehicles found in each size band, at the lowest threshold that keeps this precision."""
    rows = []
    for sample, boxes in zip(samples, found, strict=True):
        matched = match(iou(boxes.xyxy, sample.objects.xyxy))
        areas = np.append(area(sample.objects.xyxy), -1)[matched]
        rows.append(
            np.column_stack([boxes.confidence, areas])[(matched >= 0) | ~excused(sample, boxes)]
        )
    table = np.concatenate(rows)
    areas = table[np.argsort(-table[:, 0]), 1]
    precise = np.flatnonzero((areas >= 0).cumsum() >= precision * np.arange(1, len(areas) + 1))
    hits, everything = (
        areas[: precise.max(initial=-1) + 1],
        np.concatenate([area(s.objects.xyxy) for s in samples]),
    )
    return {
        band: " of ".join(str(((a >= low) & (a < high)).sum()) for a in (hits, everything))
        for band, (low, high) in bands.SIZES.items()
    }


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=Path)
@click.option("--model", default="traffic-t")
@click.option("--precision", "precisions", multiple=True, default=[0.6, 0.8], help="Repeats.")
@click.option("--rounds", default=5)
def main(folder: Path, model: str, precisions: list[float], rounds: int) -> None:
    """Recall of vehicles at equal precision, and the time of a frame at the default threshold."""
    samples, detector = (
        assemble([folder], "vehicle=car+van+truck+bus").samples,
        Detector.load(model),
    )
    methods: dict[str, Callable[[Path, float], Detections]] = {
        "tiles=off": lambda path, least: detector(path, confidence=least, classes=VEHICLES),
        "tiles=auto": lambda path, least: detector(
            path, confidence=least, classes=VEHICLES, tiles="auto"
        ),
        "SAHI, our grid": lambda path, least: with_sahi(detector, path, least, True),
        "SAHI, its own grid": lambda path, least: with_sahi(detector, path, least, False),
    }
    found = {
        name: [run(sample.image, LOWEST) for sample in samples] for name, run in methods.items()
    }
    times = defaultdict(list)
    for _ in range(rounds):
        for name, run in methods.items():
            started = time.perf_counter()
            for sample in samples:
                run(sample.image, detector.spec.confidence)
            times[name].append(1000 * (time.perf_counter() - started) / len(samples))
    rows = [
        {"method": name, "precision": precision, **recall_at(samples, found[name], precision)}
        | {"ms a frame": round(statistics.median(times[name]))}
        for precision in precisions
        for name in methods
    ]
    click.echo(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()
