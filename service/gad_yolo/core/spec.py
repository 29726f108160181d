"""What travels with a set of weights: its classes, its architecture and its preprocessing."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from gad_yolo.core.validation import Record

STRIDES = (8, 16, 32)
Side = Annotated[int, Field(ge=32, le=4096, multiple_of=32)]
Placement = Literal["center", "top-left"]
Shape = tuple[Side, Side]
"""Width and height of a network input."""


class Architecture(Record):
    size: Literal["t", "s", "c"] = "t"
    modules: str = "GAD"
    """Any of G (Ghost-MSConv), A (MLCA) and D (DySample), or `none` for plain YOLOv9."""
    activation: Literal["silu", "hardswish", "relu"] = "silu"
    class_width: int | None = None
    """Channels of the head's class branch, where they do not follow from the class count."""

    @field_validator("modules")
    @classmethod
    def _canonical(cls, modules: str) -> str:
        letters = "" if modules.lower() == "none" else modules.upper().replace("+", "")
        if set(letters) - set("GAD"):
            raise ValueError("expected 'none', or any of the letters G, A and D")
        return "".join(letter for letter in "GAD" if letter in letters) or "none"


class Preprocessing(Record):
    shapes: Annotated[tuple[Shape, ...], Field(min_length=1)]
    pad_value: Annotated[int, Field(ge=0, le=255)] = 114
    placement: Placement = "center"

    @classmethod
    def for_size(cls, size: int, placement: Placement = "center") -> Self:
        """Shapes for 16:9, 4:3 and square frames, and their portrait forms."""
        wide = [(size, math.ceil(size * ratio / 32) * 32) for ratio in (9 / 16, 3 / 4, 1)]
        shapes = dict.fromkeys([*wide, *(shape[::-1] for shape in wide)])
        return cls(shapes=tuple(shapes), placement=placement)

    @property
    def size(self) -> int:
        """The length that a frame's long side is scaled to."""
        return max(map(max, self.shapes))

    @model_validator(mode="after")
    def _fits_every_frame(self) -> Self:
        if (self.size, self.size) not in self.shapes:
            raise ValueError(f"shapes must include the square {self.size}x{self.size}")
        return self


class ModelSpec(Record):
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    groups: tuple[tuple[str, ...], ...] = ()
    """Classes of one group suppress each other, so that a vehicle gets one box."""
    architecture: Architecture
    preprocessing: Preprocessing
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.25

    @model_validator(mode="after")
    def _groups_name_classes(self) -> Self:
        if unknown := {name for group in self.groups for name in group} - set(self.classes):
            raise ValueError(f"groups name unknown classes: {', '.join(sorted(unknown))}")
        return self


def anchor_count(width: int, height: int) -> int:
    """How many places the head looks at, in an input of this size."""
    return sum(width * height // stride**2 for stride in STRIDES)


def group_ids(classes: Sequence[str], groups: Sequence[Sequence[str]]) -> list[int]:
    """For each class, the id of the first class of its group, or its own id."""
    leaders = {name: group[0] for group in groups for name in group}
    return [classes.index(leaders.get(name, name)) for name in classes]
