"""How many cameras can a running service take? `python -m loadtest.capacity --help`"""

import asyncio
from pathlib import Path

import click
from matplotlib.figure import Figure

from loadtest.client import answered, fixed_rate, flat_out, percentile_ms
from loadtest.frames import DEFAULT, read_frames


@click.command(context_settings={"show_default": True})
@click.option("--url", default="http://127.0.0.1:8000")
@click.option("--frames", type=Path, default=DEFAULT, help="An image, or a folder of them.")
@click.option("--fps", type=click.FloatRange(0.01), default=1.0, help="Each camera's rate.")
@click.option("--p95-ms", type=click.FloatRange(1), default=200.0)
@click.option("--seconds", type=click.FloatRange(1), default=10.0, help="Each trial's length.")
@click.option("--plot", type=Path, help="Draw latency against load, in this PNG.")
def main(
    url: str, frames: Path, fps: float, p95_ms: float, seconds: float, plot: Path | None
) -> None:
    """Bisect for the most cameras, evenly staggered, that are all answered within the p95."""
    images, trials = read_frames(frames), {}
    _, peak = asyncio.run(flat_out(f"{url}/detect", images, 32, seconds / 2))
    if not peak:
        raise click.ClickException(f"{url}/detect gave no answer: is it up, and the key set?")

    def holds(cameras: int) -> bool:
        def address(index: int) -> str:
            return f"{url}/detect?camera_id=capacity-{index % cameras}"

        rate = cameras * fps
        calls = asyncio.run(fixed_rate(address, images, rate, max(seconds, 2 / rate)))
        trials[rate] = median, p95 = percentile_ms(calls, 50), percentile_ms(calls, 95)
        lost = len(calls) - len(answered(calls))
        click.echo(
            f"{cameras} cameras: p50 {median:.0f} ms, p95 {p95:.0f} ms, {lost} lost", err=True
        )
        return p95 <= p95_ms and not lost

    # A short trial hides a queue that grows slowly, so no answer may pass the peak rate.
    good, bad = 0, int(peak / fps) + 1
    while bad - good > max(1, good // 50):
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    click.echo(
        f"{good} cameras at {fps:g} frames/s, p95 under {p95_ms:g} ms (peak {peak:.0f} frames/s)"
    )
    if plot:
        for share in (0.1, 0.3, 1.1, 1.25):
            holds(max(1, round(share * peak / fps)))
        figure, rates = Figure((6, 3.4), layout="constrained"), sorted(trials)
        axes = figure.subplots()
        axes.semilogy(rates, [trials[rate] for rate in rates], ".-", label=["median", "p95"])
        axes.set(xlabel="offered frames a second", ylabel="latency, ms", xlim=(0, None))
        axes.grid(alpha=0.3, which="both")
        axes.legend()
        figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main()
