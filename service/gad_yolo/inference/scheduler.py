"""The path of every frame: fair queue, decoding threads, batches on the device, and NMS.

Workers decode and post-process. Runners, one for each of the back end's lanes, only feed the
device. A runner never waits for a batch to fill: it takes what became ready while it was busy.
"""

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from functools import partial
from typing import NamedTuple, Self

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import BackendFailure, DeadlinePassed, GadYoloError, NotReady, Overloaded
from gad_yolo.inference.fair_queue import FairQueue, QueueLimits
from gad_yolo.inference.job import Job

log = logging.getLogger(__name__)
MAX_OPEN_TILED = 2
"""Tiled frames stay decoded while their tiles take turns, so only this many are open at once."""
CAUTION = 1.25
"""A frame is admitted only if it would be in time even were it to take this much longer."""


class Observer:
    """Told what the scheduler does, from any thread."""

    def batch(self, size: int) -> None: ...
    def done(self, job: Job) -> None: ...
    def dropped(self, code: str, frames: int = 1) -> None:
        """For frames that never became admitted jobs."""


class _Input(NamedTuple):
    job: Job
    view: int
    pixels: Pixels


class Scheduler:
    def __init__(
        self,
        workers: int,
        lanes: int,
        max_batch: int,
        limits: QueueLimits | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.observer = observer or Observer()
        self._queue = FairQueue(limits or QueueLimits())
        self._ready: deque[_Input] = deque()
        self._answered: deque[Job] = deque()
        self.lookahead = max(workers, lanes * max_batch) + lanes * max_batch
        """The most inputs that are decoded, or being decoded, ahead of the device."""
        self._ahead = 0
        self._active: dict[Future[Detections], Job] = {}
        self._open_tiled: set[Job] = set()
        self._running: dict[int, float] = {}
        self._pace = self._last_batch = 0.0
        self._closed = False
        self._lock = threading.RLock()
        self._work, self._inputs = threading.Condition(self._lock), threading.Condition(self._lock)
        loops = [self._worker] * workers + [self._runner] * lanes
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def depth(self) -> int:
        return len(self._queue)

    def longest_batch(self) -> float:
        """Seconds for which the oldest unfinished batch has been on the device."""
        with self._lock:
            return time.monotonic() - min(self._running.values(), default=time.monotonic())

    def submit(self, jobs: Sequence[Job]) -> None:
        """Admit all of one sender's jobs, or raise at once and admit none."""
        try:
            with self._lock:
                if self._closed:
                    raise NotReady("the service is stopping")
                if self._queue and self._pace:
                    self._require_time(jobs[0], self._queue.turns_until(jobs[0].sender, len(jobs)))
                evicted = self._queue.add(jobs)
                for job in jobs:
                    self._active[job.future] = job
                    job.future.add_done_callback(self._forget)
                self._work.notify(len(jobs))
        except GadYoloError as error:
            self.observer.dropped(error.code, len(jobs))
            raise
        for job in evicted:
            job.fail(Overloaded("the queue is full, and this sender holds the most of it"))

    def close(self) -> None:
        """Finish all that was admitted, then stop."""
        with self._lock:
            self._closed = True
            self._wake_all()
        for thread in self._threads:
            thread.join()

    def _require_time(self, job: Job, turns: int) -> None:
        needed = (turns + self._ahead + len(self._running)) * self._pace * CAUTION
        if time.monotonic() + needed > job.deadline:
            raise DeadlinePassed(
                f"the answer would take about {needed * 1000:.0f} ms, past timeout_ms"
            )

    def _forget(self, future: Future[Detections]) -> None:
        with self._lock:
            job = self._active.pop(future)
            self._queue.discard(job)
            self._release_tiled(job)
            if self._closed:
                self._wake_all()
        # Its caller may hold the job for as long as the slowest image of the request takes.
        job.source, job.views, job.outputs = b"", None, {}
        self.observer.done(job)

    def _release_tiled(self, job: Job) -> None:
        if job in self._open_tiled:
            self._open_tiled.remove(job)
            self._work.notify()

    def _wake_all(self) -> None:
        self._work.notify_all()
        self._inputs.notify_all()

    def _may_start(self, job: Job) -> bool:
        return not job.tiled or job in self._open_tiled or len(self._open_tiled) < MAX_OPEN_TILED

    def _worker(self) -> None:
        while task := self._next_task():
            task()
            del task

    def _next_task(self) -> Callable[[], None] | None:
        with self._lock:
            while self._active or not self._closed:
                if self._answered:
                    return partial(self._postprocess, self._answered.popleft())
                if self._ahead < self.lookahead and (job := self._queue.pop(self._may_start)):
                    self._ahead += 1
                    if job.tiled:
                        self._open_tiled.add(job)
                    return partial(self._prepare, job)
                self._work.wait()
        return None

    def _prepare(self, job: Job) -> None:
        started, prepared, more = time.monotonic(), None, False
        try:
            if started + (self._ahead * self._pace if self._queue else 0) > job.deadline:
                raise DeadlinePassed("the frame could not be answered within timeout_ms")
            views = job.views or job.detector.open(job.source, job.options)
            prepared, more = _Input(job, *views.take()), views.remaining > 0
        except Exception as error:
            job.fail(error)
        job.seconds["decode"] += time.monotonic() - started
        with self._lock:
            if prepared is None or job.future.done():
                self._ahead -= 1
                return
            job.source, job.size, job.views = b"", 0, views
            self._ready.append(prepared)
            self._inputs.notify()
            if more:
                self._queue.resume(job)
                self._work.notify()
            else:
                self._release_tiled(job)

    def _runner(self) -> None:
        while taken := self._next_batch():
            self._infer(*taken)
            del taken

    def _next_batch(self) -> tuple[list[_Input], bool] | None:
        """The oldest input and those that may share its batch, and whether nothing else waits."""
        with self._lock:
            while self._active or not self._closed:
                waiting = [item for item in self._ready if not item.job.future.done()]
                batch: list[_Input] = []
                rest: list[_Input] = []
                for item in waiting:
                    first = waiting[0]
                    fits = (
                        item.job.detector is first.job.detector
                        and item.pixels.shape == first.pixels.shape
                        and len(batch) < first.job.detector.backend.max_batch
                    )
                    (batch if fits else rest).append(item)
                freed = len(self._ready) - len(rest)
                self._ready, self._ahead = deque(rest), self._ahead - freed
                if self._queue:
                    self._work.notify(freed)
                if batch:
                    alone = len(self._active) == 1 and not batch[0].job.tiled
                    self._running[threading.get_ident()] = time.monotonic()
                    return batch, alone
                self._inputs.wait()
        return None

    def _infer(self, batch: list[_Input], alone: bool) -> None:
        detector, outputs = batch[0].job.detector, []
        try:
            answers = detector.infer([item.pixels for item in batch], alone)
            outputs = list(zip(batch, answers, strict=True))
        except Exception as error:
            log.exception("a batch of %d failed", len(batch))
            for item in batch:
                item.job.fail(BackendFailure(f"{detector.backend.target} failed: {error}"))
        self.observer.batch(len(batch))
        with self._lock:
            now, started = time.monotonic(), self._running.pop(threading.get_ident())
            self._measure_pace(now, len(batch))
            for job in {item.job for item in batch}:
                job.seconds["inference"] += now - started
            for (job, view, _), candidates in outputs:
                if not job.future.done() and (views := job.views):
                    job.outputs[view] = candidates
                    if len(job.outputs) == len(views.letterboxes):
                        self._answered.append(job)
                        self._work.notify()

    def _measure_pace(self, now: float, inputs: int) -> None:
        """Seconds between inputs while there is a backlog, whichever stage is the slowest."""
        if self._last_batch:
            sample = (now - self._last_batch) / inputs
            self._pace += (sample - self._pace) * (min(1, 0.04 * inputs) if self._pace else 1)
        self._last_batch = now if self._queue else 0.0

    def _postprocess(self, job: Job) -> None:
        started, views, outputs = time.monotonic(), job.views, job.outputs
        if views is None:
            return
        try:
            ordered = [outputs[view] for view in sorted(outputs)]
            found = job.detector.finish(views, ordered, job.options, job.zones)
        except Exception as error:
            job.fail(error)
            return
        now = time.monotonic()
        job.seconds["postprocess"] = now - started
        job.seconds["queue"] = max(0.0, now - job.created - sum(job.seconds.values()))
        with contextlib.suppress(InvalidStateError):  # It was cancelled meanwhile.
            job.future.set_result(found)
