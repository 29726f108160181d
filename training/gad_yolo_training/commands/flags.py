"""Flags that the training commands share."""

from pathlib import Path

import click

classes_flag = click.option(
    "--classes",
    metavar="LIST",
    help="Select, rename and merge classes, as in 'car=car+van,bus,truck=*truck*'.",
)
hold_out_flag = click.option(
    "--hold-out",
    metavar="SCENES",
    help="Comma-separated scenes of the training split to validate on.",
)
modules_flag = click.option("--modules", help="Any of G, A and D, or none.  [default: GAD]")
size_flag = click.option("--size", type=click.Choice(["t", "s", "c"]), help="[default: t]")
device_flag = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
model_repo_flag = click.option(
    "--model-repo", type=Path, envvar="GAD_YOLO_MODEL_REPO", help="[default: ./model_repo]"
)
