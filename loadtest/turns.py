"""Running services, in turns: `python -m loadtest.turns --help`"""

import statistics
from collections import defaultdict
from pathlib import Path

import click
from tabulate import tabulate

from loadtest.frames import DEFAULT, read_frames
from loadtest.wrk import drive


@click.command(context_settings={"show_default": True})
@click.argument("urls", nargs=-1, required=True)
@click.option("--frames", type=Path, default=DEFAULT, help="An image, or a folder of them.")
@click.option("--rounds", default=3)
@click.option("--seconds", default=3, help="Each turn's length.")
def main(urls: list[str], frames: Path, rounds: int, seconds: int) -> None:
    """Print each service's latency for one client and its rate for six, as medians."""
    images, figures = read_frames(frames), defaultdict(list)
    for url in urls * rounds:
        alone = drive(f"{url}/detect", images, 1, 1)
        figures[url].append((alone.median_ms, drive(f"{url}/detect", images, 6, seconds).rate))
    rows = [[url, *map(statistics.median, zip(*figures[url], strict=True))] for url in urls]
    click.echo(tabulate(rows, ["service", "ms", "frames/s"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
