"""Load from wrk, for ratios: a Python client would take 4% of the server's two cores."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

SCRIPT = Path(__file__).with_suffix(".lua")


class Turn(NamedTuple):
    rate: float
    """Answers a second."""
    median_ms: float


def drive(url: str, frames: Sequence[bytes], clients: int, seconds: int) -> Turn:
    """Each client posts again as its reply comes. A single failure ends the benchmark."""
    if not shutil.which("wrk"):
        raise click.ClickException("this needs wrk: install it with apt or brew")
    flags = f"--threads 1 --connections {clients} --duration {seconds} --timeout 60".split()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(index)) for index in range(len(frames))]
        for path, frame in zip(paths, frames, strict=True):
            path.write_bytes(frame)
        command = ["wrk", *flags, f"--script={SCRIPT}", url, "--", *map(str, paths)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(done.stderr.strip())
    figures = json.loads(done.stdout.splitlines()[-1])
    if figures.pop("failed") or not figures["rate"]:
        raise click.ClickException(f"{url} failed some requests, or answered none")
    # wrk leaves without its last replies. The next turn starts when that work is over.
    time.sleep(clients / figures["rate"])
    return Turn(**figures)
