"""Many frames through one detector, with the device as busy as the service keeps it."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.detections import Detections
from gad_yolo.core.options import Options
from gad_yolo.inference.fair_queue import UNBOUNDED
from gad_yolo.inference.job import Job
from gad_yolo.inference.scheduler import Scheduler
from gad_yolo.inference.views import Source

if TYPE_CHECKING:
    from gad_yolo.inference.detector import Detector

T = TypeVar("T")


def detect_all(
    detector: "Detector",
    frames: Iterable[tuple[T, Source]],
    options: Options,
    threads: int | None = None,
) -> Iterator[tuple[T, Future[Detections]]]:
    """Each frame's tag and future, in order. Only a few batches are read ahead."""
    detector.check(options)
    backend = detector.backend
    window: deque[tuple[T, Future[Detections]]] = deque()
    workers = threads or available_cpus()
    with Scheduler(workers, backend.lanes, backend.max_batch, UNBOUNDED) as scheduler:
        for tag, source in frames:
            scheduler.submit([job := Job(detector, source, options)])
            window.append((tag, job.future))
            if len(window) > 2 * scheduler.lookahead:
                window[0][1].exception()
                yield window.popleft()
    yield from window
