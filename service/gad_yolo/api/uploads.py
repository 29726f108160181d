"""Reads request bodies within bounds of size, time and shared memory."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.requests import Request

from gad_yolo.core.errors import BadBody, Overloaded, TooLarge, UploadStalled
from gad_yolo.settings import MIB, Settings

SMALL = 2 * MIB
"""Half of the budget is kept for bodies up to this size, so large ones cannot lock frames out."""


class Uploads:
    """Used on the event loop alone."""

    def __init__(self, settings: Settings) -> None:
        self._limit, self._timeout = settings.max_body, settings.upload_timeout
        self._budget = max(settings.queue_limits.bytes, 2 * self._limit)
        self._held = 0

    @contextlib.asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[list[bytes]]:
        """The body's chunks. They count against the budget until the block ends."""
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise BadBody("Content-Encoding is not supported: send the body uncompressed")
        loop, size, held = asyncio.get_running_loop(), 0, 0
        chunks: list[bytes] = []
        end = loop.time() + self._timeout
        try:
            # A large body claims its room at once, or many could each get half way and all fail.
            if (stated := int(request.headers.get("content-length", 0))) > min(SMALL, self._limit):
                held = self._hold(held, stated)
            async with asyncio.timeout(self._timeout / 3) as timeout:
                async for chunk in request.stream():
                    if (size := size + len(chunk)) > held:
                        held = self._hold(held, size)
                    if chunks and len(chunks[-1]) < 1024:  # A trickle costs more than its bytes.
                        chunks[-1] += chunk
                    else:
                        chunks.append(chunk)
                    timeout.reschedule(min(end, loop.time() + self._timeout / 3))
            yield chunks
        except TimeoutError:
            raise UploadStalled(f"the upload stalled or was too slow, at {size} bytes") from None
        finally:
            self._held -= held
            chunks.clear()

    def _hold(self, held: int, size: int) -> int:
        """Grow one body's share of the budget from `held` to `size`."""
        if size > self._limit:
            raise TooLarge(f"the body is larger than the limit of {self._limit / MIB:g} MiB")
        if self._held - held + size > self._budget / (1 if size <= SMALL else 2):
            raise Overloaded("too many uploads are under way")
        self._held += size - held
        return size
