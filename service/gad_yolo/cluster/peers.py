"""Calls from one replica to the replica of a given rank.

Never call the own rank: in Ray 2.61 a replica's call to itself sometimes does not return.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from gad_yolo.cameras.events import KEEP_ALIVE_SECONDS

NAME = "gad-yolo"
ANSWER_SECONDS = 3
RETRY_SECONDS = 0.05
UNREACHABLE = (RayError, RayServeException, TimeoutError)
MISROUTED = "misrouted"
"""What a replica answers to a call for another. Ray sends it those while the other is busy."""


class Peers:
    def __init__(self) -> None:
        self._replicas = serve.get_deployment_handle(NAME, NAME)

    async def ranks(self) -> range:
        """Of all replicas, those that are starting included."""
        status = await asyncio.to_thread(serve.status)
        states = status.applications[NAME].deployments[NAME].replica_states
        return range(sum(count for state, count in states.items() if state != "STOPPING"))

    async def call(self, rank: int, method: str, *args: Any, wait: float = ANSWER_SECONDS) -> Any:
        """The method takes the rank first. Raises one of `UNREACHABLE` if no answer comes."""
        remote = getattr(self._handle(rank), method).remote
        async with asyncio.timeout(wait):
            while (answer := await remote(rank, *args)) == MISROUTED:
                await asyncio.sleep(RETRY_SECONDS)
        return answer

    async def events(self, rank: int, wanted: set[str]) -> AsyncIterator[bytes]:
        """Until that replica goes or misses a keep-alive. A misrouted call gives none."""
        events: Any = self._handle(rank).options(stream=True).own_events.remote(rank, wanted)
        try:
            patience = KEEP_ALIVE_SECONDS + ANSWER_SECONDS
            while event := await asyncio.wait_for(anext(events, b""), patience):
                yield event
        finally:
            events.cancel()

    def _handle(self, rank: int) -> DeploymentHandle:
        """Ray prefers the replica that has loaded this id, and each loads its rank as one."""
        return self._replicas.options(multiplexed_model_id=str(rank))
