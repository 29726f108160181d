"""Weights on disk: one safetensors file that also says what network they belong to.

Tensors under `network.` are the weights to serve. A run's `last.safetensors` adds what it needs to
resume, under other prefixes.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from gad_yolo.core.errors import BadModel
from gad_yolo.core.files import atomic_write
from gad_yolo.core.spec import ModelSpec
from gad_yolo.core.validation import parse
from gad_yolo_training.model.network import Network

FORMAT_VERSION = 1
HEADER = "gad_yolo"


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name[len(start) :]: t for name, t in tensors.items() if name.startswith(start)}


@dataclass(frozen=True)
class Checkpoint:
    spec: ModelSpec
    tensors: dict[str, Tensor]
    notes: dict[str, Any] = field(default_factory=dict)
    """Where the weights came from: the data, the recipe and the run's progress."""

    @classmethod
    def of(cls, spec: ModelSpec, network: Network, notes: dict[str, Any]) -> "Checkpoint":
        served = {k: v for k, v in network.state_dict().items() if not k.startswith("pgi.")}
        return cls(spec, prefixed("network", served), notes)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})[HEADER])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise BadModel(f"{path} is not a gad-yolo checkpoint: {error}") from None
        if header["format_version"] > FORMAT_VERSION:
            raise BadModel(f"{path} has format {header['format_version']}: upgrade gad-yolo")
        return cls(parse(ModelSpec, header["spec"], str(path), BadModel), tensors, header["notes"])

    def save(self, path: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "spec": self.spec.model_dump(mode="json"),
            "notes": self.notes,
        }
        tensors = {name: t.detach().cpu().contiguous() for name, t in self.tensors.items()}
        with atomic_write(path) as file:
            file.write(safetensors.torch.save(tensors, {HEADER: json.dumps(header)}))

    def network(self) -> Network:
        network = Network(self.spec.architecture, len(self.spec.classes))
        network.load_state_dict(under("network", self.tensors))
        return network.eval()
