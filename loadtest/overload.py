"""What a running service does past its capacity: `python -m loadtest.overload --help`"""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from loadtest.client import Call, answered, fixed_rate, flat_out, percentile_ms
from loadtest.frames import DEFAULT, read_frames


def _summary(calls: Sequence[Call]) -> dict[str, Any]:
    times = {
        f"{name}_ms": round(percentile_ms(calls, q), 1)
        for name, q in (("p50", 50), ("p95", 95), ("max", 100))
    }
    return {"statuses": Counter(call.status for call in calls), **(times if calls else {})}


async def _measure(
    url: str, frames: Sequence[bytes], factor: float, senders: int, timeout_ms: int, seconds: float
) -> dict[str, Any]:
    _, peak = await flat_out(f"{url}/detect", frames, 6, seconds / 2)
    route = f"{url}/detect?timeout_ms={timeout_ms}&camera_id="
    flood, quiet, health, metrics = await asyncio.gather(
        fixed_rate(lambda index: f"{route}flood-{index % senders}", frames, factor * peak, seconds),
        fixed_rate(lambda _: f"{route}quiet", frames, 2, seconds),
        fixed_rate(lambda _: f"{url}/health/ready", [None], 5, seconds),
        fixed_rate(lambda _: f"{url}/metrics", [None], 1, seconds),
    )
    in_time = [call for call in answered([*flood, *quiet]) if call.seconds * 1000 <= timeout_ms]
    # The queue drains after the last arrival, and that time counts too.
    elapsed = max(index / (factor * peak) + call.seconds for index, call in enumerate(flood))
    return {
        "peak_fps": round(peak, 1),
        "in_time_share_of_peak": round(len(in_time) / elapsed / peak, 3),
        "flood_answered": _summary(answered(flood)),
        "flood_refused": _summary([call for call in flood if call.status != 200]),
        "quiet_camera": _summary(quiet),
        "health": _summary(health),
        "metrics": _summary(metrics),
    }


@click.command(context_settings={"show_default": True})
@click.option("--url", default="http://127.0.0.1:8000")
@click.option("--frames", type=Path, default=DEFAULT, help="An image, or a folder of them.")
@click.option("--factor", default=3.0, help="The offered rate, in multiples of the peak.")
@click.option("--senders", default=1, help="Cameras that share the flood.")
@click.option("--timeout-ms", default=1000)
@click.option("--seconds", default=20.0)
def main(url: str, frames: Path, **settings: Any) -> None:
    """Flood the service at a fixed rate, beside one quiet camera and the health checks."""
    click.echo(json.dumps(asyncio.run(_measure(url, read_frames(frames), **settings)), indent=2))


if __name__ == "__main__":
    main()
