"""What a caller may ask of one detection."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from gad_yolo.core.validation import Record


def _labels(value: Any) -> Any:
    if isinstance(value, str):
        return [label.strip() for label in value.split(",") if label.strip()] or None
    return value


def _tiles(value: Any) -> Any:
    text = str(value).strip().lower()
    if not re.fullmatch(r"off|auto|[1-9]\d{0,5}x[1-9]\d{0,5}", text, re.ASCII):
        raise ValueError("expected 'off', 'auto' or COLSxROWS, such as 3x2")
    return text


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Number = BeforeValidator(_not_bool)
Fraction = Annotated[float, Field(ge=0, le=1), Number]
Labels = Annotated[Annotated[tuple[str, ...], Field(min_length=1)] | None, BeforeValidator(_labels)]
Tiles = Annotated[str, BeforeValidator(_tiles)]
CameraId = Annotated[str, Field(pattern=r"^[A-Za-z0-9._:-]{1,64}$", coerce_numbers_to_str=True)]


class Options(Record):
    confidence: Fraction | None = Field(
        default=None, description="Lowest score returned. The default is the model's own."
    )
    iou: Fraction = Field(
        default=0.7, description="Overlap above which the weaker of two boxes goes."
    )
    classes: Labels = Field(
        default=None, description="Comma-separated labels to return. Default: all."
    )
    max_detections: Annotated[int, Field(ge=1), Number] = Field(
        default=1000, description="Most boxes for each image."
    )
    tiles: Tiles = Field(default="off", description="`off`, `auto` or `COLSxROWS`.")
