"""Events a second, over the last few seconds."""

import threading
import time
from collections import deque


class Rate:
    """Counts in tenths of the window, so its memory does not grow with the rate."""

    def __init__(self, window: float = 5.0) -> None:
        self._window = window
        self._slots: deque[list[float]] = deque(maxlen=12)
        self._lock = threading.Lock()

    def add(self) -> None:
        now = time.monotonic()
        with self._lock:
            if not self._slots or now - self._slots[-1][0] >= self._window / 10:
                self._slots.append([now, 0])
            self._slots[-1][1] += 1

    def value(self) -> float:
        now = time.monotonic()
        with self._lock:
            recent = [slot for slot in self._slots if now - slot[0] <= self._window]
            if not recent:
                return 0.0
            # Under a steady flow, the counted slots begin a little after the window does.
            span = now - recent[0][0] if len(recent) >= 9 else self._window
            return sum(count for _, count in recent) / span
