"""Training speed against Ultralytics: `python -m loadtest.compare_training --help`"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from loadtest.compare import OFFLINE, SCRIPTS, peers_python


def _later_epochs(path: Path, column: str) -> float:
    """Seconds for each epoch after the first, from a log of the time since the start."""
    with path.open() as file:
        times = [float(row[column]) for row in csv.DictReader(file)]
    return (times[-1] - times[0]) / (len(times) - 1)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=Path)
@click.option("--epochs", type=click.IntRange(2), default=3)
@click.option("--batch", default=8)
@click.option("--peers-dir", type=Path, default=".peers")
def main(data: Path, epochs: int, batch: int, peers_dir: Path) -> None:
    """Size t on DATA, a data.yaml: 640x640 mosaics of four frames, validated after every epoch."""
    python, source = peers_python(peers_dir.absolute()), str(data.resolve())
    changes = ("crop=1", "regions={4: 1}", "closing_share=0", "min_steps=0")
    with tempfile.TemporaryDirectory() as out:
        ours = [
            "train",
            source,
            "--device=cpu",
            f"--out={out}",
            f"--epochs={epochs}",
            f"--batch={batch}",
        ]
        for command in (
            [sys.executable, "-m", "gad_yolo", *ours, *(f"--set={change}" for change in changes)],
            [str(python), str(SCRIPTS / "train.py"), source, str(epochs), str(batch), out],
        ):
            subprocess.run(
                command, cwd=out, env=os.environ | OFFLINE, stdout=sys.stderr, check=True
            )
        own = _later_epochs(Path(out, "history.csv"), "seconds")
        peer = _later_epochs(Path(out, "peer", "results.csv"), "time")
    click.echo(f"an epoch takes {own:.1f} s against {peer:.1f} s: {peer / own:.2f} times as fast")


if __name__ == "__main__":
    main()
