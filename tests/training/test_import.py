import importlib.metadata
import importlib.util

import numpy as np
import pytest
import torch

from gad_yolo.core.repository import locate
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.model.head import decode_boxes
from tests.support import FRAME_PATH, call, picture, refusal
from tests.support.networks import lively

ROWS = {"bus": 5, "car": 2, "bicycle": 1, "person": 0, "truck": 7, "motorcycle": 3}


@pytest.fixture(scope="module")
def libreyolo():
    """Its networks alone. The package around them needs torchvision."""
    try:
        path = importlib.metadata.distribution("libreyolo").locate_file(
            "libreyolo/models/yolo9/nn.py"
        )
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("libreyolo is not installed: `make setup` installs it")
    spec = importlib.util.spec_from_file_location("libreyolo_networks", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def source(libreyolo, size, path):
    torch.manual_seed(0)
    network = lively(libreyolo.LibreYOLO9Model(size, nb_classes=80))
    names = {row: f"thing {row}" for row in range(80)} | {row: name for name, row in ROWS.items()}
    torch.save({"model": network.state_dict(), "names": names, "imgsz": 640}, path)
    return network


def their_output(network, x):
    """Boxes, and the logits of the six classes."""
    decoded, maps = network.head(list(network.neck(*network.backbone(x))))
    logits = torch.cat([level.flatten(2) for level in maps], 2)[:, 64:].mT[..., list(ROWS.values())]
    return decoded[:, :4].mT, logits


@pytest.mark.parametrize("size", ["t", "s", "c"])
def test_mlca_dysample_and_the_choice_of_classes_are_exact(libreyolo, tmp_path, size):
    theirs, x = source(libreyolo, size, tmp_path / "in.pt"), torch.rand(2, 3, 96, 160)
    assert (
        call(
            "import", tmp_path / "in.pt", "--modules", "AD", "--out", tmp_path / "out.safetensors"
        ).exit_code
        == 0
    )
    imported = Checkpoint.load(tmp_path / "out.safetensors")
    assert (imported.spec.classes, imported.spec.preprocessing.placement) == (
        tuple(ROWS),
        "top-left",
    )
    (ours,), (boxes, logits) = imported.network()(x), their_output(theirs, x)
    assert (logits[0] - logits[1]).abs().max() > 0.05
    torch.testing.assert_close(ours.logits, logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        decode_boxes(ours.sides, ours.anchors) / 160, boxes / 160, atol=1e-4, rtol=0
    )


def test_fitting_brings_ghost_msconv_near_the_convolution_it_replaces(libreyolo, tmp_path):
    theirs, errors = source(libreyolo, "t", tmp_path / "in.pt"), []
    x = torch.from_numpy(np.array(picture((320, 192)))).permute(2, 0, 1)[None] / 255
    wanted = theirs.backbone(x)[0]
    for steps in (0, 40):
        out = tmp_path / f"{steps}.safetensors"
        call("import", tmp_path / "in.pt", "--frames", FRAME_PATH, "--steps", steps, "--out", out)
        errors.append((Checkpoint.load(out).network().backbone(x)[0] - wanted).std() / wanted.std())
    assert errors[1] < errors[0] < 0.6


class Payload:
    def __reduce__(self):
        return print, ("pickled code ran",)


def test_other_files_are_refused_and_pickled_code_never_runs(tmp_path):
    flags = "--modules", "AD", "--out", tmp_path / "out.safetensors"
    torch.save({"model": Payload()}, tmp_path / "code.pt")
    result = call("import", tmp_path / "code.pt", *flags)
    assert "never loaded" in result.stderr
    assert "pickled code ran" not in result.stdout
    torch.save({"weight": torch.zeros(1)}, tmp_path / "other.pt")
    assert "not a LibreYOLO" in refusal("import", tmp_path / "other.pt", *flags)
    assert "already" in refusal("import", locate("traffic-t") / "weights.safetensors", *flags)
    assert "--frames" in refusal("import", tmp_path / "other.pt", *flags[2:])
