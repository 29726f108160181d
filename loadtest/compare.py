"""gad-yolo against its peers, in turns on the same cores: `python -m loadtest.compare --help`"""

import contextlib
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click
from tabulate import tabulate

from loadtest.contestant import OFFLINE, Contestant
from loadtest.frames import read_frames
from loadtest.wrk import drive

SCRIPTS = Path(__file__).with_name("peers")
PEERS = ("usual", "fast", "tuned")


def peers_python(folder: Path) -> Path:
    """The Python of the peers' own environment, which is set up on first use."""
    python = folder / "bin" / "python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["-m", "pip", "install", "-q", "-r", str(SCRIPTS / "requirements.txt")]
        subprocess.run([python, *install], check=True)
        (folder / "installed").touch()
    return python


def _prepare_models(folder: Path, size: str, frames: Path) -> None:
    python = peers_python(folder)
    if not (folder / f"tuned-{size}_int8_openvino_model").exists():
        prepare: list[str | Path] = [python, SCRIPTS / "prepare.py", size, frames.resolve()]
        subprocess.run(prepare, cwd=folder, env=os.environ | OFFLINE, stdout=sys.stderr, check=True)


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


@click.command(context_settings={"show_default": True})
@click.option("--frames", type=Path, required=True, help="A JPEG, or a folder of them.")
@click.option("--model", "models", multiple=True, default=["traffic-t"], help="Repeats.")
@click.option("--size", type=click.Choice(["t", "s", "c"]), default="t", help="The peers' size.")
@click.option("--clients", default=6)
@click.option("--rounds", default=5)
@click.option("--seconds", default=5, help="Each turn's length.")
@click.option("--peers-dir", type=Path, default=".peers", help="Their environment: about 6 GB.")
def main(
    frames: Path,
    models: list[str],
    size: str,
    clients: int,
    rounds: int,
    seconds: int,
    peers_dir: Path,
) -> None:
    """Print the median and range, over the rounds, of each rate and of our ratio to each peer."""
    images, folder = read_frames(frames), peers_dir.absolute()
    python = peers_python(folder)
    _prepare_models(folder, size, frames)
    ours = [sys.executable, "-m", "gad_yolo", "serve", "--device", "cpu"]
    commands: dict[str, tuple[Sequence[object], Path | None]]
    commands = {model: ([*ours, "--model", model, "--port"], None) for model in models}
    commands |= {peer: ([python, SCRIPTS / "serve.py", peer, size], folder) for peer in PEERS}
    rates, latencies, contestants = defaultdict(list), defaultdict(list), {}
    with contextlib.ExitStack() as running:
        for name, command in commands.items():
            contestants[name] = running.enter_context(contextlib.closing(Contestant(*command)))
            contestants[name].warm(images)
        for _ in range(rounds):
            for name, contestant in contestants.items():
                with contestant.turn():
                    rate = drive(contestant.url, images, clients, seconds).rate
                    alone = drive(contestant.url, images, 1, max(1, seconds // 4))
                rates[name].append(rate)
                latencies[name].append(alone.median_ms)
                click.echo(f"{name}: {rate:.1f} frames/s", err=True)
    rows = [
        {
            "server": name,
            f"frames/s, {clients} clients": _spread(rates[name]),
            "median ms, 1 client": _spread(latencies[name]),
            **{
                f"{model} over it": _spread(
                    [a / b for a, b in zip(rates[model], rates[name], strict=True)]
                )
                for model in models
                if name in PEERS
            },
        }
        for name in contestants
    ]
    click.echo(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    main()
