"""Latency, rate and memory of one back end."""

import io
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.backends.selection import open_model
from gad_yolo.core.boxes import Pixels
from gad_yolo.core.letterbox import resize
from gad_yolo.core.options import Options
from gad_yolo.inference.detector import Detector
from gad_yolo.inference.fair_queue import UNBOUNDED
from gad_yolo.inference.job import Job
from gad_yolo.inference.scheduler import Scheduler


@dataclass(frozen=True)
class Benchmark:
    model: str
    repository: Path | None
    shape: tuple[int, int] | None
    """The network's input. The default is the model's first, for 16:9."""
    image: Path | None
    """The frame to decode. The default is the known frame, as a JPEG three times as large."""
    batches: Sequence[int]
    warmups: int
    passes: int

    def run(self, target: Target, tuning: Tuning) -> list[dict[str, Any]]:
        """A row for each batch size and scope. Memory is right only in a process of its own."""
        gpu_before = _gpu_mib(target)
        model = open_model(self.model, self.repository)
        if target.device != "cpu":  # An engine covers no batch past its largest.
            tuning = replace(tuning, max_batch=max(tuning.batch_on(target), *self.batches))
        detector = Detector.of(model, target, tuning)
        backend, shape = detector.backend, self.shape or model.spec.preprocessing.shapes[0]
        pixels = resize(model.known_answer["input"], *shape)
        frame = (
            self.image.read_bytes()
            if self.image
            else _jpeg(resize(pixels, *(3 * s for s in shape)))
        )
        rows = []
        with Scheduler(tuning.threads, backend.lanes, backend.max_batch, UNBOUNDED) as scheduler:

            def whole_path(batch: int) -> None:
                scheduler.submit(jobs := [Job(detector, frame, Options()) for _ in range(batch)])
                for job in jobs:
                    job.future.result()

            for batch in self.batches:
                images = np.stack([pixels] * batch)
                scopes: dict[str, Callable[[], object]] = {
                    "network": partial(backend.run, images, alone=True),
                    "with decoding and NMS": partial(whole_path, batch),
                }
                for scope, call in scopes.items():
                    row = {"batch": batch, "scope": scope, **self._time(call, batch)}
                    row["host_mib"] = psutil.Process().memory_info().rss >> 20
                    row["gpu_mib"] = (
                        None if gpu_before is None else (_gpu_mib(target) or 0) - gpu_before
                    )
                    rows.append(row)
        return rows

    def _time(self, call: Callable[[], object], batch: int) -> dict[str, float]:
        """A call returns only once its answer is on the host, so each pass is synchronised."""
        times = []
        for _ in range(self.warmups + self.passes):
            started = time.perf_counter()
            call()
            times.append(1000 * (time.perf_counter() - started))
        kept = np.array(times[self.warmups :])
        figures = {f"p{q}_ms": np.percentile(kept, q) for q in (50, 95, 99)}
        figures = {"mean_ms": kept.mean(), **figures, "fps": 1000 * batch / kept.mean()}
        return {name: round(float(value), 2) for name, value in figures.items()}


def _jpeg(pixels: Pixels) -> bytes:
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "JPEG", quality=90)
    return data.getvalue()


def _gpu_mib(target: Target) -> int | None:
    """All the memory in use on the GPU, other programs' included."""
    if target.device == "cpu" or not shutil.which("nvidia-smi"):
        return None
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits", f"--id={target.gpu_index}"]
    used = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True).stdout.strip()
    return int(used) if used.isdigit() else None
