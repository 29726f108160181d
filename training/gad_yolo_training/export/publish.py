"""Turns a checkpoint into a version in the model repository. A failed check publishes nothing."""

import hashlib
import io
import logging
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gad_yolo.backends.openvino import OpenVinoBackend
from gad_yolo.backends.proof import prove, require
from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import BackendFailure, BadOption
from gad_yolo.core.files import atomic_write
from gad_yolo.core.images import ImageLike
from gad_yolo.core.limits import Limits
from gad_yolo.core.manifest import Manifest, Precision, Probe, StoredFile, Variant
from gad_yolo.core.repository import Arrays, StoredModel, versions
from gad_yolo.inference.detector import Detector
from gad_yolo.inference.views import Views
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.data.sample import Sample
from gad_yolo_training.evaluation.prediction import evaluate
from gad_yolo_training.export import graphs
from gad_yolo_training.export.card import model_card
from gad_yolo_training.export.parity import check_parity, literal_answer
from gad_yolo_training.export.quantization import quantize
from gad_yolo_training.model.probes import PROBES, draw_probe, probe_module
from gad_yolo_training.torch_backend import TorchBackend

log = logging.getLogger(__name__)
INT8_BUDGET = 0.01
"""INT8 is the CPU's default only if it costs less mAP50 than this."""


@dataclass(frozen=True)
class Release:
    checkpoint: Checkpoint
    name: str
    origin: str
    licence: str
    frames: Sequence[ImageLike]
    """Real frames, for calibration and for the comparison with torch."""
    known_frame: ImageLike
    validation: Sequence[Sample]
    """Labelled in the model's classes. Without any, accuracy is not measured."""
    int8: bool = True


def publish(release: Release, repository: Path, version: int | None = None) -> StoredModel:
    home = repository / release.name
    number = version or max(versions(home), default=0) + 1
    if (home / str(number)).exists():
        raise BadOption(f"{home / str(number)} exists, and a version never changes")
    staging = repository / f".{release.name}.{uuid.uuid4().hex}.partial"
    staging.mkdir(parents=True)
    try:
        with tempfile.TemporaryDirectory() as cache:
            manifest = _Builder(release, staging, Tuning(Path(cache))).build()
        for name, text in (
            ("README.md", model_card(release.name, number, manifest)),
            ("manifest.json", manifest.model_dump_json(indent=2) + "\n"),
        ):
            with atomic_write(staging / name) as file:
                file.write(text.encode())
        home.mkdir(exist_ok=True)
        staging.rename(home / str(number))
    except BackendFailure as error:
        raise BackendFailure(f"nothing was published: {error}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return StoredModel.open(home / str(number))


class _Builder:
    def __init__(self, release: Release, folder: Path, tuning: Tuning) -> None:
        self._release, self._folder, self._tuning = release, folder, tuning
        self._spec, self._network = release.checkpoint.spec, release.checkpoint.network()
        self._reference = TorchBackend(self._spec, self._network)

    def build(self) -> Manifest:
        release, known = self._release, self._input(self._release.known_frame)
        answer = self._reference.run(known[None])[0]
        answers = {"input": known, "fp32": answer, "fp16": answer}
        manifest = Manifest(
            **dict(self._spec),
            origin=release.origin,
            licence=release.licence,
            weights=self._weights(),
            variants=self._variants(),
            cpu_precision="fp32",
            probes={name: self._probe(name) for name in PROBES},
            known_answer=self._store_arrays("known-answer.npz", answers),
        )
        log.info("comparing the graphs with torch")
        model = StoredModel(self._folder, manifest)
        check_parity(model, self._reference, release.frames, self._tuning)
        detectors: dict[Precision, Detector] = {
            precision: self._detector(model, precision)
            for precision in manifest.variants
            if precision != "fp16"
        }
        changes: dict[str, Any] = {}
        if "int8" in detectors:
            answers["int8"] = literal_answer(model, "int8", known)
            changes["known_answer"] = self._store_arrays("known-answer.npz", answers)
        if release.validation:
            changes |= self._measure(manifest, detectors)
        elif "int8" in detectors:
            log.warning("without labels the cost of INT8 is unknown, so CPUs will default to FP32")
        model = StoredModel(self._folder, manifest.model_copy(update=changes))
        for detector in detectors.values():
            require(prove(detector.backend, model))
        return model.spec

    def _input(self, frame: ImageLike) -> Pixels:
        return Views(frame, "off", self._spec.preprocessing, Limits()).take()[1]

    def _detector(self, model: StoredModel, precision: str) -> Detector:
        target = Target("openvino", "cpu", precision)
        return Detector(self._spec, OpenVinoBackend(model, target, self._tuning))

    def _weights(self) -> StoredFile:
        notes = {k: v for k, v in self._release.checkpoint.notes.items() if k != "progress"}
        path = self._folder / "weights.safetensors"
        Checkpoint.of(self._spec, self._network, notes).save(path)
        return self._listed(path)

    def _variants(self) -> dict[Precision, Variant]:
        log.info("exporting to ONNX")
        graph = graphs.model_graph(self._network, self._spec.preprocessing)
        built: dict[Precision, Any] = {"fp32": graph, "fp16": graphs.half_model(graph)}
        if self._release.int8:
            log.info("calibrating INT8 on %d frames", len(self._release.frames))
            built["int8"] = quantize(graph, [self._input(frame) for frame in self._release.frames])
        stored = self._store_graphs("model", built)
        return {precision: Variant(**dict(file)) for precision, file in stored.items()}

    def _probe(self, name: str) -> Probe:
        arrays = draw_probe(name)
        graph = graphs.probe_graph(probe_module(name, arrays), arrays["input"])
        return Probe(
            arrays=self._store_arrays(f"probe-{name}.npz", arrays),
            graphs=self._store_graphs(
                f"probe-{name}", {"fp32": graph, "fp16": graphs.half_probe(graph)}
            ),
        )

    def _measure(self, manifest: Manifest, detectors: dict[Precision, Detector]) -> dict[str, Any]:
        variants, map50, thresholds = dict(manifest.variants), {}, {}
        for precision, detector in detectors.items():
            figures = evaluate(detector, self._release.validation, manifest.classes).figures
            accuracy = {key: figures[key] for key in ("images", "map50", "map50_95")}
            variants[precision] = variants[precision].model_copy(update={"accuracy": accuracy})
            map50[precision], thresholds[precision] = figures["map50"], figures["best_confidence"]
            log.info("%s: mAP50 %.4f on %d images", precision, figures["map50"], figures["images"])
        cheap = "int8" in map50 and map50["fp32"] - map50["int8"] < INT8_BUDGET
        return {
            "variants": variants,
            "cpu_precision": "int8" if cheap else "fp32",
            "confidence": thresholds["fp32"] or manifest.confidence,
        }

    def _store_graphs(self, stem: str, built: dict[Precision, Any]) -> dict[Precision, StoredFile]:
        return {
            precision: self._store(
                f"{stem}.onnx" if precision == "fp32" else f"{stem}.{precision}.onnx",
                graph.SerializeToString(),
            )
            for precision, graph in built.items()
        }

    def _store_arrays(self, name: str, arrays: Arrays) -> StoredFile:
        data = io.BytesIO()
        np.savez_compressed(data, allow_pickle=False, **arrays)
        return self._store(name, data.getvalue())

    def _store(self, name: str, data: bytes) -> StoredFile:
        with atomic_write(self._folder / name) as file:
            file.write(data)
        return self._listed(self._folder / name)

    @staticmethod
    def _listed(path: Path) -> StoredFile:
        return StoredFile(file=path.name, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
