"""`gad-yolo import`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gad_yolo.commands.flags import take
from gad_yolo.core.errors import BadOption
from gad_yolo.core.memory import keep_freed_memory
from gad_yolo.core.spec import Architecture
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.commands import flags as shared
from gad_yolo_training.data.frames import sample_frames
from gad_yolo_training.data.sample import TRAFFIC_CLASSES
from gad_yolo_training.devices import torch_device
from gad_yolo_training.importing.conversion import convert
from gad_yolo_training.importing.libreyolo import read_libreyolo

FRAMES = 128


@click.command()
@click.argument("source", type=Path)
@click.option("--out", type=Path, required=True, help="The .safetensors checkpoint to write.")
@click.option("--frames", type=Path, multiple=True, help="Unlabelled images, folders or videos.")
@shared.modules_flag
@click.option("--classes", metavar="LIST", help="Default: the six traffic classes, or else all.")
@click.option("--steps", type=click.IntRange(0), default=600, show_default=True, help="Of fitting.")
@shared.device_flag
def command(source: Path, out: Path, classes: str | None, steps: int, **flags: Any) -> None:
    """Turn a trained YOLOv9 into GAD-YOLO, without labels.

    SOURCE is a LibreYOLO file such as LibreYOLO9c.pt, or a checkpoint trained with --modules none.
    """
    modules = take(Architecture, flags).modules
    if out.suffix != ".safetensors" or out.exists():
        raise BadOption("--out must name a new file that ends in .safetensors")
    if "G" in modules and not flags["frames"]:
        raise BadOption("Ghost-MSConv is fitted on a few frames: give --frames, or --modules AD")
    plain = Checkpoint.load(source) if source.suffix == ".safetensors" else read_libreyolo(source)
    wanted = (
        TRAFFIC_CLASSES if set(TRAFFIC_CLASSES) <= set(plain.spec.classes) else plain.spec.classes
    )
    if classes:
        wanted = tuple(dict.fromkeys(name.strip() for name in classes.split(",")))
    size = plain.spec.preprocessing.size
    frames = sample_frames(flags["frames"], FRAMES, size) if "G" in modules else []
    keep_freed_memory()
    converted = convert(plain, modules, wanted, frames, steps, torch_device(flags["device"]))
    replace(converted, notes={"origin": f"imported from {source.name}"}).save(out)
    click.echo(
        f"{out}: size {plain.spec.architecture.size}, modules {modules}, {len(wanted)} classes"
    )
