"""A version's `manifest.json`: everything that the service needs to know about a model."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gad_yolo.core.spec import ModelSpec
from gad_yolo.core.validation import Record

FORMAT_VERSION = 1
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
"""Model names, versions and file names. None of them can lead out of its folder."""
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
Precision = Literal["fp32", "fp16", "int8"]


class StoredFile(Record):
    file: Name
    sha256: str


class Variant(StoredFile):
    accuracy: dict[str, float] | None = None
    """Measured at export, on the validation images."""


class Probe(Record):
    """One module alone, with strong random weights."""

    arrays: StoredFile
    """An `.npz` of `input`, torch's `output`, and the module's weights."""
    graphs: dict[Precision, StoredFile]


class Manifest(ModelSpec):
    format_version: int = FORMAT_VERSION
    origin: str
    licence: str
    weights: StoredFile
    variants: dict[Precision, Variant]
    cpu_precision: Precision
    """The variant that a CPU serves unless the user names another."""
    probes: dict[Name, Probe]
    known_answer: StoredFile
    """An `.npz` of one network `input` and, under each precision's name, its candidates."""

    @model_validator(mode="after")
    def _has_cpu_variant(self) -> Self:
        if self.cpu_precision not in self.variants:
            raise ValueError(f"cpu_precision {self.cpu_precision} is not among the variants")
        return self

    def files(self) -> list[StoredFile]:
        probes = [
            f for probe in self.probes.values() for f in (probe.arrays, *probe.graphs.values())
        ]
        return [self.weights, *self.variants.values(), *probes, self.known_answer]
