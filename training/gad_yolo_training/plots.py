"""Pictures of a run's curves and of a model's errors."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gad_yolo.core.boxes import Ints
from gad_yolo.core.files import atomic_write


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _literal(text: str) -> str:
    """Matplotlib would read a pair of dollar signs as a formula."""
    return text.replace("$", r"\$")


def plot_history(
    history: Sequence[dict[str, float]], panels: Mapping[str, Sequence[str]], path: Path
) -> None:
    figure = Figure((4 * len(panels), 3.4), layout="constrained")
    for axes, (title, columns) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for column in columns:
            rows = [row for row in history if column in row]
            axes.plot(
                [row["epoch"] for row in rows], [row[column] for row in rows], ".-", label=column
            )
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
        axes.legend()
    _save(figure, path)


def plot_precision_recall(curves: dict[str, list[float]], path: Path) -> None:
    figure = Figure((7.5, 5), layout="constrained")
    axes = figure.subplots()
    for name, precision in curves.items():
        label = f"{_literal(name)}, AP {np.mean(precision):.3f}"
        axes.plot(np.linspace(0, 1, len(precision)), precision, label=label)
    axes.set(title="At IoU 0.5", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", ncols=1 + len(curves) // 25)
    _save(figure, path)


def plot_confusion(matrix: Ints, classes: Sequence[str], threshold: float, path: Path) -> None:
    """Cells give counts, and are shaded by their share of the row."""
    names = [*map(_literal, classes), "background"]
    side = min(3 + 0.45 * len(names), 24)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(matrix).tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title=f"At confidence {threshold:g}", xlabel="detected", ylabel="labelled")
    _save(figure, path)
