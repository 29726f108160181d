"""The cameras file."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field, InstanceOf

from gad_yolo.cameras.address import Address
from gad_yolo.core.errors import BadOption, GadYoloError
from gad_yolo.core.limits import Limits
from gad_yolo.core.options import CameraId, Fraction, Labels, Options, Tiles
from gad_yolo.core.spec import ModelSpec
from gad_yolo.core.validation import TextLoader, parse, read_yaml
from gad_yolo.core.zones import Zones
from gad_yolo.inference.detector import check_options

O = TypeVar("O", bound=Options)  # noqa: E741


class CameraConfig(Zones):
    id: CameraId
    url: InstanceOf[Address] | None = None
    """A camera without one posts its own frames."""
    fps: Annotated[float, Field(gt=0, le=120)] = 5
    keyframes_only: bool = False
    tiles: Tiles = "off"
    confidence: Fraction | None = None
    classes: Labels = None

    def under(self, options: O) -> O:
        """`options`, with this camera's settings wherever the caller gave none."""
        keys = {"tiles", "confidence", "classes"} - options.model_fields_set
        return options.model_copy(update={key: getattr(self, key) for key in keys})


def read_cameras(path: Path, spec: ModelSpec, limits: Limits) -> list[CameraConfig]:
    document = read_yaml(path, TextLoader)
    if not isinstance(document, dict) or "cameras" not in document:
        raise BadOption(f"{path}: expected `cameras:`, and under it a list")
    entries = document.pop("cameras") or []
    if document or not isinstance(entries, list):
        extra = f", and no key {next(iter(document))!r} beside it" if document else ""
        raise BadOption(f"{path}: expected a list under `cameras:`{extra}")
    cameras: dict[str, CameraConfig] = {}
    for place, entry in enumerate(entries, 1):
        name = entry.get("id") if isinstance(entry, dict) else None
        shown = repr(name[:64]) if isinstance(name, str) and "@" not in name else f"number {place}"
        try:
            camera = _camera(entry, path.resolve().parent)
            check_options(camera.under(Options()), spec, limits)
            if cameras.setdefault(camera.id, camera) is not camera:
                raise BadOption("id: an earlier camera has it too")
        except GadYoloError as error:
            raise BadOption(f"{path}: camera {shown}: {error}") from None
    return list(cameras.values())


def _camera(entry: Any, folder: Path) -> CameraConfig:
    if not isinstance(entry, dict):
        raise BadOption("expected keys such as `id:` and `url:`")
    values = {k: v for k, v in entry.items() if v is not None or k not in CameraConfig.model_fields}
    if not all(isinstance(key, str) and key.replace("-", "_").isidentifier() for key in values):
        raise BadOption("a key is malformed: is the space after a colon missing?")
    if "url" in entry:
        if not isinstance(entry["url"], str) or not entry["url"].strip():
            raise BadOption("url: expected an address; leave it out for a camera that posts")
        try:
            values["url"] = Address.parse(entry["url"], folder)
        except ValueError as error:
            raise BadOption(f"url: {error}") from None
    return parse(CameraConfig, values)
