"""What format 1 stored must open, whole, in every later release. Never remake the archive.

It holds an exported model and the run that it came from. The weights are a repeating pattern.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from gad_yolo import Detector
from gad_yolo.backends.proof import check_known_answer, require
from gad_yolo.core.repository import StoredModel
from gad_yolo_training.checkpoint import Checkpoint, under
from tests.support import report, toy


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_the_model_gives_its_stored_answers_on_every_back_end(stored):
    checked = report("verify", "--model", stored / "model_repo" / "stored", "--device", "cpu")
    assert {(b["backend"], b["precision"]) for b in checked["backends"] if b["passed"]} == {
        *((name, p) for name in ("openvino", "onnxruntime") for p in ("int8", "fp32")),
        ("torch", "fp32"),
    }


def test_the_checkpoint_opens_whole_and_is_the_same_model(stored):
    path = stored / "run" / "last.safetensors"
    weights = under("network", safetensors.torch.load_file(path))
    torch.testing.assert_close(Checkpoint.load(path).network().state_dict(), weights)
    detector = Detector.load(path, device="cpu")
    model = StoredModel.open(stored / "model_repo" / "stored" / "1")
    assert detector.spec.classes == model.spec.classes == ("car", "person")
    assert np.ptp(model.known_answer["fp32"][:, 4]) > 1e-3
    require(check_known_answer(detector.backend, model.known_answer))


def test_the_run_resumes(stored, tmp_path):
    data = toy.write_coco(tmp_path, (("train", 8), ("val", 2)))
    flags = "--image-size", 64, "--batch", 4, "--set", "min_steps=0", "--device", "cpu"
    report("train", data, *flags, "--epochs", 2, "--out", stored / "run")
    progress = Checkpoint.load(stored / "run" / "last.safetensors").notes["progress"]
    assert [row["epoch"] for row in progress["history"]] == [1, 2]
    assert progress["history"][0]["box_loss"] == pytest.approx(5.354, abs=1e-3)
