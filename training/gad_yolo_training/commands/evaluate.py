"""`gad-yolo evaluate`."""

import logging
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gad_yolo.backends.selection import open_model, select
from gad_yolo.commands.flags import json_flag, print_json, print_table, record_flags, take
from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import BadOption
from gad_yolo.core.options import Options
from gad_yolo.core.repository import DEFAULT_MODEL
from gad_yolo.inference.detector import Detector
from gad_yolo.settings import RuntimeSettings
from gad_yolo_training.commands import flags as shared
from gad_yolo_training.data import assembly
from gad_yolo_training.data.sample import Labels, Sample
from gad_yolo_training.evaluation import prediction
from gad_yolo_training.evaluation.matching import confusion
from gad_yolo_training.evaluation.remote import RemoteModel
from gad_yolo_training.evaluation.scoring import score

log = logging.getLogger(__name__)
HEADLINE = ("precision", "recall", "map50", "map50_95")
PAPER_SHAPE = (640, 640)


@click.command()
@click.argument("data", nargs=-1, required=True, type=Path)
@click.option(
    "--model",
    "models",
    multiple=True,
    default=[DEFAULT_MODEL],
    help="A model, a checkpoint or a service's URL. Repeats.  [default: traffic-t]",
)
@click.option("--split", help="Default: val, or the only split.")
@shared.hold_out_flag
@shared.classes_flag
@click.option(
    "--protocol",
    type=click.Choice(["served", "paper"]),
    default="served",
    help="paper: 640x640, confidence 0.001, IoU 0.7, 300 boxes, ignored regions dropped.",
)
@click.option("--plots", type=Path, metavar="DIR", help="Draw PR curves and a confusion matrix.")
@click.option("--api-key", envvar="GAD_YOLO_API_KEY", help="For a service.")
@record_flags(Options, ["tiles"], environment=False)
@record_flags(RuntimeSettings)
@json_flag
def command(data: Sequence[Path], models: Sequence[str], protocol: str, **flags: Any) -> None:
    """Measure precision, recall and mAP, by class, object size and image density."""
    dataset = assembly.assemble(data, flags["classes"])
    assembly.report_warnings(dataset)
    samples, classes = (
        assembly.evaluation_samples(dataset, flags["split"], flags["hold_out"]),
        dataset.classes,
    )
    if protocol == "paper":
        samples = [replace(sample, ignored=Labels.of([])) for sample in samples]
    reports = []
    for place, model in enumerate(models, 1):
        found = _predict(model, samples, protocol == "paper", flags)
        if missing := [name for name in classes if name not in found[0].classes]:
            if len(missing) == len(classes):
                raise BadOption(f"{model} has none of the set's classes: map them with --classes")
            log.warning("%s lacks %s, which score 0: see --classes", model, ", ".join(missing))
        found = [prediction.in_classes(boxes, classes) for boxes in found]
        result = score(samples, found, classes)
        reports.append({"model": model, **result.figures})
        if flags["plots"]:
            from gad_yolo_training import plots  # Matplotlib takes half a second to load.

            folder = flags["plots"] / str(place) if len(models) > 1 else flags["plots"]
            threshold = result.figures["best_confidence"] or 0.25
            matrix = confusion(samples, found, len(classes), threshold)
            plots.plot_precision_recall(result.curves, folder / "precision-recall.png")
            plots.plot_confusion(matrix, classes, threshold, folder / "confusion.png")
    if flags["as_json"]:
        print_json(reports[0] if len(reports) == 1 else {"models": reports})
    else:
        print_table(_breakdown(reports[0]) if len(reports) == 1 else _comparison(reports))


def _predict(
    model: str, samples: Sequence[Sample], paper: bool, flags: dict[str, Any]
) -> list[Detections]:
    tiles = take(Options, {"tiles": flags["tiles"]}).tiles
    options = (prediction.PAPER if paper else prediction.SERVED).model_copy(update={"tiles": tiles})
    if model.startswith(("http://", "https://")):
        if paper:
            raise BadOption("a service keeps its own input shapes: give --protocol paper a model")
        return RemoteModel(model, flags["api_key"]).predict(samples, options)
    settings = take(RuntimeSettings, flags)
    opened = open_model(model, settings.model_repo)
    spec = opened.spec
    if paper:
        square = spec.preprocessing.model_copy(update={"shapes": (PAPER_SHAPE,)})
        spec = spec.model_copy(update={"preprocessing": square, "groups": ()})
    backend = select(opened, settings.target, settings.tuning).backend
    detector = Detector(spec, backend, settings.limits)
    return prediction.predict(detector, samples, options, settings.threads)


def _breakdown(report: dict[str, Any]) -> list[dict[str, Any]]:
    parts = {"all": report} | {
        f"{key}: {name}": figures
        for key in ("classes", "sizes", "density")
        for name, figures in report[key].items()
    }
    columns = "images", "boxes", *HEADLINE, "best_confidence"
    return [{"": name, **{key: part.get(key) for key in columns}} for name, part in parts.items()]


def _comparison(reports: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each model. Those that differ only in `seedN` also get their mean and spread."""
    rows, repeats = [], defaultdict(list)
    for report in reports:
        sizes = {band: figures["map50_95"] for band, figures in report["sizes"].items()}
        rows.append({key: report[key] for key in ("model", *HEADLINE)} | sizes)
        repeats[re.sub(r"seed\d+", "seed*", report["model"])].append(rows[-1])
    for name, group in repeats.items():
        if len(group) > 1:
            columns = {key: [row[key] for row in group] for key in list(group[0])[1:]}
            summary = {
                key: f"{statistics.mean(values):.4f} ± {statistics.stdev(values):.4f}"
                for key, values in columns.items()
                if None not in values
            }
            rows.append({"model": name, **summary})
    return rows
