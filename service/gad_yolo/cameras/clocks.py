"""Keeps the reading of a stream in step with its timestamps. Each says which packets to decode."""

import math
import threading
import time

import av

MAX_JUMP_SECONDS = 10.0
MAX_LAG_SECONDS = 1.0
DRIFT = 0.01
"""How much slower than ours a camera's clock may run."""


class _Clock:
    _position = 0.0

    def _advance(self, packet: av.Packet) -> float:
        """The packet's time in the stream, in seconds."""
        if packet.dts is not None and packet.time_base:
            self._position = float(packet.dts * packet.time_base)
        elif packet.duration and packet.time_base:
            self._position += float(packet.duration * packet.time_base)
        return self._position


class Playback(_Clock):
    """For files and HLS, which could be read faster than they play."""

    def __init__(self, speed: float, stop: threading.Event) -> None:
        self._speed, self._stop, self._start = speed, stop, math.inf

    def admit(self, packet: av.Packet) -> bool:
        position, now = self._advance(packet) / self._speed, time.monotonic()
        early = self._start + position - now
        if not -0.5 < early < MAX_JUMP_SECONDS:  # The start, a stall or a jump.
            self._start, early = now - position, 0.0
        self._stop.wait(early)
        return True


class Live(_Clock):
    """For RTSP. If decoding falls behind the camera, only keyframes pass until it has caught up."""

    def __init__(self) -> None:
        self._least_delay, self._seen = math.inf, 0.0
        self._lag_at_keyframe: float | None = None

    def admit(self, packet: av.Packet) -> bool:
        now = time.monotonic()
        delay = now - self._advance(packet)
        self._least_delay = min(delay, self._least_delay + DRIFT * (now - self._seen))
        self._seen, lag = now, delay - self._least_delay
        if self._lag_at_keyframe is None:
            if lag > MAX_LAG_SECONDS:
                self._lag_at_keyframe = math.inf
        elif packet.is_keyframe:
            # A lag that skipping does not shrink is the network's or the timestamps', not ours.
            if lag < MAX_LAG_SECONDS / 4 or lag > self._lag_at_keyframe - 0.1:
                self._least_delay, self._lag_at_keyframe = delay, None
            else:
                self._lag_at_keyframe = lag
        return self._lag_at_keyframe is None or packet.is_keyframe
