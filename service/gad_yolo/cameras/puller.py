"""Drains one camera's source in its own thread, and submits its newest frames."""

import random
import threading
import time
from concurrent.futures import Future

from gad_yolo.cameras.address import Address
from gad_yolo.cameras.camera import Camera
from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.sources import read_source
from gad_yolo.cameras.streams import SourceError, Wanted
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.images import Frame, LeastScale
from gad_yolo.core.options import Options
from gad_yolo.inference.job import Job, outcome_of
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Scheduler

BACKOFF_SECONDS = 0.5, 10.0


class _Slot:
    """A place in the queue. Its frame is replaced by each newer one, until a worker takes it."""

    def __init__(self, capture: Capture) -> None:
        self.capture, self._open, self._lock = capture, True, threading.Lock()

    def replace(self, capture: Capture) -> bool:
        with self._lock:
            if self._open:
                self.capture = capture
            return self._open

    def close(self) -> Capture:
        with self._lock:
            self._open = False
        return self.capture

    def decode(self, least_scale: LeastScale, max_pixels: int) -> Frame:
        return self.close().decode(least_scale, max_pixels)


class Puller:
    def __init__(
        self, camera: Camera, address: Address, registry: Registry, scheduler: Scheduler
    ) -> None:
        self._camera, self._address = camera, address
        self._registry, self._scheduler = registry, scheduler
        self._options = camera.config.under(Options())
        self._slot: _Slot | None = None
        self._due = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=camera.config.id, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Returns at once. A read that has stalled ends with its timeout."""
        self._stop.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        config, pause = self._camera.config, BACKOFF_SECONDS[0]
        limit = self._registry.get().detector.limits.max_pixels
        wanted = Wanted(config.fps, config.keyframes_only, limit)
        while not self._stop.is_set():
            started, frames, cause = time.monotonic(), 0, None
            try:
                for capture in read_source(self._address, wanted, self._stop):
                    frames += 1
                    self._offer(capture)
            except SourceError as error:
                cause = str(error)
            if cause is None and frames and self._address.scheme == "file":
                self._stop.wait(started + 1 / config.fps - time.monotonic())  # Then it plays again.
            elif not self._stop.is_set():
                self._camera.went_down(cause or "the stream ended")
                if frames and time.monotonic() - started > BACKOFF_SECONDS[1]:
                    pause = BACKOFF_SECONDS[0]
                self._stop.wait(pause * random.uniform(0.7, 1))
                pause = min(2 * pause, BACKOFF_SECONDS[1])

    def _offer(self, capture: Capture) -> None:
        camera, period = self._camera, 1 / self._camera.config.fps
        camera.stillness.see(capture)
        # A source that runs at just the wanted rate has jitter, so a frame may be a little early.
        due = capture.arrived >= self._due - min(period / 4, 0.1)
        if due:
            lagging = capture.arrived - self._due > period
            self._due = (capture.arrived if lagging else self._due) + period
        if self._slot and self._slot.replace(capture):
            if due:
                self._scheduler.observer.dropped("replaced")
        elif due and not self._stop.is_set():
            self._submit(_Slot(capture))

    def _submit(self, slot: _Slot) -> None:
        config, detector = self._camera.config, self._registry.get().detector

        def finished(future: Future[Detections]) -> None:
            capture, outcome = slot.close(), outcome_of(future)
            if not self._stop.is_set() and outcome is not None:
                self._camera.record(capture, outcome)

        job = Job(detector, slot.decode, self._options, config.id, zones=config)
        job.future.add_done_callback(finished)
        self._slot = slot
        try:
            detector.check(self._options)  # A newer model may lack one of the camera's classes.
            self._scheduler.submit([job])
        except GadYoloError as error:
            job.fail(error)
