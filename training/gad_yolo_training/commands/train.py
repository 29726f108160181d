"""`gad-yolo train`."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import torch
import yaml
from torch import distributed

from gad_yolo.backends.selection import open_model
from gad_yolo.commands.flags import json_flag, print_json, take
from gad_yolo.core.errors import BadOption
from gad_yolo.core.files import atomic_write
from gad_yolo.core.memory import keep_freed_memory
from gad_yolo.core.spec import Architecture, ModelSpec, Preprocessing
from gad_yolo.core.validation import parse
from gad_yolo_training.checkpoint import Checkpoint, under
from gad_yolo_training.commands import flags as shared
from gad_yolo_training.data import assembly
from gad_yolo_training.data.sample import BadDataset
from gad_yolo_training.devices import fastest_dtype, torch_device
from gad_yolo_training.model.network import ACTIVATIONS, Network
from gad_yolo_training.model.transfer import load_for_classes
from gad_yolo_training.torch_backend import checkpoint_of
from gad_yolo_training.training.recipe import load_recipe
from gad_yolo_training.training.run_folder import RunFolder
from gad_yolo_training.training.trainer import Run, Trainer

log = logging.getLogger(__name__)
RECIPE_FLAGS = ("epochs", "batch", "rate", "image_size", "patience")


@click.command()
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, default="runs/train", show_default=True, help="The run's folder.")
@click.option("--from", "start", metavar="MODEL", help="Fine-tune this model or checkpoint.")
@click.option("--recipe", help="default, paper, distil, a YAML file, or with --from, finetune.")
@shared.size_flag
@shared.modules_flag
@click.option("--activation", type=click.Choice(list(ACTIVATIONS)), help="[default: silu]")
@shared.classes_flag
@click.option(
    "--group", multiple=True, help="Classes that suppress each other, or 'none'. Repeats."
)
@shared.hold_out_flag
@click.option("--epochs", type=int)
@click.option("--batch", type=int, help="Images in a step, on each device.")
@click.option("--rate", type=float, help="The highest learning rate.")
@click.option("--image-size", type=int, help="The served model's long side.")
@click.option("--patience", type=int, help="Stop after this many epochs without a gain.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change the recipe.")
@click.option("--validate-every", type=click.IntRange(1), default=1, metavar="EPOCHS")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--amp/--no-amp", default=True, help="Mixed precision, where the device gains by it.")
@shared.device_flag
@shared.model_repo_flag
@json_flag
def command(data: Sequence[Path], out: Path, start: str | None, **flags: Any) -> None:
    """Train on one or more labelled sets. Repeat the command to resume a run that was stopped."""
    if os.environ.get("RANK", "0") != "0":
        logging.disable(logging.WARNING)
    device = torch_device(flags["device"])
    model = open_model(start, flags["model_repo"]) if start else None
    source = checkpoint_of(model) if model else None
    architecture = _architecture(flags, source)
    recipe_name = flags["recipe"] or ("finetune" if source else "default")
    if recipe_name == "finetune" and source is None:
        raise BadOption("the finetune recipe needs --from MODEL")
    recipe = load_recipe(recipe_name, architecture.modules, _overrides(flags, source))

    dataset = assembly.assemble(data, flags["classes"])
    assembly.report_warnings(dataset)
    train, validation = assembly.train_and_validation(dataset, flags["hold_out"])
    for name, samples in (("training", train), ("validation", validation)):
        if not any(len(sample.objects) for sample in samples):
            raise BadDataset(f"the {name} images hold no labelled objects")
    values = {
        "classes": dataset.classes,
        "groups": _groups(flags["group"], dataset.classes),
        "architecture": architecture,
        "preprocessing": Preprocessing.for_size(
            recipe.image_size, source.spec.preprocessing.placement if source else "center"
        ),
    }
    spec = parse(ModelSpec, values)

    torch.manual_seed(flags["seed"])
    network = Network(architecture, len(spec.classes), recipe.pgi)
    if source:
        load_for_classes(
            network, under("network", source.tensors), source.spec.classes, spec.classes
        )
    teacher = _teacher(source, spec) if recipe.distillation else None
    dtype = fastest_dtype(device) if flags["amp"] else torch.float32
    log.info(
        "%d images to train and %d to validate, on %s in %s",
        len(train),
        len(validation),
        device,
        dtype,
    )
    origin = f"{model.name}:{model.version}" if model else None
    settings = flags["seed"], device, dtype, flags["validate_every"], origin
    run = Run(spec, recipe, train, validation, RunFolder(out), *settings)
    keep_freed_memory()
    with _process_group(device) as leader:
        trainer = Trainer(run, network, teacher)
        if leader:
            choice = take(assembly.DataChoice, flags | {"data": [path.resolve() for path in data]})
            with atomic_write(run.folder.data) as file:
                file.write(choice.model_dump_json(indent=2).encode())
        progress = trainer.train()
    if leader:
        best = next(row for row in progress.history if row["epoch"] == progress.best_epoch)
        if flags["as_json"]:
            print_json({"best": str(run.folder.best), "last": str(run.folder.last), **best})
        else:
            click.echo(f"{run.folder.best}: epoch {best['epoch']}, mAP50 {best['map50']:.3f}")


def _architecture(flags: dict[str, Any], source: Checkpoint | None) -> Architecture:
    """Trained weights fix everything but the activation."""
    asked = take(Architecture, flags)
    if source is None:
        return asked
    for key in asked.model_fields_set - {"activation"}:
        if getattr(asked, key) != (fixed := getattr(source.spec.architecture, key)):
            raise BadOption(f"--{key}: the model in --from has {fixed}")
    changes = asked.model_dump(exclude_unset=True) | {
        "class_width": source.network().head.class_width
    }
    return source.spec.architecture.model_copy(update=changes)


def _teacher(source: Checkpoint | None, spec: ModelSpec) -> Network:
    if source is None:
        raise BadOption("distillation needs --from MODEL")
    if source.spec.classes != spec.classes:
        wanted = ",".join(source.spec.classes)
        raise BadOption(f"distillation needs the classes of --from, in order: --classes {wanted}")
    return source.network()


def _overrides(flags: dict[str, Any], source: Checkpoint | None) -> dict[str, Any]:
    overrides: dict[str, Any] = {"image_size": source.spec.preprocessing.size} if source else {}
    for change in flags["changes"]:
        key, _, text = change.partition("=")
        try:
            overrides[key.strip()] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise BadOption(f"--set {change}: the value is not valid YAML") from None
    return overrides | {key: flags[key] for key in RECIPE_FLAGS if flags[key] is not None}


def _groups(given: Sequence[str], classes: Sequence[str]) -> Sequence[Sequence[str]]:
    if not given:
        return assembly.vehicle_groups(classes)
    return [[name.strip() for name in group.split(",")] for group in given if group != "none"]


@contextlib.contextmanager
def _process_group(device: torch.device) -> Iterator[bool]:
    """Join the other processes under torchrun, and say whether this one reports."""
    if not distributed.is_torchelastic_launched():
        yield True
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()
