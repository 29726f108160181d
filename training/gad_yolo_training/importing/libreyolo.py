"""Reads LibreYOLO's YOLOv9 checkpoints into this project's plain YOLOv9."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gad_yolo.core.errors import BadModel
from gad_yolo.core.spec import Architecture, ModelSpec, Preprocessing
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.model.network import Network

SIZE_BY_STEM = {(16, 64): "t", (32, 128): "s", (64, 256): "c"}
"""By the channels of the first convolution and of the neck at stride 8."""
COCO_ROWS = {0: "person", 1: "bicycle", 2: "car", 3: "motorcycle", 5: "bus", 7: "truck"}

# Their names for our modules, and then for the parts inside each kind of block.
MODULES = {
    "backbone.stem.0": "backbone.conv0",
    "backbone.stem.1": "backbone.conv1",
    "backbone.stem.2": "backbone.elan1",
    **{f"backbone.downs.{level}": f"backbone.down{level + 2}" for level in range(3)},
    **{f"backbone.stages.{level}": f"backbone.elan{level + 2}" for level in range(3)},
    "top_down.pyramid": "backbone.spp",
    "top_down.stage4": "neck.elan_up1",
    "top_down.stage3": "neck.elan_up2",
    "bottom_up.down3": "neck.down1",
    "bottom_up.stage4": "neck.elan_down1",
    "bottom_up.down4": "neck.down2",
    "bottom_up.stage5": "neck.elan_down2",
    "head.boxes": "head.cv2",
    "head.classes": "head.cv3",
}
PARTS = {
    "ELAN": {"kept": "cv1", "fed": "cv1", "first": "cv2", "second": "cv3", "join": "cv4"},
    "RepNCSP": {"deep": "cv1", "short": "cv2", "join": "cv3", "bottlenecks": "m"},
    "Bottleneck": {"first": "cv1", "second": "cv2"},
    "RepConv": {"conv": "conv1.conv", "bn": "conv1.bn", "point": "conv2"},
    "AConv": {"strided": "cv"},
    "ADown": {"strided": "cv1", "pooled": "cv2"},
    "SPPELAN": {"reduce": "cv1", "join": "cv5"},
}


def their_name(network: Network, key: str) -> str:
    module = next(name for name in MODULES if key.startswith(f"{name}."))
    path, parts = module, [MODULES[module]]
    for part in key.removeprefix(f"{module}.").split("."):
        parts.append(PARTS.get(type(network.get_submodule(path)).__name__, {}).get(part, part))
        path += f".{part}"
    return ".".join(parts)


def read_libreyolo(path: Path) -> Checkpoint:
    try:
        stored = torch.load(path, "cpu", weights_only=True)
    except OSError:
        raise
    except Exception:
        raise BadModel(
            f"{path} is not a checkpoint of plain tensors, such as LibreYOLO9t.pt. "
            "Files that hold pickled code are never loaded"
        ) from None
    try:
        theirs = {
            re.sub(r"^(module\.)?(detect\.)?", lambda m: "head." if m[2] else "", key): tensor
            for key, tensor in stored.get("model", stored).items()
        }
        spec = _spec(stored, theirs)
        network = Network(spec.architecture, len(spec.classes))
        network.load_state_dict(
            {key: _tensor(network, key, theirs) for key in network.state_dict()}
        )
    except (AttributeError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise BadModel(f"{path} is not a LibreYOLO YOLOv9 of size t, s or c: {cause}") from None
    return Checkpoint.of(spec, network, {})


def _spec(stored: dict[str, Any], theirs: dict[str, Tensor]) -> ModelSpec:
    widths = len(theirs["backbone.conv0.conv.weight"]), len(theirs["neck.elan_up2.cv4.conv.weight"])
    count, class_width = theirs["head.cv3.0.2.weight"].shape[:2]
    names = stored.get("names") or (COCO_ROWS if count == 80 else {})
    rows = {int(k): v for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
    if count != 80 and len(rows) < count:
        raise KeyError("names")
    architecture = {"size": SIZE_BY_STEM[widths], "modules": "none", "class_width": class_width}
    return ModelSpec(
        classes=tuple(str(rows.get(row, f"coco-{row}")) for row in range(count)),
        architecture=Architecture.model_validate(architecture),
        preprocessing=Preprocessing.for_size(
            stored.get("imgsz", 640),
            "center" if stored.get("letterbox_pad") == "center" else "top-left",
        ),
    )


def _tensor(network: Network, key: str, theirs: dict[str, Tensor]) -> Tensor:
    """Our `kept` and `fed` are the two halves of one convolution of theirs."""
    tensor = theirs[their_name(network, key)]
    if tensor.ndim and (half := re.search(r"\.(kept|fed)\.", key)):
        return tensor.chunk(2)[half[1] == "fed"]
    return tensor
