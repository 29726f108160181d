"""The service as one replica of a Ray Serve deployment."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from fastapi import FastAPI
from prometheus_client import Metric
from ray import serve
from ray.serve._private import replica as ray_replica
from ray.serve.schema import ReplicaRank

from gad_yolo import logs
from gad_yolo.api.app import create_app
from gad_yolo.api.service import Service
from gad_yolo.cameras.fleet import Fleet
from gad_yolo.cluster.fleet import SharedFleet
from gad_yolo.cluster.peers import MISROUTED, Peers
from gad_yolo.cluster.proxy import BehindProxy
from gad_yolo.core.errors import GadYoloError
from gad_yolo.settings import Settings


class _ClusterService(Service):
    cameras: SharedFleet

    def __init__(self, settings: Settings, shares: int) -> None:
        self._peers = Peers()
        super().__init__(settings, lambda registry: SharedFleet(registry, self._peers, shares))

    async def metric_families(self) -> Iterable[Metric]:
        """A scrape reaches any one replica, so it answers for all, under the label `replica`."""
        others = (rank for rank in await self._peers.ranks() if rank != self.cameras.rank)
        calls = (self._peers.call(rank, "own_metrics") for rank in others)
        merged = {family.name: family for family in self.own_families()}
        for answer in await asyncio.gather(*calls, return_exceptions=True):
            for family in answer if isinstance(answer, list) else ():
                if (first := merged.setdefault(family.name, family)) is not family:
                    first.samples += family.samples
        return merged.values()

    def own_families(self) -> list[Metric]:
        families = list(self.metrics.registry.collect())
        label = {"replica": str(self.cameras.rank)}
        for family in families:
            family.samples = [s._replace(labels=s.labels | label) for s in family.samples]
        return families


def _keep_to_loopback() -> None:
    """Ray opens a port of each replica to every interface, and has no setting for it."""
    bind = ray_replica.add_port_to_grpc_server
    ray_replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")


class Replica:
    """Ray counts a replica as ready when this constructor has returned."""

    def __init__(self, settings: Settings, shares: int) -> None:
        logs.configure(settings.log_format)
        if settings.ray == "local":
            _keep_to_loopback()
        self._service = _ClusterService(settings, shares)
        self._cameras = self._service.cameras
        self._service.load()

    def __serve_build_asgi_app__(self) -> FastAPI:
        app = create_app(self._service)
        app.add_middleware(BehindProxy)
        return app

    async def reconfigure(self, _: Any, rank: ReplicaRank) -> None:
        """Ray calls this at the start, and whenever it gives the replica another rank."""
        if rank.rank != self._cameras.rank:
            self._cameras.rank = rank.rank
            self._cameras.events.close()  # Its listeners then find the old share's new replica.
        await asyncio.wrap_future(self._service.rematch_cameras())
        await self._advertise(str(rank.rank))

    @serve.multiplexed(max_num_models_per_replica=1)
    async def _advertise(self, share: str) -> str:
        return share

    async def reload(self) -> None:
        self._service.reload()

    async def end_events(self) -> None:
        """Ray would wait for each listener, as for any request."""
        self._cameras.stopping = True
        self._cameras.events.close()

    async def own_cameras(self, share: int, method: str, *args: Any) -> Any:
        """An error is returned, since Ray would wrap a raised one in a traceback."""
        if share != self._cameras.rank:
            return MISROUTED
        try:
            return await getattr(Fleet, method)(self._cameras, *args)
        except GadYoloError as error:
            return error

    async def own_events(self, share: int, wanted: set[str]) -> AsyncIterator[bytes]:
        if share == self._cameras.rank and not self._cameras.stopping:
            async for event in Fleet.stream(self._cameras, wanted):
                yield event

    async def own_metrics(self, rank: int) -> list[Metric] | str:
        return self._service.own_families() if rank == self._cameras.rank else MISROUTED
