"""A client light enough to share the cores with the server that it measures."""

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp
import numpy as np

from loadtest.frames import headers


@dataclass(frozen=True)
class Call:
    status: int
    """0 if there was no reply."""
    seconds: float


def percentile_ms(calls: Sequence[Call], share: float) -> float:
    return float(np.percentile([call.seconds for call in calls] or [np.nan], share)) * 1000


def answered(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.status == 200]


def _session() -> aiohttp.ClientSession:
    timeout, connector = aiohttp.ClientTimeout(60), aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, headers=headers(), timeout=timeout)


async def _call(session: aiohttp.ClientSession, url: str, frame: bytes | None, due: float) -> Call:
    try:
        async with session.request("POST" if frame else "GET", url, data=frame) as reply:
            await reply.read()
            status = reply.status
    except (aiohttp.ClientError, TimeoutError):
        status = 0
    return Call(status, time.monotonic() - due)


async def flat_out(
    url: str, frames: Sequence[bytes], clients: int, seconds: float
) -> tuple[list[Call], float]:
    """Each client posts again as its reply comes. Returns the calls, and the answers a second."""
    calls, supply, started = [], itertools.cycle(frames), time.monotonic()

    async def client() -> None:
        while (now := time.monotonic()) < started + seconds:
            calls.append(await _call(session, url, next(supply), now))

    async with _session() as session:
        await asyncio.gather(*(client() for _ in range(clients)))
    return calls, len(answered(calls)) / (time.monotonic() - started)


async def fixed_rate(
    url: Callable[[int], str], frames: Sequence[bytes | None], rate: float, seconds: float
) -> list[Call]:
    """Arrivals that never wait for replies. Latency counts from when each call was due."""
    tasks, started = [], time.monotonic()
    async with _session() as session:
        for index, frame in zip(range(round(rate * seconds)), itertools.cycle(frames)):
            due = started + index / rate
            await asyncio.sleep(due - time.monotonic())
            tasks.append(asyncio.create_task(_call(session, url(index), frame, due)))
        return await asyncio.gather(*tasks)
