"""The running parts of the service, and their life cycle."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NoReturn

import cv2
from prometheus_client import Metric

from gad_yolo.api.uploads import Uploads
from gad_yolo.cameras.config import read_cameras
from gad_yolo.cameras.fleet import Fleet
from gad_yolo.core.errors import GadYoloError, NotReady
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Scheduler
from gad_yolo.inference.watchdog import Watchdog
from gad_yolo.metrics import Metrics
from gad_yolo.settings import Settings

log = logging.getLogger(__name__)


def exit_now(cause: str) -> NoReturn:
    """A thread that is stuck in a driver cannot be stopped, and would block an orderly exit."""
    log.critical("%s", cause)
    os._exit(1)


class Service:
    def __init__(self, settings: Settings, fleet: Callable[[Registry], Fleet] = Fleet) -> None:
        """Checks all that can be checked quickly. `start` does the slow part."""
        self.settings = settings
        self.registry = Registry(
            settings.model, settings.model_repo, settings.target, settings.tuning, settings.limits
        )
        self.cameras = fleet(self.registry)
        self._configure_cameras()
        self.metrics = Metrics(
            self.registry, lambda: self.cameras.by_id, settings.max_camera_labels
        )
        self.uploads = Uploads(settings)
        self.in_flight = 0
        """Calls to `/detect` that have no answer yet."""
        self._scheduler: Scheduler | None = None
        self._running = contextlib.ExitStack()
        self._upkeep = ThreadPoolExecutor(1)

    @property
    def scheduler(self) -> Scheduler:
        if self._scheduler is None:
            raise NotReady("the model is still loading")
        return self._scheduler

    @property
    def ready(self) -> bool:
        return self._scheduler is not None

    @contextlib.contextmanager
    def accepted(self) -> Iterator[None]:
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    def start(self) -> None:
        """Load in the background, so that `/health/live` answers meanwhile."""
        if not self.ready:
            self._upkeep.submit(self._load_or_exit)

    def reload(self) -> None:
        """Reread the model repository and the cameras file, in the background."""
        self._upkeep.submit(self._reload)

    def rematch_cameras(self) -> Future[None]:
        """Start and stop cameras, after a change in which of them this process reads."""
        return self._upkeep.submit(lambda: self.cameras.configure([*self.cameras.configs.values()]))

    async def metric_families(self) -> Iterable[Metric]:
        return self.metrics.registry.collect()

    def close(self) -> None:
        self._upkeep.shutdown(cancel_futures=True)
        self._running.close()

    def _load_or_exit(self) -> None:
        try:
            self.load()
        except Exception as error:
            if not isinstance(error, GadYoloError):
                log.exception("loading failed")
            exit_now(str(error))

    def load(self) -> None:
        settings = self.settings
        cv2.setNumThreads(1)  # Frames run side by side already.
        self.registry.load()
        backends = [served.detector.backend for served in self.registry.served]
        scheduler = Scheduler(
            settings.tuning.threads,
            max(backend.lanes for backend in backends),
            max(backend.max_batch for backend in backends),
            settings.queue_limits,
            self.metrics,
        )
        self.metrics.queue_depth.set_function(lambda: scheduler.depth)
        timing = settings.check_interval, settings.hang_timeout
        self._running.callback(Watchdog(self.registry, scheduler, *timing, exit_now).close)
        self._running.callback(scheduler.close)
        self._running.callback(self.cameras.close)
        self.cameras.start(scheduler)
        self._scheduler = scheduler
        log.info("ready")

    def _configure_cameras(self) -> None:
        if path := self.settings.cameras:
            spec = self.registry.default_spec
            self.cameras.configure(read_cameras(path, spec, self.settings.limits))

    def _reload(self) -> None:
        self.registry.reload()
        try:
            self._configure_cameras()
        except GadYoloError as error:
            log.error("refused: %s; the cameras stay as they were", error)
        log.info("reloaded")
