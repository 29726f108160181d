import contextlib
import io
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gad_yolo import Detections, Detector
from gad_yolo_training.data.readers import read_dataset
from gad_yolo_training.data.readers.coco import to_coco
from gad_yolo_training.data.sample import EVERY_CLASS, Labels, Sample
from gad_yolo_training.evaluation.matching import confusion
from gad_yolo_training.evaluation.prediction import SERVED, predict
from gad_yolo_training.evaluation.remote import RemoteModel
from gad_yolo_training.evaluation.scoring import score
from gad_yolo_training.labelling.completion import complete
from tests.support import call, refusal, report, toy
from tests.support.server import Server

CLASSES = ("car", "bus", "person")


def detections(xyxy, scores, ids):
    arrays = (
        np.array(xyxy, np.float32).reshape(-1, 4),
        np.array(scores, np.float32),
        np.array(ids, int),
    )
    return Detections(*arrays, CLASSES, 999, 999)[np.argsort(-arrays[1], kind="stable")]


def square(place):
    return 100 * place, 0, 100 * place + 50, 50


def test_average_precision_agrees_with_pycocotools():
    rng, samples, found, listed = np.random.default_rng(0), [], [], []
    for index in range(1, 31):
        corners = rng.uniform(0, 800, (count := rng.integers(2, 70), 2))
        xyxy = np.hstack([corners, corners + rng.uniform(8, 150, (count, 2))]).astype(np.float32)
        ids = rng.integers(0, 3, count)
        regions = Labels(xyxy[:2] * 1.02, np.array([EVERY_CLASS, 0]))
        samples.append(Sample(Path("a.jpg"), Labels(xyxy[2:], ids[2:]), regions, "a"))
        guesses = np.tile(xyxy, (2, 1)) + rng.uniform(-3.9, 3.9, (2 * count, 4))
        guessed = np.where(rng.random(2 * count) < 0.8, np.tile(ids, 2), 0)
        found.append(boxes := detections(guesses, rng.random(2 * count), guessed))
        listed += [
            {
                "image_id": index,
                "category_id": i + 1,
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": s,
            }
            for (x1, y1, x2, y2), s, i in zip(
                boxes.xyxy.tolist(), boxes.confidence, boxes.class_id, strict=True
            )
        ]

    def reference(images):
        with contextlib.redirect_stdout(io.StringIO()):
            truth = COCO()
            truth.dataset = to_coco(samples, CLASSES, Path())
            truth.createIndex()
            run = COCOeval(truth, truth.loadRes(listed), "bbox")
            run.params.imgIds = images
            run.evaluate(), run.accumulate(), run.summarize()
        return run.stats

    figures, stats = score(samples, found, CLASSES).figures, reference(list(range(1, 31)))
    ours = [
        figures["map50_95"],
        figures["map50"],
        *(s["map50_95"] for s in figures["sizes"].values()),
    ]
    assert ours == pytest.approx(stats[[0, 1, 3, 4, 5]], abs=0.001)
    dense = [index for index, sample in enumerate(samples, 1) if len(sample.objects) > 48]
    assert figures["density"]["dense"]["map50"] == pytest.approx(reference(dense)[1], abs=0.001)


def test_precision_recall_and_confusion_by_hand():
    objects = Labels.of([(0, square(0)), (0, square(1)), (0, square(2)), (1, square(3))])
    sample = Sample(Path(), objects, Labels.of([(EVERY_CLASS, square(4))]), "a", frozenset({2}))
    places, ids = [0, 4, 5, 3, 1, 6, 7], [0, 0, 2, 0, 0, 0, 0]
    found = detections(list(map(square, places)), [0.9, 0.85, 0.8, 0.7, 0.6, 0.2, 0.1], ids)
    figures = score([sample], [found], CLASSES).figures
    assert figures["best_confidence"] == 0.4
    assert [figures["classes"]["car"][key] for key in ("precision", "recall")] == [0.6667, 0.6667]
    assert figures["classes"]["bus"]["map50"] == 0
    matrix = confusion([sample], [found], 3, 0.15)
    assert matrix.tolist() == [[2, 0, 0, 1], [1, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]]
    assert score([sample], [detections([], [], [])], CLASSES).figures["map50"] == 0


def test_a_teacher_fills_only_the_gaps():
    sample = Sample(Path(), Labels.of([(1, square(0))]), Labels.of([]), "a", frozenset({0, 2}))
    names = ["car", "person", "car", "car", "bus", "dog", "person"]
    xyxy = np.array([square(place) for place in (0, 0, 1, 2, 3, 4, 5)], np.float32)
    scores = np.array([0.99, 0.98, 0.97, 0.5, 0.99, 0.99, 0.1], np.float32)
    filled = complete(sample, xyxy, scores, names, CLASSES, [0, 0, 2], 0.9)
    assert (filled.objects.class_id.tolist(), filled.unlabelled) == ([1, 2, 0], set())
    assert filled.ignored.xyxy.tolist() == [list(square(2))]


def test_a_checkpoint_a_model_and_a_service_get_the_same_score(toy_model, tmp_path):
    checkpoint = toy_model.run / "best.safetensors"
    with Server("--model", toy_model.folder, "--precision", "fp32") as server:
        models = ["--model", checkpoint, "--model", toy_model.folder, "--model", server.url]
        reports = report(
            "evaluate", toy_model.data, *models, "--precision", "fp32", "--plots", tmp_path
        )
        samples = read_dataset(toy_model.data).splits["val"]
        remote = RemoteModel(server.url, None).predict(samples, SERVED)
    # A reply rounds its boxes, which can flip a match at a high IoU, so hold the boxes themselves.
    local = predict(Detector.load(toy_model.folder, precision="fp32"), samples, SERVED)
    for sent, found in zip(remote, local, strict=True):
        assert sent.labels == found.labels
        np.testing.assert_allclose(sent.xyxy, found.xyxy, atol=0.0051)
        np.testing.assert_allclose(sent.confidence, found.confidence, atol=1e-5)
    from_checkpoint, from_model, from_service = reports["models"]
    assert from_checkpoint["map50"] == from_model["map50"] == from_service["map50"]
    assert from_checkpoint["map50_95"] == pytest.approx(from_model["map50_95"], abs=0.002)
    assert from_service["map50_95"] == score(samples, remote, toy.CLASSES).figures["map50_95"] > 0.3
    assert sorted(path.name for path in (tmp_path / "1").iterdir()) == [
        "confusion.png",
        "precision-recall.png",
    ]
    assert "none of the set's classes" in refusal(
        "evaluate", toy_model.data, "--classes", "a=*", "--model", checkpoint
    )


def test_runs_over_seeds_make_one_table(toy_model, tmp_path):
    flags = []
    for seed in (0, 1):
        (tmp_path / f"GAD-seed{seed}").symlink_to(toy_model.run)
        flags += ["--model", tmp_path / f"GAD-seed{seed}" / "best.safetensors"]
    table = call("evaluate", toy_model.data, *flags, "--protocol", "paper").stdout.splitlines()
    assert len(table) == 5
    assert "GAD-seed*" in table[-1]
    assert "± 0.0000" in table[-1]
