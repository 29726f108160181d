"""Fans server-sent events out. A slow listener loses old events, and slows nobody."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from gad_yolo.core.errors import Overloaded

BACKLOG = 256
MAX_LISTENERS = 128
KEEP_ALIVE_SECONDS = 15


def message(kind: str, data: dict[str, Any]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), orjson.dumps(data))


class Listener:
    def __init__(self, cameras: set[str]) -> None:
        self.cameras = cameras
        self._loop, self._arrived = asyncio.get_running_loop(), asyncio.Event()
        self._messages: deque[bytes | None] = deque(maxlen=BACKLOG)

    def put(self, event: bytes | None) -> None:
        """From any thread. None ends the stream."""
        self._messages.append(event)
        self._loop.call_soon_threadsafe(self._arrived.set)

    async def next(self) -> bytes | None:
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                while not self._messages:
                    self._arrived.clear()
                    await self._arrived.wait()
        except TimeoutError:
            return b": keep-alive\n\n"
        return self._messages.popleft()


class Events:
    def __init__(self) -> None:
        self._listeners: tuple[Listener, ...] = ()

    def require_room(self) -> None:
        if len(self._listeners) >= MAX_LISTENERS:
            raise Overloaded(f"/events has its limit of {MAX_LISTENERS} listeners")

    @contextlib.contextmanager
    def listen(self, cameras: set[str]) -> Iterator[Listener]:
        """On the event loop. An empty set means every camera."""
        listener = Listener(cameras)
        self._listeners += (listener,)
        try:
            yield listener
        finally:
            self._listeners = tuple(other for other in self._listeners if other is not listener)

    def publish(self, camera_id: str, event: Callable[[], bytes]) -> None:
        """From any thread. The event is encoded once, and only if somebody listens."""
        listeners = [one for one in self._listeners if not one.cameras or camera_id in one.cameras]
        encoded = event() if listeners else b""
        for listener in listeners:
            listener.put(encoded)

    def close(self) -> None:
        listeners, self._listeners = self._listeners, ()
        for listener in listeners:
            listener.put(None)
