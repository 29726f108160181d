"""Do memory and metric series stay flat? `python -m loadtest.soak --help`"""

import asyncio
import io
import itertools
import re
from collections import Counter
from pathlib import Path

import click
import httpx
from PIL import Image

from loadtest.client import fixed_rate
from loadtest.frames import DEFAULT, headers

SIZES = [(352, 288), (640, 360), (480, 640), (1280, 720), (333, 333), (1920, 1080)]
ROUNDS = 10


def _mixed_frames(source: Path) -> list[bytes]:
    frames = []
    for size, form in [*((size, "JPEG") for size in SIZES), (SIZES[0], "PNG")]:
        Image.open(source).convert("RGB").resize(size).save(data := io.BytesIO(), form)
        frames.append(data.getvalue())
    return [*frames, frames[1][:5000]]


@click.command(context_settings={"show_default": True})
@click.option("--url", default="http://127.0.0.1:8000")
@click.option("--frame", type=Path, default=DEFAULT, help="It is posted at many sizes.")
@click.option("--requests", default=100_000)
@click.option("--rate", default=100.0, help="Requests a second.")
def main(url: str, frame: Path, requests: int, rate: float) -> None:
    """Post mixed sizes, one in eight cut short, each under a new camera id."""
    frames, ids = _mixed_frames(frame), itertools.count()
    for done in range(1, ROUNDS + 1):
        calls = asyncio.run(
            fixed_rate(
                lambda _: f"{url}/detect?camera_id=soak-{next(ids)}",
                frames,
                rate,
                requests / ROUNDS / rate,
            )
        )
        text = httpx.get(f"{url}/metrics", headers=headers(), trust_env=False).text
        resident = float(re.findall(r"^process_resident_memory_bytes (.*)", text, re.MULTILINE)[0])
        series = sum(not line.startswith("#") for line in text.splitlines())
        statuses = dict(Counter(call.status for call in calls))
        click.echo(
            f"{done * len(calls)} requests: {resident / 1e6:.0f} MB, {series} series, {statuses}"
        )


if __name__ == "__main__":
    main()
