"""`gad-yolo summary`."""

from typing import Any

import click

from gad_yolo.commands.flags import json_flag, print_json, print_table, take
from gad_yolo.core.spec import Architecture
from gad_yolo_training.commands.flags import modules_flag, size_flag
from gad_yolo_training.model.counts import count


@click.command()
@size_flag
@modules_flag
@click.option("--classes", type=click.IntRange(1), default=6, show_default=True)
@json_flag
def command(classes: int, as_json: bool, **flags: Any) -> None:
    """Count a network's parameters and its GFLOPs at 640x640, as the paper does."""
    architecture = take(Architecture, flags)
    parameters, gflops = count(architecture, classes)
    row = architecture.model_dump(include={"size", "modules"})
    row |= {"classes": classes, "parameters": parameters, "gflops": round(gflops, 1)}
    print_json(row) if as_json else print_table([row])
