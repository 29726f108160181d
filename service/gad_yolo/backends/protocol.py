"""What every runtime offers to the detector."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import platformdirs

from gad_yolo.core.boxes import Floats, Pixels
from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.spec import Shape


@dataclass(frozen=True)
class Target:
    """A runtime, a device and a precision."""

    backend: str
    device: str
    precision: str

    @property
    def gpu_index(self) -> int:
        return int(self.device.removeprefix("cuda:"))

    def __str__(self) -> str:
        return f"{self.backend} {self.precision} on {self.device}"


@dataclass(frozen=True)
class Tuning:
    """Settings that change a back end's speed, and never its answers."""

    cache: Path = field(default_factory=lambda: platformdirs.user_cache_path("gad-yolo"))
    threads: int = field(default_factory=available_cpus)
    max_batch: int | None = None
    """None leaves it to the back end."""
    cuda_graphs: bool = True
    """Without them torch runs eagerly, which is the baseline of `gad-yolo bench`."""

    def batch_on(self, target: Target) -> int:
        """A CPU is as fast on single frames, and a GPU gains up to about 16."""
        return self.max_batch or (1 if target.device == "cpu" else 16)


class Backend(Protocol):
    target: Target
    max_batch: int
    """The batch size at which this back end stops gaining."""
    lanes: int
    """How many calls to `run` it can work on at once. Further callers wait."""

    def run(self, images: Pixels, alone: bool = False) -> Floats:
        """RGB inputs of one shape, (batch, y, x, 3), to their best candidates, (batch, k, 6).

        A candidate is x1, y1, x2, y2 in input pixels, a score and a class id, by falling score.
        `alone` says that nothing else is waiting, so the call may take the whole device.
        """

    def run_probe(self, name: str, maps: Floats) -> Floats:
        """Run a stored probe graph the way that the model itself is run."""

    def warm(self, shapes: Sequence[Shape]) -> None:
        """Run every shape at every batch size, so that no request pays for a first time."""

        def run_sizes(shape: Shape) -> None:
            images = np.zeros((self.max_batch, shape[1], shape[0], 3), np.uint8)
            # Lanes are taken in rotation, so each size runs on every one.
            for size in np.arange(self.max_batch, 0, -1).repeat(self.lanes):
                self.run(images[:size])

        with ThreadPoolExecutor(self.lanes) as pool:
            list(pool.map(run_sizes, shapes))
