"""Runs the application on uvicorn. SIGTERM drains it, and SIGHUP reloads it."""

import asyncio
import logging
import os
import signal
import socket
from types import FrameType

import uvicorn

from gad_yolo.api.app import create_app
from gad_yolo.api.service import Service
from gad_yolo.core.errors import BadOption
from gad_yolo.settings import Settings

log = logging.getLogger(__name__)
KEEP_ALIVE_SECONDS = 75
"""Longer than the pause between a slow camera's frames."""
LINGER_SECONDS = 5
"""Once all work is answered, clients have this long to read it."""


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            os._exit(130)
        if not self._service.ready:
            os._exit(0)  # Nothing has been accepted, and an engine may take minutes to build.
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("stopping, after %d accepted requests", self._service.in_flight)
        self._service.cameras.events.close()
        cutter = asyncio.create_task(self._cut_stalled_clients())
        await super().shutdown(sockets)
        cutter.cancel()

    async def _cut_stalled_clients(self) -> None:
        while self._service.in_flight:
            await asyncio.sleep(0.1)
        await asyncio.sleep(LINGER_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise BadOption(f"cannot listen on {settings.host}:{settings.port}: {error}") from None


def announce(settings: Settings, port: int) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("listening on http://%s:%d", host, port)


def serve(settings: Settings) -> None:
    service, listener = Service(settings), listen(settings)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: service.reload())
    announce(settings, listener.getsockname()[1])
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    Server(service).run([listener])
