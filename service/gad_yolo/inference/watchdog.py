"""Finds a device that has hung or started to give wrong answers."""

import threading
import time
from collections.abc import Callable

from gad_yolo.backends.proof import check_known_answer, require
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Scheduler


class Watchdog:
    """Calls `fail` with the cause. Checks run in a thread of their own, since they may hang too."""

    def __init__(
        self,
        registry: Registry,
        scheduler: Scheduler,
        interval: float,
        hang_timeout: float,
        fail: Callable[[str], None],
    ) -> None:
        self._registry, self._scheduler, self._fail = registry, scheduler, fail
        self._interval, self._hang_timeout = interval, hang_timeout
        self._checking_since: float | None = None
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=f, daemon=True) for f in (self._check, self._watch)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(self._hang_timeout)

    def _check(self) -> None:
        while not self._stop.wait(self._interval):
            for served in self._registry.served:
                self._checking_since = time.monotonic()
                try:
                    require(check_known_answer(served.detector.backend, served.model.known_answer))
                except Exception as error:
                    self._fail(f"{served} failed its periodic check: {error}")
                    return
                self._checking_since = None

    def _watch(self) -> None:
        while not self._stop.wait(min(1, self._hang_timeout / 4)):
            now = time.monotonic()
            waited = max(self._scheduler.longest_batch(), now - (self._checking_since or now))
            if waited > self._hang_timeout:
                self._fail(f"the device has hung: a batch has been on it for {waited:.0f} s")
                return
