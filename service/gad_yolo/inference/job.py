"""One frame on its way through the scheduler."""

import contextlib
import logging
import math
import time
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gad_yolo.core.boxes import Floats
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.options import Options
from gad_yolo.core.zones import EVERYWHERE, Zones
from gad_yolo.inference.views import Source, Views

if TYPE_CHECKING:
    from gad_yolo.inference.detector import Detector

log = logging.getLogger(__name__)
STAGES = ("decode", "queue", "inference", "postprocess")


def outcome_of(future: Future[Detections]) -> Detections | BaseException | None:
    """None if it is unfinished or was cancelled."""
    if not future.done() or future.cancelled():
        return None
    return future.exception() or future.result()


@dataclass(eq=False, slots=True)
class Job:
    """Wait on `future` for the boxes or the error. Cancel it to drop the work."""

    detector: "Detector"
    source: Source
    options: Options
    camera_id: str | None = None
    address: str = ""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    zones: Zones = EVERYWHERE
    future: Future[Detections] = field(default_factory=Future)
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    """Time spent in each stage. `queue` is all the time spent in no other."""

    # The rest belongs to the scheduler.
    created: float = field(default_factory=time.monotonic)
    sender: str = field(init=False)
    size: int = field(init=False)
    views: Views | None = None
    outputs: dict[int, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sender = self.camera_id or f"at {self.address}"
        self.size = len(self.source) if isinstance(self.source, bytes) else 0

    def fail(self, error: Exception) -> None:
        """End the job with this error, unless it has ended already."""
        if not isinstance(error, GadYoloError):
            log.error("a frame failed", exc_info=error)
        # A traceback would keep the frame's buffers alive for as long as the error.
        error.__traceback__ = error.__context__ = None
        with contextlib.suppress(InvalidStateError):
            self.future.set_exception(error)

    @property
    def outcome(self) -> Detections | BaseException | None:
        return outcome_of(self.future)

    @property
    def tiled(self) -> bool:
        return self.options.tiles != "off"
