"""Times every way in, on frames of many kinds: `python -m loadtest.ways_in --help`"""

import asyncio
import base64
import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import click
import httpx
import numpy as np
from PIL import Image
from tabulate import tabulate

from gad_yolo import Detector
from loadtest.client import flat_out
from loadtest.contestant import Contestant

SIZES = {"352x288": (352, 288), "720p": (1280, 720), "4K": (3840, 2160)}
PROGRAM = [sys.executable, "-m", "gad_yolo"]
MANY = 10


def _frames(crowded: Image.Image) -> dict[str, bytes]:
    """The empty road is grey with a sensor's noise."""
    frames = {}
    for name, size in SIZES.items():
        grey = np.random.default_rng(0).integers(108, 114, (*size[::-1], 1), np.uint8).repeat(3, 2)
        scenes = {"crowded": crowded.resize(size), "empty": Image.fromarray(grey)}
        for scene, form in (("crowded", "JPEG"), ("empty", "JPEG"), ("crowded", "PNG")):
            scenes[scene].save(data := io.BytesIO(), form, quality=85, compress_level=1)
            frames[f"{name} {form}, {scene}"] = data.getvalue()
    return frames


def _median_ms(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def _calls(url: str, frame: bytes, detector: Detector, seconds: float) -> dict[str, float]:
    """Milliseconds a frame, for one caller unless it says otherwise."""
    body = {"images": [base64.b64encode(frame).decode()]}
    copies = min(MANY, (60 << 20) // len(frame))
    with httpx.Client(timeout=60, trust_env=False) as client:
        requests = {
            "raw": client.build_request("POST", url, content=frame),
            "multipart": client.build_request("POST", url, files={"a": frame}),
            "JSON": client.build_request("POST", url, json=body),
            "camera": client.build_request("POST", f"{url}?camera_id=posting", content=frame),
            "tiles": client.build_request("POST", f"{url}?tiles=auto", content=frame),
            "many": client.build_request("POST", url, files=[("a", frame)] * copies),
        }
        row = {}
        for name, request in requests.items():
            request.read()
            row[name] = _median_ms(lambda: client.send(request).raise_for_status(), seconds)  # noqa: B023
    row["many"] /= copies
    row["Detector"] = _median_ms(lambda: detector(frame), seconds)
    for clients in (6, 60):
        row[f"{clients} clients"] = 1000 / asyncio.run(flat_out(url, [frame], clients, seconds))[1]
    return row


def _write_set(folder: Path, frame: bytes, count: int) -> None:
    """A folder of images, a COCO file with 50 boxes for each, and a video."""
    (folder / "val").mkdir(parents=True)
    picture = Image.open(io.BytesIO(frame))
    with av.open(str(folder / "road.mp4"), "w") as video:
        stream = video.add_stream("libx264", 25, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = picture.size
        for index in range(count):
            (folder / "val" / f"{index}.jpg").write_bytes(frame)
            moved = picture.rotate(0, translate=(index % 50, 0))
            video.mux(stream.encode(av.VideoFrame.from_image(moved)))
        video.mux(stream.encode(None))
    boxes = [
        {"image_id": index, "category_id": 1, "bbox": [place * 20, 300, 30, 30]}
        for index in range(count)
        for place in range(50)
    ]
    images = [{"id": index, "file_name": f"{index}.jpg"} for index in range(count)]
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
    (folder / "val.json").write_text(json.dumps(labels))


def _commands(folder: Path) -> dict[str, float]:
    """Seconds from start to exit."""
    row = {}
    for name, arguments in {
        "detect, folder": ["detect", "val"],
        "detect, video": ["detect", "road.mp4"],
        "evaluate": ["evaluate", "val.json"],
        "dataset": ["dataset", "val.json"],
    }.items():
        started = time.perf_counter()
        subprocess.run([*PROGRAM, *arguments], cwd=folder, capture_output=True, check=True)
        row[name] = time.perf_counter() - started
    return row


@click.command(context_settings={"show_default": True})
@click.argument("crowded", type=Path)
@click.option("--seconds", default=0.4, help="The least time for each figure.")
def main(crowded: Path, seconds: float) -> None:
    """CROWDED is a frame full of vehicles, which is scaled to each size."""
    frames, detector = _frames(Image.open(crowded)), Detector.load(device="cpu")
    with tempfile.TemporaryDirectory() as name:
        (cameras := Path(name, "cameras.yaml")).write_text("cameras: [{id: posting}]")
        serve = [*PROGRAM, "serve", "--device", "cpu", "--cameras", cameras, "--port"]
        with contextlib.closing(Contestant(serve)) as server:
            server.warm([frames["720p JPEG, crowded"]])
            with server.turn():
                rows = [
                    {"ms a frame": kind, **_calls(server.url, frame, detector, seconds)}
                    for kind, frame in frames.items()
                ]
        click.echo(tabulate(rows, "keys", "github", floatfmt=".3g") + "\n")
        rows = []
        for count in (40, 400):
            _write_set(folder := Path(name, str(count)), frames["720p JPEG, crowded"], count)
            rows.append({"seconds": f"{count} frames of 720p", **_commands(folder)})
        click.echo(tabulate(rows, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
