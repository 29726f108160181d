"""`gad-yolo build-engine`."""

from dataclasses import replace
from typing import Any

import click

from gad_yolo.backends.selection import open_model, select, targets
from gad_yolo.commands.flags import json_flag, model_flag, print_json, record_flags, take
from gad_yolo.settings import RuntimeSettings


@click.command()
@model_flag
@record_flags(RuntimeSettings, ["model_repo", "device", "precision", "max_batch", "cache_dir"])
@json_flag
def command(model: str, as_json: bool, **flags: Any) -> None:
    """Build and check TensorRT engines for this GPU: FP16 and FP32, unless --precision names one.

    `serve` finds them if it has the same --cache-dir and --max-batch.
    """
    settings = take(RuntimeSettings, flags)
    opened, tuning = open_model(model, settings.model_repo), settings.tuning
    built = targets(opened, replace(settings.target, backend="tensorrt"))
    for target in built:
        select(opened, target, tuning)
        click.echo(f"{target}: built and checked, in {tuning.cache}", err=as_json)
    if as_json:
        print_json({"cache": str(tuning.cache), "engines": list(map(vars, built))})
