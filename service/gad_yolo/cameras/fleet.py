"""All the configured cameras."""

import threading
import time
from collections.abc import Sequence

from gad_yolo.cameras.camera import Camera
from gad_yolo.cameras.config import CameraConfig
from gad_yolo.cameras.events import Events
from gad_yolo.cameras.puller import Puller
from gad_yolo.core.errors import NotFound
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Scheduler

TICK_SECONDS = 0.5


class Fleet:
    """One thread configures, starts and closes it. Any thread may read `by_id`."""

    def __init__(self, registry: Registry) -> None:
        self.by_id: dict[str, Camera] = {}
        self.events = Events()
        self._registry = registry
        self._scheduler: Scheduler | None = None
        self._pullers: dict[Camera, Puller] = {}
        self._stop = threading.Event()

    def get(self, camera_id: str) -> Camera:
        if (camera := self.by_id.get(camera_id)) is None:
            raise NotFound(f"no camera {camera_id[:80]!r} is configured")
        return camera

    def configure(self, configs: Sequence[CameraConfig]) -> None:
        """A camera whose settings are unchanged goes on undisturbed."""
        kept = {camera.config: camera for camera in self.by_id.values()}
        self.by_id = {
            config.id: kept.get(config) or Camera(config, self.events) for config in configs
        }
        self._match_pullers()

    def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._match_pullers()
        threading.Thread(target=self._announce, daemon=True).start()

    def close(self) -> None:
        self._stop.set()
        for puller in self._pullers.values():
            puller.stop()
        deadline = time.monotonic() + 2
        for puller in self._pullers.values():
            puller.join(deadline - time.monotonic())

    def _match_pullers(self) -> None:
        for camera in self._pullers.keys() - self.by_id.values():
            self._pullers.pop(camera).stop()
        for camera in self.by_id.values():
            if self._scheduler and camera.config.url and camera not in self._pullers:
                self._pullers[camera] = Puller(
                    camera, camera.config.url, self._registry, self._scheduler
                )

    def _announce(self) -> None:
        """Some states come about by time alone."""
        while not self._stop.wait(TICK_SECONDS):
            for camera in self.by_id.values():
                camera.announce()
