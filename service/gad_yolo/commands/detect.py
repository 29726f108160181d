"""`gad-yolo detect`."""

import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from gad_yolo.commands.flags import model_flag, record_flags, take
from gad_yolo.core.errors import BadImage, TooLarge
from gad_yolo.core.options import Options
from gad_yolo.inference.bulk import detect_all
from gad_yolo.media.drawn_files import DrawnFiles
from gad_yolo.media.inputs import count_frames, find_files, read_frames
from gad_yolo.settings import RuntimeSettings

log = logging.getLogger(__name__)


@click.command()
@click.argument("sources", nargs=-1, required=True, type=Path)
@click.option("--draw", type=Path, metavar="DIR", help="Write drawn images and videos here.")
@click.option("--json", "as_json", is_flag=True, hidden=True)
@model_flag
@record_flags(Options, environment=False)
@record_flags(RuntimeSettings)
def command(sources: list[Path], draw: Path | None, model: str, **flags: Any) -> None:
    """Find objects in images, folders or videos, and print a line of JSON for each frame.

    A file that cannot be read gets a line with `error`. The rest are done, and the exit code is 1.
    """
    options, files = take(Options, flags), find_files(sources, skip=draw)
    drawn = DrawnFiles(draw, files) if draw else None
    settings = take(RuntimeSettings, flags)
    detector, failures = settings.load(model), 0
    frames = ((frame, frame.source) for path in files for frame in read_frames(path))
    with (
        contextlib.closing(drawn) if drawn else contextlib.nullcontext(),
        logging_redirect_tqdm(),
        tqdm(total=count_frames(files), unit="frame", disable=None) as bar,
    ):
        for frame, future in detect_all(detector, frames, options, settings.threads):
            try:
                line = (found := future.result()).to_dict()
                if drawn:
                    drawn.add(frame, found)
            except (BadImage, TooLarge) as error:
                line = {"error": {"code": error.code, "message": str(error)}}
                log.error("%s: %s", frame.path, error)
                failures += 1
            click.echo(json.dumps(frame.identity() | line))
            bar.update()
    if failures:
        raise SystemExit(1)
