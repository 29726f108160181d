import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from gad_yolo.core.boxes import iou
from gad_yolo.core.repository import locate
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.training.learner import Learner
from gad_yolo_training.training.recipe import load_recipe
from gad_yolo_training.training.trainer import fitness_of
from tests.support import PROGRAM, ROOT, encode, free_port, refusal, report, toy, wait_until
from tests.support.server import Server

SILU = ROOT / "model_repo" / "traffic-t-silu.safetensors"
TINY = ["--image-size", 64, "--batch", 4, "--set", "min_steps=0", "--device", "cpu"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write_coco(tmp_path_factory.mktemp("data"), (("train", 8), ("val", 2)))


def history(folder):
    with (folder / "history.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_whole_chain_finds_the_objects(toy_model):
    """The fixture has trained and exported. These pictures are new to the model."""
    with Server("--model-repo", toy_model.repository, "--model", "toy") as server:
        for seed in range(1000, 1005):
            image, objects = toy.draw(seed)
            found = {
                d["label"]: d["box"]
                for d in reversed(server.boxes(encode(image.resize((512, 384)))))
            }
            for kind, box in objects:
                assert iou(np.array([found[toy.CLASSES[kind]]]) / 4, np.array([box])) > 0.5
    assert (toy_model.run / "history.png").stat().st_size > 5000


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path):
    flags = ["train", data, *TINY, "--epochs", 4, "--validate-every", 4]
    report(*flags, "--out", tmp_path / "whole")
    with subprocess.Popen([*PROGRAM, *map(str, flags), "--out", tmp_path / "cut"]) as process:
        wait_until((tmp_path / "cut" / "last.safetensors").exists, 120)
        process.kill()
    assert Checkpoint.load(tmp_path / "cut" / "last.safetensors").notes["progress"]["step"] < 8
    report(*flags, "--out", tmp_path / "cut")
    whole, resumed = (
        Checkpoint.load(tmp_path / name / "last.safetensors") for name in ("whole", "cut")
    )
    torch.testing.assert_close(resumed.tensors, whole.tensors, atol=0, rtol=0)
    assert [row["epoch"] for row in history(tmp_path / "cut")] == ["1", "2", "3", "4"]
    assert "differs in seed" in refusal(*flags, "--out", tmp_path / "cut", "--seed", 1)


def test_two_processes_under_torchrun(data, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port(), "-m", "gad_yolo"]
    flags = ["train", data, *TINY, "--epochs", 2, "--recipe", "paper", "--out", tmp_path]
    done = subprocess.run(
        list(map(str, launch + flags)), capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    notes = Checkpoint.load(tmp_path / "last.safetensors").notes
    assert (notes["run"]["processes"], notes["progress"]["step"]) == (2, 2)
    assert done.stdout.count("best.safetensors") == 1


def test_a_loss_that_is_not_finite_stops_the_run(data, tmp_path):
    message = refusal("train", data, *TINY, "--rate", 1e30, "--no-amp", "--out", tmp_path)
    assert "stopped being finite at step" in message


def test_a_run_stops_early_without_gain(data, tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *_: [1.0, 1.0, 1.0])
    report("train", data, *TINY, "--patience", 2, "--epochs", 9, "--out", tmp_path)
    assert len(history(tmp_path)) == 3


def test_fine_tuning_keeps_the_rows_of_classes_that_match(data, tmp_path):
    flags = [
        "--from",
        "traffic-t",
        "--classes",
        "walker=person,car",
        "--rate",
        1e-12,
        "--epochs",
        1,
    ]
    report("train", data, *TINY, *flags, "--out", tmp_path)
    start = Checkpoint.load(locate("traffic-t") / "weights.safetensors")
    tuned, key = Checkpoint.load(tmp_path / "best.safetensors"), "network.head.classes.0.2.weight"
    assert tuned.spec.classes == ("walker", "car")
    torch.testing.assert_close(
        tuned.tensors[key][1], start.tensors[key][start.spec.classes.index("car")]
    )
    assert not (start.tensors[key] - tuned.tensors[key][0]).abs().amax(1).lt(1e-3).any()
    assert "has t" in refusal("train", data, "--from", "traffic-t", "--size", "s")


def test_distillation_keeps_a_swapped_network_closer_to_its_start(data, tmp_path):
    flags = ["train", data, *TINY, "--recipe", "distil", "--image-size", 192, "--epochs", 1]
    assert "needs --from" in refusal(*flags, "--out", tmp_path)
    flags += ["--from", SILU, "--activation", "relu", "--set", "min_steps=16"]
    flags += ["--set", "crop=0.67", "--rate", 0.005]
    assert "--classes bus,car,bicycle," in refusal(*flags, "--out", tmp_path)
    start = Checkpoint.load(SILU)
    labels = json.loads((data / "train.json").read_text())
    labels["categories"] = [{"id": i, "name": name} for i, name in enumerate(start.spec.classes)]
    for image in labels["images"]:
        image["file_name"] = str(data / "train" / image["file_name"])
    flags[1] = tmp_path / "labels.json"
    flags[1].write_text(json.dumps(labels))
    images = torch.from_numpy(np.stack([toy.draw(seed)[0] for seed in range(8)]))

    def deepest_map(network):
        """Before its activation. A teacher is in evaluation mode, and a student in training."""
        maps = []
        network.bottom_up.stage5.join.bn.register_forward_hook(lambda *call: maps.append(call[2]))
        network(images.permute(0, 3, 1, 2) / 255)
        return maps[0]

    distances, wanted = [], deepest_map(start.network())
    for weight in (0, 2):
        report(*flags, "--set", f"distillation={weight}", "--out", tmp_path / str(weight))
        swapped = Checkpoint.load(tmp_path / str(weight) / "last.safetensors")
        assert swapped.spec.architecture.activation == "relu"
        distances.append(F.mse_loss(deepest_map(swapped.network().train()), wanted).item())
    assert distances[1] < 0.9 * distances[0], distances


def test_luck_on_three_boxes_does_not_choose_the_checkpoint():
    def fitness(common, rare):
        scores = ((1000, common), (3, rare))
        return fitness_of([{"boxes": n, "map50": ap, "map50_95": ap} for n, ap in scores])

    assert fitness(0.85, 0.05) > fitness(0.8, 0.4) > fitness(0.8, 0.05)


def test_the_papers_recipe():
    rates = [load_recipe("paper", modules, {}).rate for modules in ("none", "G", "AD", "GAD")]
    assert rates == [0.03, 0.03, 0.027, 0.025]
    recipe = load_recipe("paper", "GAD", {"rate": 0.03, "mixup": 0.5})
    assert (recipe.rate, recipe.augmentation.mixup) == (0.03, 0.5)
    assert round(recipe.epochs * recipe.closing_share) == 15
    factors = [recipe.rate_factor(step, 22_000) for step in (0, 149, 11_000, 22_000)]
    assert factors == pytest.approx([1 / 300, 0.4966, 0.505, 0.01], rel=1e-3)
