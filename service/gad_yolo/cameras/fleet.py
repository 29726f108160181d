"""All the configured cameras."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from gad_yolo.cameras.camera import Camera
from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.config import CameraConfig
from gad_yolo.cameras.events import Events
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import NotFound
from gad_yolo.inference.job import Job
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Scheduler

if TYPE_CHECKING:
    from gad_yolo.cameras.puller import Puller

TICK_SECONDS = 0.5
T = TypeVar("T")


def _find(cameras: dict[str, T], camera_id: str) -> T:
    if camera_id not in cameras:
        raise NotFound(f"no camera {camera_id[:80]!r} is configured")
    return cameras[camera_id]


class Fleet:
    """One thread configures, starts and closes it. The event loop asks it."""

    def __init__(self, registry: Registry) -> None:
        self.configs: dict[str, CameraConfig] = {}
        self.by_id: dict[str, Camera] = {}
        """The cameras that this process reads."""
        self.events = Events()
        self._registry = registry
        self._scheduler: Scheduler | None = None
        self._pullers: dict[Camera, Puller] = {}
        self._stop = threading.Event()

    def config(self, camera_id: str) -> CameraConfig:
        return _find(self.configs, camera_id)

    def reads(self, camera_id: str) -> bool:
        return True

    async def statuses(self) -> list[dict[str, Any]]:
        return [camera.status() for camera in self.by_id.values()]

    async def latest(self, camera_id: str) -> dict[str, Any]:
        return _find(self.by_id, camera_id).current().to_dict()

    async def jpeg(self, camera_id: str) -> tuple[int, bytes]:
        """The latest result's sequence and frame."""
        result = _find(self.by_id, camera_id).current()
        return result.sequence, await asyncio.to_thread(lambda: result.capture.jpeg)

    async def stream(self, wanted: set[str]) -> AsyncIterator[bytes]:
        """Server-sent events, from the present state on. An empty set means every camera."""
        with self.events.listen(wanted) as listener:
            # As one piece, so that a relay's backlog holds them however many there are.
            heard = (camera for name, camera in self.by_id.items() if not wanted or name in wanted)
            if states := b"".join(camera.state_event() for camera in heard):
                yield states
            while (messages := await listener.next()) is not None:
                yield messages

    @contextlib.asynccontextmanager
    async def posting(self, config: CameraConfig, job: Job) -> AsyncIterator[None]:
        """Around a posted frame's job. Its outcome is the camera's, unless that has a source."""
        data = None if config.url else job.source
        try:
            yield
        finally:
            if isinstance(data, bytes) and job.outcome is not None:
                await self.posted(config.id, data, time.monotonic() - job.created, job.outcome)

    async def posted(
        self, camera_id: str, data: bytes, age: float, outcome: Detections | BaseException
    ) -> None:
        if camera := self.by_id.get(camera_id):
            camera.stillness.see(capture := Capture.aged(data, age))
            camera.record(capture, outcome)

    def configure(self, configs: Sequence[CameraConfig]) -> None:
        """A camera whose settings are unchanged goes on undisturbed."""
        kept = {camera.config: camera for camera in self.by_id.values()}
        self.configs = {config.id: config for config in configs}
        own = (config for config in configs if self.reads(config.id))
        self.by_id = {config.id: kept.get(config) or Camera(config, self.events) for config in own}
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
                # FFmpeg and the HTTP client take 20 MB, which only a camera with a source needs.
                from gad_yolo.cameras.puller import Puller

                self._pullers[camera] = Puller(
                    camera, camera.config.url, self._registry, self._scheduler
                )

    def _announce(self) -> None:
        """Some states come about by time alone."""
        while not self._stop.wait(TICK_SECONDS):
            for camera in self.by_id.values():
                camera.announce()
