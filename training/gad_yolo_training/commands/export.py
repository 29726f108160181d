"""`gad-yolo export`."""

import gc
import re
from pathlib import Path
from typing import Any

import click

from gad_yolo.backends.selection import open_located
from gad_yolo.commands.flags import json_flag, print_json
from gad_yolo.core.errors import BadOption
from gad_yolo.core.manifest import NAME_PATTERN
from gad_yolo.core.repository import DEFAULT_REPOSITORY, locate
from gad_yolo.core.spec import ModelSpec
from gad_yolo_training.commands import flags as shared
from gad_yolo_training.data import assembly
from gad_yolo_training.data.frames import sample_frames, spread
from gad_yolo_training.data.sample import Sample
from gad_yolo_training.export.publish import Release, publish
from gad_yolo_training.torch_backend import checkpoint_of
from gad_yolo_training.training.run_folder import RunFolder


@click.command()
@click.argument("checkpoint")
@click.option("--name", required=True, help="The model's name in the repository.")
@click.option("--data", type=Path, multiple=True, help="Labelled sets. Default: those of the run.")
@shared.classes_flag
@shared.hold_out_flag
@click.option("--frames", type=Path, multiple=True, help="Unlabelled frames, in place of --data.")
@click.option("--calibration-frames", type=click.IntRange(1), default=128, show_default=True)
@click.option("--known-frame", type=Path, help="The frame to store. Default: a training frame.")
@click.option("--int8/--no-int8", default=True, help="Also calibrate an INT8 variant.")
@click.option("--origin", help="Where the weights come from.")
@click.option("--licence", default="not stated", help="The terms of the weights.")
@click.option("--version", type=click.IntRange(1), help="Default: one after the newest.")
@shared.model_repo_flag
@json_flag
def command(checkpoint: str, name: str, model_repo: Path | None, **flags: Any) -> None:
    """Check a checkpoint's ONNX graphs against torch, and publish them as a new version.

    CHECKPOINT may also be a run's folder, which stands for its best weights.
    """
    if not re.fullmatch(NAME_PATTERN, name):
        raise BadOption("--name: use up to 64 letters, digits and ._-, starting with no symbol")
    # Tracing makes millions of objects that stay alive, and collecting them often takes seconds.
    gc.set_threshold(100_000)
    repository = model_repo or DEFAULT_REPOSITORY
    known_models = repository if repository.is_dir() else None
    path = locate(checkpoint, known_models)
    run, weights = RunFolder(path.parent), checkpoint_of(open_located(path))
    size, count = weights.spec.preprocessing.size, flags["calibration_frames"]
    validation: list[Sample] = []
    if flags["frames"]:
        frames = sample_frames(flags["frames"], count, size)
    else:
        train, validation = _labelled(_choice(run, flags), weights.spec)
        frames = sample_frames([sample.image for sample in spread(train, count)], count, size)
    origin = flags["origin"] or weights.notes.get("origin", "trained with gad-yolo")
    known = flags["known_frame"] or frames[0]
    release = Release(
        weights, name, origin, flags["licence"], frames, known, validation, flags["int8"]
    )
    model = publish(release, repository, flags["version"])
    if flags["as_json"]:
        print_json(
            {
                "name": name,
                "version": model.version,
                "folder": str(model.folder),
                **model.spec.model_dump(mode="json"),
            }
        )
    else:
        click.echo(f"{model.folder}: published, with {model.spec.cpu_precision} as the CPU default")


def _choice(run: RunFolder, flags: dict[str, Any]) -> assembly.DataChoice:
    if flags["data"]:
        return assembly.DataChoice(
            data=flags["data"], classes=flags["classes"], hold_out=flags["hold_out"]
        )
    if not run.data.is_file():
        raise BadOption("export needs real frames: give --data, or --frames if they have no labels")
    return assembly.DataChoice.model_validate_json(run.data.read_bytes())


def _labelled(choice: assembly.DataChoice, spec: ModelSpec) -> tuple[list[Sample], list[Sample]]:
    dataset = assembly.assemble(choice.data, choice.classes)
    shared_names = {name: name for name in dataset.classes if name in spec.classes}
    if not shared_names:
        raise BadOption(f"the set has none of the classes {', '.join(spec.classes)}: use --classes")
    dataset = dataset.relabelled(shared_names, spec.classes)
    return assembly.train_and_validation(dataset, choice.hold_out)
