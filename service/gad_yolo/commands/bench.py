"""`gad-yolo bench`."""

import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gad_yolo.backends.selection import describe_failure, open_model
from gad_yolo.backends.survey import host_targets
from gad_yolo.commands.flags import (
    json_flag,
    model_flag,
    print_json,
    print_table,
    record_flags,
    take,
)
from gad_yolo.core.errors import BadOption
from gad_yolo.inference.benchmark import Benchmark
from gad_yolo.settings import RuntimeSettings

log = logging.getLogger(__name__)
CPU_PROTOCOL, GPU_PROTOCOL = (5, 50), (100, 1000)
"""Warm-ups and timed passes. The second is that of the paper's table 12."""


@click.command()
@model_flag
@click.option(
    "--batch", type=click.IntRange(1, 256), multiple=True, default=(1, 8), help="Repeats."
)
@click.option("--shape", metavar="WxH", help="One of the model's shapes. Default: that for 16:9.")
@click.option("--image", type=Path, help="The frame to decode. Default: a JPEG 1920 px wide.")
@click.option("--warmups", type=click.IntRange(0), help="Default: 100 on a GPU, 5 on a CPU.")
@click.option("--passes", type=click.IntRange(1), help="Default: 1000 on a GPU, 50 on a CPU.")
@record_flags(RuntimeSettings)
@json_flag
def command(model: str, shape: str | None, image: Path | None, **flags: Any) -> None:
    """Time every back end of this host: the network alone, and with decoding and NMS.

    On a GPU, eager torch is timed too, as the baseline.
    """
    settings = take(RuntimeSettings, flags)
    opened = open_model(model, settings.model_repo)
    shapes = {
        f"{width}x{height}": (width, height) for width, height in opened.spec.preprocessing.shapes
    }
    if shape is not None and shape not in shapes:
        raise BadOption(f"--shape: the model has {', '.join(shapes)}")
    found = host_targets(opened, settings.target)
    runs = [(target.backend, target, settings.tuning) for target in found]
    runs += [
        ("torch-eager", target, replace(settings.tuning, cuda_graphs=False))
        for target in found
        if target.backend == "torch" and target.device != "cpu"
    ]
    rows, failed = [], False
    for name, target, tuning in runs:
        log.info("timing %s %s on %s", name, target.precision, target.device)
        warmups, passes = CPU_PROTOCOL if target.device == "cpu" else GPU_PROTOCOL
        counts = (
            warmups if flags["warmups"] is None else flags["warmups"],
            flags["passes"] or passes,
        )
        inputs = shapes.get(shape or ""), image, flags["batch"]
        benchmark = Benchmark(model, settings.model_repo, *inputs, *counts)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                timed = process.submit(benchmark.run, target, tuning).result()
                rows += [{**vars(target), "backend": name, **row} for row in timed]
            except Exception as error:
                log.error("%s failed: %s", target, describe_failure(error))
                failed = True
    if flags["as_json"]:
        print_json({"model": f"{opened.name}:{opened.version}", "rows": rows})
    else:
        print_table(rows)
    if failed:
        raise SystemExit(1)
