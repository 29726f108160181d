"""Boxes from traffic cameras: `Detector.load()` gives the embedded model."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gad_yolo.core.detections import Detections
    from gad_yolo.core.errors import GadYoloError
    from gad_yolo.inference.detector import Detector

__version__ = "0.1.0"
__all__ = ["Detections", "Detector", "GadYoloError"]

_HOMES = {
    "Detections": "gad_yolo.core.detections",
    "Detector": "gad_yolo.inference.detector",
    "GadYoloError": "gad_yolo.core.errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps `gad-yolo --help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
