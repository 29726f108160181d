"""Could the front end feed a GPU? `python -m loadtest.front_end --help`

The service runs on a back end that costs nothing, and py-spy samples the interpreter lock.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from PIL import Image
from tabulate import tabulate

from loadtest.contestant import Contestant
from loadtest.frames import read_frames
from loadtest.wrk import drive

SAMPLES_A_SECOND = 300
SPARSE, CROWDED = "?confidence=0.9", "?confidence=0.1"
"""These get 20 and 900 boxes from `loadtest.free_backend`."""


def _thumbnail(frame: bytes) -> bytes:
    """As many bytes, with next to nothing to decode: the lock is then what limits the rate."""
    Image.open(io.BytesIO(frame)).resize((64, 36)).save(data := io.BytesIO(), "JPEG")
    return data.getvalue().ljust(len(frame), b"x")


def _lock_ms(server: Contestant, frames: list[bytes], clients: int, seconds: int) -> float:
    """Lock time for each request. On busy cores it includes time that its holder is off them."""
    with tempfile.NamedTemporaryFile("r") as stacks:
        flags = f"--gil --nonblocking -f raw -r {SAMPLES_A_SECOND} -d {seconds} -p {server.pid}"
        spy = [str(Path(sys.executable).with_name("py-spy")), "record", "-o", stacks.name]
        with subprocess.Popen([*spy, *flags.split()], stdout=subprocess.PIPE, text=True) as sampler:
            rate = drive(server.url + SPARSE, frames, clients, seconds).rate
            report = sampler.communicate()[0].split()
    # A stack that changes while it is read counts as an error, and it held the lock too.
    held = sum(int(report[report.index(word) + 1]) for word in ("Samples:", "Errors:"))
    return 1000 * held / SAMPLES_A_SECOND / seconds / rate


@click.command(context_settings={"show_default": True})
@click.option("--frames", type=Path, required=True, help="A JPEG, or a folder of them.")
@click.option("--threads", type=int, multiple=True, default=[1, 2], help="Repeats.")
@click.option("--seconds", default=10)
def main(frames: Path, threads: list[int], seconds: int) -> None:
    """Print the rate, the lock time and the cost of a crowded reply, by decoding threads."""
    images, rows = read_frames(frames), []
    thumbnails = list(map(_thumbnail, images))
    for count in threads:
        serve = [sys.executable, "-m", "loadtest.free_backend", "serve", "--threads", count]
        with contextlib.closing(Contestant([*serve, "--port"])) as server:
            server.warm(images)
            with server.turn():
                rate = drive(server.url + SPARSE, images, 6, seconds).rate
                few, many = (
                    drive(server.url + query, images, 1, seconds).median_ms
                    for query in (SPARSE, CROWDED)
                )
                rows.append(
                    {
                        "threads": count,
                        "frames/s": rate,
                        "lock, 1 client, ms": _lock_ms(server, images, 1, seconds),
                        "16 clients": _lock_ms(server, images, 16, seconds),
                        "16, nothing to decode": _lock_ms(server, thumbnails, 16, seconds),
                        "900 boxes add, ms": many - few,
                    }
                )
    click.echo(tabulate(rows, "keys", "github", floatfmt=".3g"))


if __name__ == "__main__":
    main()
