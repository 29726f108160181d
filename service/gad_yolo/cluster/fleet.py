"""The cameras of a cluster. Each replica reads its own share, and asks the others for theirs."""

import asyncio
import contextlib
import math
import time
import zlib
from collections.abc import AsyncIterator
from typing import Any

from gad_yolo.cameras.camera import status_event, status_of
from gad_yolo.cameras.events import Listener
from gad_yolo.cameras.fleet import Fleet
from gad_yolo.cluster.peers import ANSWER_SECONDS, RETRY_SECONDS, UNREACHABLE, Peers
from gad_yolo.core.errors import CameraNotLive, GadYoloError
from gad_yolo.inference.registry import Registry

RECORD_SECONDS = 0.25
"""A posted frame's reply waits this long for the camera's replica to have the result too."""


class SharedFleet(Fleet):
    """The replica of rank n reads share n. Ray keeps ranks unique, and hands on a dead one's."""

    def __init__(self, registry: Registry, peers: Peers, shares: int) -> None:
        super().__init__(registry)
        self._peers, self._shares = peers, shares
        self.rank: int | None = None
        self.stopping = False

    def share_of(self, camera_id: str) -> int:
        """From the id alone, so replicas agree even while they hold different cameras files."""
        return zlib.crc32(camera_id.encode()) % self._shares

    def reads(self, camera_id: str) -> bool:
        return self.share_of(camera_id) == self.rank

    async def statuses(self) -> list[dict[str, Any]]:
        asked = (self._ask(share, "statuses") for share in range(self._shares))
        answers = await asyncio.gather(*asked, return_exceptions=True)
        known = {row["id"]: row for rows in answers if isinstance(rows, list) for row in rows}
        return [known.get(name) or status_of(name) for name in self.configs]

    async def latest(self, camera_id: str) -> dict[str, Any]:
        return await self._ask(self.share_of(self.config(camera_id).id), "latest", camera_id)

    async def jpeg(self, camera_id: str) -> tuple[int, bytes]:
        return await self._ask(self.share_of(self.config(camera_id).id), "jpeg", camera_id)

    async def posted(self, camera_id: str, *result: Any) -> None:
        with contextlib.suppress(CameraNotLive):
            share = self.share_of(camera_id)
            await self._ask(share, "posted", camera_id, *result, wait=RECORD_SECONDS)

    async def stream(self, wanted: set[str]) -> AsyncIterator[bytes]:
        merged = Listener(wanted)
        shares = set(map(self.share_of, wanted)) or range(self._shares)
        relays = [asyncio.create_task(self._relay(share, merged)) for share in shares]
        for relay in relays:  # A stream never goes on without one of its shares.
            relay.add_done_callback(lambda _: merged.put(None))
        try:
            while event := await merged.next():
                yield event
        finally:
            for relay in relays:
                relay.cancel()

    async def _relay(self, share: int, merged: Listener) -> None:
        """Outlives the share's replica, and says so once when it goes or cannot be found."""
        absent_from = time.monotonic() + ANSWER_SECONDS
        while not self.stopping:
            own, wanted = share == self.rank, merged.cameras
            events = super().stream(wanted) if own else self._peers.events(share, wanted)
            with contextlib.suppress(*UNREACHABLE):
                async for event in events:
                    absent_from = 0
                    merged.put(event)
            if time.monotonic() >= absent_from:
                absent_from = math.inf
                names = (name for name in wanted or self.configs if self.share_of(name) == share)
                if states := b"".join(status_event(status_of(name)) for name in names):
                    merged.put(states)
            await asyncio.sleep(1 if absent_from == math.inf else RETRY_SECONDS)

    async def _ask(self, share: int, method: str, *args: Any, wait: float = ANSWER_SECONDS) -> Any:
        """Call a method of `Fleet` on the replica that reads this share."""
        if share == self.rank:
            return await getattr(Fleet, method)(self, *args)
        try:
            answer = await self._peers.call(share, "own_cameras", method, *args, wait=wait)
        except UNREACHABLE:
            cause = "the camera is connecting: the replica that reads it is starting"
            raise CameraNotLive(cause) from None
        if isinstance(answer, GadYoloError):
            raise answer
        return answer
