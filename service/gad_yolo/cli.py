"""The `gad-yolo` program. A command's module is imported only when that command is called."""

import pkgutil
from typing import Any

import click

from gad_yolo import __version__, logs
from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.extras import needs_extra

SERVICE, TRAINING = "gad_yolo.commands", "gad_yolo_training.commands"
COMMANDS = {
    "serve": (SERVICE, "Run the service."),
    "detect": (SERVICE, "Find objects in images, folders or videos."),
    "summary": (TRAINING, "Count a network's parameters and operations."),
    "dataset": (TRAINING, "Check a labelled set."),
    "label": (TRAINING, "Have a large model label frames."),
    "import": (TRAINING, "Turn a trained YOLOv9 into GAD-YOLO."),
    "train": (TRAINING, "Train or fine-tune a model."),
    "evaluate": (TRAINING, "Measure the accuracy of models."),
    "export": (TRAINING, "Publish weights as a new version."),
    "build-engine": (SERVICE, "Build TensorRT engines ahead of time."),
    "verify": (SERVICE, "Check every back end on this host."),
    "bench": (SERVICE, "Measure latency, FPS and memory."),
}


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = {"import": "import_weights"}.get(cmd_name, cmd_name.replace("-", "_"))
        with needs_extra("train"):
            return pkgutil.resolve_name(f"{COMMANDS[cmd_name][0]}.{module}:command")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, about) for name, (_, about) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        logs.configure("plain")
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            error.ctx = None  # One line, without the usage text.
            raise
        except BrokenPipeError:
            raise
        except (GadYoloError, OSError) as error:
            raise click.ClickException(logs.printable(str(error))) from None


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Boxes from traffic cameras."""
