"""`gad-yolo serve`."""

from typing import Any

import click

from gad_yolo import logs
from gad_yolo.api.server import serve
from gad_yolo.cluster.launch import serve_on_ray
from gad_yolo.commands.flags import record_flags, take
from gad_yolo.settings import Settings


@click.command()
@record_flags(Settings)
def command(**flags: Any) -> None:
    """Run the service.

    Each flag is also an environment variable: --api-key is GAD_YOLO_API_KEY, and so on.
    """
    settings = take(Settings, flags)
    logs.configure(settings.log_format)
    (serve_on_ray if settings.ray else serve)(settings)
