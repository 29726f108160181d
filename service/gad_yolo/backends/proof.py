"""Proves that a back end computes the model, on this device and in this precision."""

from dataclasses import dataclass

import numpy as np

from gad_yolo.backends.protocol import Backend
from gad_yolo.core.boxes import Floats
from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.repository import Arrays, Model

COMPARED = 30
"""How many of each answer's best candidates must have a twin in the other."""
PROBE_TOLERANCE = {"fp32": 2e-4, "fp16": 2e-2, "int8": 2e-4}
"""Largest error, as a share of the largest output."""
ANSWER_TOLERANCE = {
    "fp32": {"scores": 1e-3, "boxes": 1e-3, "classes": 0.03},
    "fp16": {"scores": 0.01, "boxes": 0.01, "classes": 0.06},
    "int8": {"scores": 0.06, "boxes": 0.05, "classes": 0.15},
}
"""Mean errors: of a score, of a box's edges as a share of its length, and the score-weighted
share of candidates that changed class."""


@dataclass(frozen=True)
class Check:
    name: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # False for NaN.


def compare_maps(name: str, expected: Floats, actual: Floats, precision: str) -> Check:
    error = np.inf
    if actual.shape == expected.shape:
        error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    return Check(name, error, PROBE_TOLERANCE[precision])


def compare_candidates(name: str, expected: Floats, actual: Floats, precision: str) -> list[Check]:
    """Rounding reorders candidates, so each is held against the nearest box of the other answer."""
    tolerances = ANSWER_TOLERANCE[precision]
    errors = [np.inf] * len(tolerances)
    if actual.shape == expected.shape and np.isfinite(actual).all():
        errors = np.maximum(_errors(expected, actual), _errors(actual, expected)).tolist()
    pairs = zip(tolerances.items(), errors, strict=True)
    return [Check(f"{name}: {part}", error, tolerance) for (part, tolerance), error in pairs]


def _errors(first: Floats, second: Floats) -> list[float]:
    best = first[:COMPARED]
    length = np.maximum((best[:, 2:4] - best[:, :2]).max(1), 1)
    apart = np.abs(best[:, None, :4] - second[:, :4]).mean(2) / length[:, None]
    score = np.abs(best[:, None, 4] - second[:, 4])
    rows, twins = np.arange(len(best)), (apart + score).argmin(1)
    changed = best[:, 4] * (best[:, 5] != second[twins, 5])
    return [score[rows, twins].mean(), apart[rows, twins].mean(), changed.mean()]


def check_known_answer(backend: Backend, answer: Arrays) -> list[Check]:
    """The frame goes last in the fullest batch, behind its own negative."""
    precision = backend.target.precision
    batch = np.stack([255 - answer["input"]] * (backend.max_batch - 1) + [answer["input"]])
    actual = backend.run(batch)[-1]
    return compare_candidates("known answer", answer[precision], actual, precision)


def prove(backend: Backend, model: Model) -> list[Check]:
    precision = backend.target.precision
    checks = [
        compare_maps(name, probe["output"], backend.run_probe(name, probe["input"]), precision)
        for name, probe in model.probes().items()
    ]
    return checks + check_known_answer(backend, model.known_answer)


def require(checks: list[Check]) -> None:
    failed = [
        f"{c.name} is off by {c.error:.3g}, past {c.tolerance:g}" for c in checks if not c.passed
    ]
    if failed:
        raise BackendFailure("; ".join(failed))
