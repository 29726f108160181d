"""The cameras of a cluster. Each replica reads its own share, and asks the others for theirs."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from gad_yolo.cameras.camera import Camera
from gad_yolo.cameras.events import BACKLOG
from gad_yolo.cameras.fleet import Fleet
from gad_yolo.core.errors import CameraNotLive, GadYoloError
from gad_yolo.inference.registry import Registry

ANSWER_SECONDS = 3
RECORD_SECONDS = 0.25
"""A posted frame's reply waits this long for the camera's replica to have the result too."""
UNREACHABLE = (RayError, RayServeException, TimeoutError)


def absent() -> CameraNotLive:
    return CameraNotLive("the camera is connecting: the replica that reads it is starting")


class SharedFleet(Fleet):
    """The replica of rank n reads share n. Ray keeps ranks unique, and hands on a dead one's."""

    def __init__(self, registry: Registry, replicas: DeploymentHandle, shares: int) -> None:
        super().__init__(registry)
        self._replicas, self._shares = replicas, shares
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
        return [
            known.get(name) or Camera(config, self.events).status()
            for name, config in self.configs.items()
        ]

    async def latest(self, camera_id: str) -> dict[str, Any]:
        return await self._ask(self.share_of(self.config(camera_id).id), "latest", camera_id)

    async def jpeg(self, camera_id: str) -> tuple[int, bytes]:
        return await self._ask(self.share_of(self.config(camera_id).id), "jpeg", camera_id)

    async def posted(self, camera_id: str, *result: Any) -> None:
        with contextlib.suppress(CameraNotLive):
            share = self.share_of(camera_id)
            await self._ask(share, "posted", camera_id, *result, wait=RECORD_SECONDS)

    async def stream(self, wanted: set[str]) -> AsyncIterator[bytes]:
        merged: asyncio.Queue[bytes] = asyncio.Queue(BACKLOG)
        shares = set(map(self.share_of, wanted)) or range(self._shares)
        relays = [asyncio.create_task(self._relay(share, wanted, merged)) for share in shares]
        try:
            while event := await merged.get():
                yield event
        finally:
            for relay in relays:
                relay.cancel()

    async def _relay(self, share: int, wanted: set[str], merged: asyncio.Queue[bytes]) -> None:
        """Outlives the share's replica, and says so when it goes."""
        announced = False
        while not self.stopping:
            events: Any = self._handle(share).options(stream=True).own_events.remote(share, wanted)
            try:
                with contextlib.suppress(*UNREACHABLE):
                    async for event in events:
                        announced = False
                        if merged.full():
                            merged.get_nowait()
                        merged.put_nowait(event)
            finally:
                events.cancel()
            for name, config in self.configs.items():
                if not announced and self.share_of(name) == share and name in (wanted or [name]):
                    await merged.put(Camera(config, self.events).state_event())
            announced = True
            await asyncio.sleep(1)
        await merged.put(b"")

    def _handle(self, share: int) -> DeploymentHandle:
        """Ray routes by the id that a replica has loaded. Without one, any replica is called."""
        return self._replicas.options(multiplexed_model_id=str(share))

    async def _ask(self, share: int, method: str, *args: Any, wait: float = ANSWER_SECONDS) -> Any:
        """Call a method of `Fleet` on the replica that reads this share."""
        if share == self.rank:
            return await getattr(Fleet, method)(self, *args)
        try:
            async with asyncio.timeout(wait):
                answer = await self._handle(share).own_cameras.remote(share, method, *args)
        except UNREACHABLE:
            raise absent() from None
        if isinstance(answer, GadYoloError):
            raise answer
        return answer
