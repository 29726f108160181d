"""How fresh are a service's camera results? `python -m loadtest.camera_latency --help`"""

import json
import time
from datetime import datetime

import click
import httpx
import numpy as np

from loadtest.frames import headers


@click.command(context_settings={"show_default": True})
@click.option("--url", default="http://127.0.0.1:8000", help="A service on this machine's clock.")
@click.option("--minutes", default=10)
def main(url: str, minutes: int) -> None:
    """For each minute, the time from a frame's arrival at the service to its event here."""
    with httpx.stream(
        "GET", f"{url}/events", headers=headers(), timeout=30, trust_env=False
    ) as reply:
        lines = reply.raise_for_status().iter_lines()
        for minute in range(1, minutes + 1):
            delays, cameras, end = [], set(), time.monotonic() + 60
            while time.monotonic() < end:
                if "captured_at" in (line := next(lines)):
                    result = json.loads(line.removeprefix("data:"))
                    delays.append(
                        time.time() - datetime.fromisoformat(result["captured_at"]).timestamp()
                    )
                    cameras.add(result["camera_id"])
            median, p95, worst = np.percentile(delays or [np.nan], [50, 95, 100]) * 1000
            click.echo(
                f"minute {minute}: {len(delays)} results from {len(cameras)} cameras, "
                f"p50 {median:.0f} ms, p95 {p95:.0f} ms, max {worst:.0f} ms"
            )


if __name__ == "__main__":
    main()
