"""What a training run leaves on disk, and how far it has come."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path

from gad_yolo.core.files import atomic_write
from gad_yolo.core.repository import BEST_CHECKPOINT
from gad_yolo_training.plots import plot_history
from gad_yolo_training.training.loss import TERMS

VALIDATION_COLUMNS = ("precision", "recall", "map50", "map50_95")
LOSS_COLUMNS = tuple(f"{term}_loss" for term in TERMS)
COLUMNS = ("epoch", "seconds", "rate", *LOSS_COLUMNS, *VALIDATION_COLUMNS)


@dataclass
class Progress:
    step: int = 0
    """Steps done."""
    seconds: float = 0.0
    losses: list[list[float]] = field(default_factory=list)
    """The terms of each step of the unfinished epoch."""
    best_fitness: float = -1.0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def last(self) -> Path:
        return self.path / "last.safetensors"

    @property
    def best(self) -> Path:
        return self.path / BEST_CHECKPOINT

    @property
    def data(self) -> Path:
        """Names the run's sets. It is kept out of the weights, which get shared."""
        return self.path / "data.json"

    def write_history(self, history: list[dict[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS)
        writer.writeheader()
        writer.writerows(history)
        with atomic_write(self.path / "history.csv") as file:
            file.write(text.getvalue().encode())

    def plot(self, history: list[dict[str, float]]) -> None:
        panels = {"loss": LOSS_COLUMNS, "validation": VALIDATION_COLUMNS, "rate": ("rate",)}
        plot_history(history, panels, self.path / "history.png")
