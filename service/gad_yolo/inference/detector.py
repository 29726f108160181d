"""A model on a back end: images in, boxes out. Serving, training and evaluation all use it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gad_yolo.backends.protocol import Backend, Target, Tuning
from gad_yolo.backends.selection import open_model, select
from gad_yolo.core.boxes import Floats, Pixels, area, clip
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import BackendFailure, BadOption
from gad_yolo.core.images import ImageLike
from gad_yolo.core.letterbox import Letterbox
from gad_yolo.core.limits import Limits
from gad_yolo.core.nms import nms
from gad_yolo.core.options import Options
from gad_yolo.core.repository import DEFAULT_MODEL, Model
from gad_yolo.core.spec import ModelSpec, anchor_count, group_ids
from gad_yolo.core.validation import parse
from gad_yolo.core.zones import EVERYWHERE, Zones
from gad_yolo.inference import tiling
from gad_yolo.inference.bulk import detect_all
from gad_yolo.inference.views import Source, Views

DEFAULT_LIMITS = Limits()


def check_options(options: Options, spec: ModelSpec, limits: Limits) -> None:
    """Refuse options that a model or the limits rule out, before any work is done."""
    tiling.fixed_grid(options.tiles, limits.max_tiles)
    for label in options.classes or ():
        if label not in spec.classes:
            known = ", ".join(spec.classes)
            raise BadOption(f"classes: unknown label {label[:80]!r}; the model has {known}")


class Detector:
    """Call it on a path, bytes, a Pillow image or an RGB array. Threads may share one."""

    def __init__(self, spec: ModelSpec, backend: Backend, limits: Limits = DEFAULT_LIMITS) -> None:
        self.spec, self.backend, self.limits = spec, backend, limits
        self._groups = np.array(group_ids(spec.classes, spec.groups))

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        model_repo: str | os.PathLike[str] | None = None,
        backend: str = "auto",
        device: str = "auto",
        precision: str = "auto",
    ) -> "Detector":
        """`model` is `name`, `name:version`, a model's folder or a checkpoint."""
        opened = open_model(os.fspath(model), Path(model_repo) if model_repo else None)
        return cls.of(opened, Target(backend, device, precision), Tuning())

    @classmethod
    def of(
        cls, model: Model, wanted: Target, tuning: Tuning, limits: Limits = DEFAULT_LIMITS
    ) -> "Detector":
        """On the best back end that `wanted` allows and that passes its proof."""
        return cls(model.spec, select(model, wanted, tuning).backend, limits)

    def __call__(self, image: ImageLike, **options: Any) -> Detections:
        """Options: `confidence`, `iou`, `classes`, `max_detections` and `tiles`."""
        chosen = parse(Options, options)
        self.check(chosen)
        if chosen.tiles != "off":
            [(_, future)] = detect_all(self, [(None, image)], chosen)
            return future.result()
        views = self.open(image, chosen)
        return self.finish(views, [self.infer([views.take()[1]], alone=True)[0]], chosen)

    def check(self, options: Options) -> None:
        check_options(options, self.spec, self.limits)

    def open(self, image: Source, options: Options) -> Views:
        return Views(image, options.tiles, self.spec.preprocessing, self.limits)

    def infer(self, inputs: Sequence[Pixels], alone: bool = False) -> Floats:
        batch = inputs[0][None] if len(inputs) == 1 else np.stack(inputs)
        return self.backend.run(batch, alone)

    def finish(
        self, views: Views, outputs: Sequence[Floats], options: Options, zones: Zones = EVERYWHERE
    ) -> Detections:
        """The candidates of each view to the frame's detections."""
        parts = [
            self._suppress(candidates, letterbox, views, options)
            for candidates, letterbox in zip(outputs, views.letterboxes, strict=True)
        ]
        found = zones.apply(parts[0] if len(parts) == 1 else self._merge(parts, views))
        if options.classes is not None:
            wanted = np.array([name in options.classes for name in self.spec.classes])
            found = found[wanted[found.class_id]]
        if len(found) > options.max_detections:
            found = replace(found[: options.max_detections], truncated=True)
        return found

    def _suppress(
        self, candidates: Floats, letterbox: Letterbox, views: Views, options: Options
    ) -> Detections:
        if not np.isfinite(candidates).all():
            raise BackendFailure(f"{self.backend.target} returned numbers that are not finite")
        confidence = self.spec.confidence if options.confidence is None else options.confidence
        passing = candidates[: np.count_nonzero(candidates[:, 4] >= confidence)]
        truncated = len(passing) == len(candidates) < anchor_count(*letterbox.shape)
        xyxy = clip(letterbox.invert(passing[:, :4]), 0, 0, views.width, views.height)
        visible = area(xyxy) > 0
        xyxy, scores, ids = xyxy[visible], passing[visible, 4], passing[visible, 5].astype(np.int64)
        rows = nms(xyxy, scores, self._groups[ids], options.iou)
        size = views.width, views.height
        return Detections(xyxy[rows], scores[rows], ids[rows], self.spec.classes, *size, truncated)

    def _merge(self, parts: Sequence[Detections], views: Views) -> Detections:
        scores = np.concatenate([part.confidence for part in parts])
        ids = np.concatenate([part.class_id for part in parts])
        rows, xyxy = tiling.merge(
            np.concatenate([part.xyxy for part in parts]),
            scores,
            self._groups[ids],
            np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
            [letterbox.window for letterbox in views.letterboxes],
        )
        truncated = any(part.truncated for part in parts)
        return replace(
            parts[0], xyxy=xyxy, confidence=scores[rows], class_id=ids[rows], truncated=truncated
        )
