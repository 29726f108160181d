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
        self._require_fit(int(request.headers.get("content-length", 0)))
        loop, size = asyncio.get_running_loop(), 0
        chunks: list[bytes] = []
        end = loop.time() + self._timeout
        try:
            async with asyncio.timeout(self._timeout / 3) as timeout:
                async for chunk in request.stream():
                    size += len(chunk)
                    self._held += len(chunk)
                    self._require_fit(size)
                    if self._held > self._budget / (1 if size <= SMALL else 2):
                        raise Overloaded("too many uploads are under way")
                    # A trickle of tiny chunks would cost far more than its bytes.
                    chunks.append(
                        chunks.pop() + chunk if chunks and len(chunks[-1]) < 1024 else chunk
                    )
                    timeout.reschedule(min(end, loop.time() + self._timeout / 3))
            yield chunks
        except TimeoutError:
            raise UploadStalled(f"the upload stalled or was too slow, at {size} bytes") from None
        finally:
            self._held -= size
            chunks.clear()

    def _require_fit(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"the body is larger than the limit of {self._limit / MIB:g} MiB")
