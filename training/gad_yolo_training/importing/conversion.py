"""Adds GAD-YOLO's modules to a trained YOLOv9, each from a start that keeps its function."""

from collections.abc import Sequence

import torch

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.errors import BadOption
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.data.assembly import vehicle_groups
from gad_yolo_training.importing.ghost_fit import fit_ghost
from gad_yolo_training.model.dysample import DySample
from gad_yolo_training.model.network import Network
from gad_yolo_training.model.transfer import load_for_classes


def convert(
    source: Checkpoint,
    modules: str,
    classes: Sequence[str],
    frames: Sequence[Pixels],
    steps: int,
    device: torch.device,
) -> Checkpoint:
    """MLCA, DySample and the choice of classes are exact. Ghost-MSConv is fitted on `frames`."""
    if source.spec.architecture.modules != "none":
        raise BadOption(f"the source has the modules {source.spec.architecture.modules} already")
    if unknown := [name for name in classes if name not in source.spec.classes]:
        raise BadOption(f"--classes: the source has no {', '.join(unknown)}")
    plain = source.network()
    changes = {"modules": modules, "class_width": plain.head.class_width}
    architecture = source.spec.architecture.model_copy(update=changes)
    torch.manual_seed(0)
    network = Network(architecture, len(classes)).eval()
    weights = {key: t for key, t in plain.state_dict().items() if key in network.state_dict()}
    load_for_classes(network, weights, source.spec.classes, classes)
    for module in network.modules():
        if isinstance(module, DySample):
            module.start_as_nearest()
    if "A" in modules:
        with torch.no_grad():  # Zero kernels make the gate a half everywhere.
            for kernel in network.attention.parameters():
                kernel.zero_()
            network.top_down.pyramid.reduce.conv.weight.mul_(2)
    if "G" in modules:
        fit_ghost(network.backbone.to(device), plain.backbone.to(device), frames, steps)
    changes = {
        "architecture": architecture,
        "classes": tuple(classes),
        "groups": vehicle_groups(classes),
    }
    return Checkpoint.of(source.spec.model_copy(update=changes), network, {})
