"""A server that a benchmark starts, and that runs only in its own turns."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from loadtest.client import flat_out

OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "False", "OPENVINO_TELEMETRY_OPTOUT": "1"}


class Contestant:
    """A server, suspended outside its turns so that its idle threads cost the others nothing."""

    def __init__(self, command: Sequence[object], folder: Path | None = None) -> None:
        """The port is added to `command` as its last argument."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/detect"
        self._process = subprocess.Popen(
            [*map(str, command), str(port)],
            cwd=folder,
            env=os.environ | OFFLINE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.pid = self._process.pid

    def warm(self, frames: Sequence[bytes]) -> None:
        deadline = time.monotonic() + 600
        with self.turn():
            while not asyncio.run(flat_out(self.url, frames, 1, 0.001))[1]:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException(f"{self._process.args!r} did not start")
                time.sleep(0.5)
            asyncio.run(flat_out(self.url, frames, 6, 2))

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        os.killpg(self.pid, signal.SIGCONT)
        yield
        os.killpg(self.pid, signal.SIGSTOP)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
