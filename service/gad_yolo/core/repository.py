"""The model repository: `<name>/<version>/manifest.json` and the files that it lists."""

import hashlib
import io
import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gad_yolo.core.errors import BadModel
from gad_yolo.core.manifest import FORMAT_VERSION, NAME_PATTERN, Manifest, StoredFile
from gad_yolo.core.spec import ModelSpec
from gad_yolo.core.validation import parse

DEFAULT_MODEL = "traffic-t"
UNNUMBERED = "0"
"""The version of a model whose folder is not `<name>/<number>`."""
BEST_CHECKPOINT = "best.safetensors"
DEFAULT_REPOSITORY = Path("model_repo")
_PACKAGE = Path(__file__).parents[1]
EMBEDDED = _PACKAGE / "model_repo"
if not EMBEDDED.is_dir():  # A checkout keeps it at its root, and the wheel inside the package.
    EMBEDDED = _PACKAGE.parents[1] / "model_repo"

Arrays = dict[str, NDArray[Any]]


class Model(Protocol):
    """Weights that a back end can serve and be proved on: a stored version, or a checkpoint."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def spec(self) -> ModelSpec: ...
    def probes(self) -> dict[str, Arrays]: ...
    @property
    def known_answer(self) -> Arrays: ...


@dataclass(frozen=True)
class StoredModel:
    folder: Path
    spec: Manifest

    @classmethod
    def open(cls, folder: Path) -> "StoredModel":
        """Read the manifest and check every file against its hash."""
        path = folder / "manifest.json"
        try:
            values = json.loads(path.read_bytes())
            newer = values["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise BadModel(f"{path} is missing or damaged: {error}") from None
        if newer:
            raise BadModel(
                f"{path} has format {values['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade gad-yolo"
            )
        model = cls(Path(os.path.abspath(folder)), parse(Manifest, values, str(path), BadModel))
        for stored in model.spec.files():
            model.read(stored)
        return model

    @property
    def name(self) -> str:
        """From the path, as the version is, so that copying a folder is enough to rename it."""
        return (self.folder.parent if self.version != UNNUMBERED else self.folder).name

    @property
    def version(self) -> str:
        return self.folder.name if self.folder.name.isdigit() else UNNUMBERED

    def read(self, stored: StoredFile) -> bytes:
        path = self.folder / stored.file
        try:
            data = path.read_bytes()
        except OSError as error:
            raise BadModel(f"{path}: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != stored.sha256:
            raise BadModel(f"{path} does not match the hash in its manifest")
        return data

    def graph(self, precision: str) -> StoredFile:
        for name, variant in self.spec.variants.items():
            if name == precision:
                return variant
        known = ", ".join(self.spec.variants)
        raise BadModel(f"{self.name}:{self.version} has no {precision} variant, only {known}")

    def probe_graph(self, name: str, precision: str) -> StoredFile:
        """INT8 leaves the probed operators in FP32."""
        return self.spec.probes[name].graphs["fp16" if precision == "fp16" else "fp32"]

    def probes(self) -> dict[str, Arrays]:
        return {name: self._arrays(probe.arrays) for name, probe in self.spec.probes.items()}

    @cached_property
    def known_answer(self) -> Arrays:
        return self._arrays(self.spec.known_answer)

    def _arrays(self, stored: StoredFile) -> Arrays:
        return dict(np.load(io.BytesIO(self.read(stored))))


def versions(folder: Path) -> list[int]:
    """The versions in a model's folder, oldest first."""
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    return sorted(int(name) for name in names if re.fullmatch(r"[1-9][0-9]*", name))


def locate(reference: str, repository: Path | None = None) -> Path:
    """The version's folder or the checkpoint that `name`, `name:version` or a path stands for.

    A name is looked up in the repository, then among the embedded models. A name or a model's
    folder means its newest version, and a training run's folder its best checkpoint.
    """
    named = re.fullmatch(f"({NAME_PATTERN})(?::({NAME_PATTERN}))?", reference)
    if repository is not None and not repository.is_dir():
        raise BadModel(f"the model repository {repository} is not a folder")
    roots = [repository or DEFAULT_REPOSITORY, EMBEDDED]
    if named:
        for folder in (root / named[1] for root in roots):
            stored = list(map(str, versions(folder)))
            if stored and (named[2] or stored[-1]) in stored:
                return folder / (named[2] or stored[-1])
    path = Path(reference)
    if (path / "manifest.json").is_file():
        return path
    for checkpoint in (path, path / BEST_CHECKPOINT):
        if checkpoint.suffix == ".safetensors" and checkpoint.is_file():
            return checkpoint
    if versions(path):
        return path / str(versions(path)[-1])
    known = {f"{f.name}:{v}" for root in roots for f in root.glob("*") for v in versions(f)}
    raise BadModel(
        f"no model {reference!r}: give a model's folder, a checkpoint, or one of "
        f"{', '.join(sorted(known)) or 'the models in ' + str(roots[0])}"
    )
