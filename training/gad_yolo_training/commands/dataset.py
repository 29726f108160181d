"""`gad-yolo dataset`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click

from gad_yolo.commands.flags import json_flag, print_json, print_table
from gad_yolo_training.commands.flags import classes_flag
from gad_yolo_training.data import assembly, report
from gad_yolo_training.data.frames import spread

log = logging.getLogger(__name__)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=Path)
@classes_flag
@click.option("--draw", type=Path, metavar="DIR", help="Draw some images with their labels.")
@click.option("--samples", type=click.IntRange(1), default=8, help="How many, for each split.")
@json_flag
def command(
    paths: Sequence[Path], classes: str | None, draw: Path | None, samples: int, as_json: bool
) -> None:
    """Check labelled sets, and count their images and boxes. The images may be absent."""
    dataset = assembly.assemble(paths, classes)
    warnings = [*dataset.warnings, *report.leaks(dataset)]
    splits = {name: split for name, split in dataset.splits.items() if split}
    for name, split in splits.items():
        present = [sample for sample in split if sample.image.is_file()]
        assembly.with_images(present)
        if len(present) < len(split):
            warnings.append(
                f"{name}: {len(split) - len(present)} of {len(split)} images are absent"
            )
        if draw:
            for place, sample in enumerate(spread(present, samples), 1):
                target = draw / f"{name}-{place}-{sample.image.stem}.jpg"
                report.draw_sample(sample, dataset.classes, target)
    for warning in warnings:
        log.warning("warning: %s", warning)
    total = report.describe(dataset.samples, dataset.classes)
    parts = {name: report.describe(split, dataset.classes) for name, split in splits.items()}
    if as_json:
        print_json({**total, "splits": parts, "warnings": warnings})
        return
    columns, rows = {**parts, "all": total} if len(parts) > 1 else parts, []
    for key, value in total.items():
        for inner in value if isinstance(value, dict) else [None]:
            cells = {
                name: c[key] if inner is None else c[key][inner] for name, c in columns.items()
            }
            rows.append({"": key if inner is None else f"{key}: {inner}", **cells})
    print_table(rows)
