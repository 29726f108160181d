import asyncio
import re

from gad_yolo.cameras.config import CameraConfig
from gad_yolo.cameras.events import BACKLOG
from gad_yolo.cluster.fleet import SharedFleet


class DyingPeers:
    async def events(self, rank, wanted):
        yield b": keep-alive\n\n"
        raise TimeoutError


def test_a_listener_hears_the_state_of_more_cameras_than_its_backlog_holds():
    """Half are this replica's own, and the other half's replica dies."""
    fleet, count = SharedFleet(None, DyingPeers(), 2), 4 * BACKLOG
    fleet.rank = 0
    fleet.configure([CameraConfig(id=f"camera-{index}") for index in range(count)])

    async def listen():
        heard = set()
        async for events in fleet.stream(set()):
            heard.update(re.findall(r'"camera_id":"(.*?)"', events.decode()))
            if len(heard) == count:
                break
        return heard

    assert asyncio.run(asyncio.wait_for(listen(), 10)) == fleet.configs.keys()
