"""A configured camera's state and latest result, whether its frames are pulled or posted."""

import logging
import threading
import time
from dataclasses import dataclass
from typing import Any

from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.config import CameraConfig
from gad_yolo.cameras.events import Events, message
from gad_yolo.cameras.stillness import Stillness
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import CameraNotLive
from gad_yolo.core.rate import Rate

log = logging.getLogger(__name__)
FRESH_SECONDS = 5.0
"""A result is current for this long, or for three of the camera's periods if that is longer."""
KEYFRAME_SECONDS = 15.0


@dataclass(frozen=True)
class Result:
    camera_id: str
    sequence: int
    capture: Capture
    found: Detections

    def to_dict(self) -> dict[str, Any]:
        return {
            "camera_id": self.camera_id,
            "sequence": self.sequence,
            "captured_at": self.capture.time.isoformat(timespec="milliseconds"),
            **self.found.to_dict(),
        }


def status_of(camera_id: str, **known: Any) -> dict[str, Any]:
    """A row of `/cameras`. With nothing known, the camera is connecting."""
    unknown = {"state": "connecting", "fps": 0.0, "frame_age_seconds": None, "error": None}
    return {"id": camera_id, **unknown, **known}


def status_event(status: dict[str, Any]) -> bytes:
    return message("state", {"camera_id": status["id"], **status})


class Camera:
    def __init__(self, config: CameraConfig, events: Events) -> None:
        self.config, self._events = config, events
        self.frames = 0
        self.stillness = Stillness()
        least = KEYFRAME_SECONDS if config.keyframes_only else FRESH_SECONDS
        self.fresh_seconds = max(least, 3 / config.fps)
        self._latest: Result | None = None
        self._fault: str | None = None
        self._down_since = 0.0
        self._announced = "connecting"
        self._rate = Rate(max(5, 10 / config.fps))
        self._lock = threading.RLock()

    @property
    def frame_age(self) -> float | None:
        return None if self._latest is None else time.monotonic() - self._latest.capture.arrived

    @property
    def state(self) -> str:
        latest = self._latest
        if latest is None:
            return "offline" if self._fault else "connecting"
        arrived = latest.capture.arrived
        if arrived <= self._down_since or time.monotonic() - arrived > self.fresh_seconds:
            return "offline"
        return "frozen" if self.stillness.frozen else "live"

    def status(self) -> dict[str, Any]:
        state, age = self.state, self.frame_age
        silence = f"no result for more than {self.fresh_seconds:g} s"
        return status_of(
            self.config.id,
            state=state,
            fps=0.0 if state == "offline" else round(self._rate.value(), 2),
            frame_age_seconds=None if age is None else round(age, 3),
            error=(self._fault or silence) if state == "offline" else None,
        )

    def current(self) -> Result:
        with self._lock:
            if self._latest is not None and self.state == "live":
                return self._latest
            status = self.status()
        cause = f": {status['error']}" if status["error"] else ""
        raise CameraNotLive(f"camera {self.config.id!r} is {status['state']}{cause}")

    def state_event(self) -> bytes:
        return status_event(self.status())

    def announce(self) -> None:
        """Publish and log the state, if it has changed."""
        with self._lock:
            if self.state != self._announced:
                status = self.status()
                self._announced = status["state"]
                self._events.publish(self.config.id, self.state_event)
                cause = f": {status['error']}" if status["error"] else ""
                log.info("camera %s is %s%s", self.config.id, status["state"], cause)

    def went_down(self, cause: str) -> None:
        """The source has failed, so nothing that it sent before is current."""
        with self._lock:
            self._fault, self._down_since = cause, time.monotonic()
            self.announce()

    def record(self, capture: Capture, outcome: Detections | BaseException) -> None:
        with self._lock:
            latest = self._latest
            if isinstance(outcome, BaseException):
                self._fault = str(outcome)
            elif latest is None or capture.arrived >= latest.capture.arrived:
                sequence = latest.sequence + 1 if latest else 1
                self._latest = result = Result(self.config.id, sequence, capture, outcome)
                if capture.arrived > self._down_since:
                    self._fault = None
                self._rate.add()
                self.announce()
                if self._announced == "live":
                    self._events.publish(
                        self.config.id, lambda: message("detections", result.to_dict())
                    )
