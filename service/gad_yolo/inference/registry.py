"""The models that a service has loaded, each proved and warm before it takes traffic."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.backends.selection import Selection, open_model, select
from gad_yolo.core.errors import BadOption, GadYoloError, ModelNotLoaded, NotReady
from gad_yolo.core.limits import Limits
from gad_yolo.core.memory import release_freed_memory
from gad_yolo.core.repository import Model
from gad_yolo.core.spec import ModelSpec
from gad_yolo.inference.detector import Detector

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Served:
    model: Model
    selection: Selection
    detector: Detector

    @cached_property
    def identity(self) -> dict[str, str]:
        """Name, version, back end, device and precision."""
        target = self.detector.backend.target
        return {"name": self.model.name, "version": self.model.version, **vars(target)}

    def __str__(self) -> str:
        return f"{self.model.name}:{self.model.version}"


class Registry:
    def __init__(
        self,
        references: Sequence[str],
        repository: Path | None,
        target: Target,
        tuning: Tuning,
        limits: Limits,
    ) -> None:
        """Opens the models, which is quick, so that a wrong name fails at once."""
        self._references, self._repository = references, repository
        self._target, self._tuning, self._limits = target, tuning, limits
        self._opened = [open_model(reference, repository) for reference in references]
        names = [f"{model.name}:{model.version}" for model in self._opened]
        if twice := {name for name in names if names.count(name) > 1}:
            raise BadOption(f"--model names {min(twice)} twice")
        self.served: tuple[Served, ...] = ()

    @property
    def default_spec(self) -> ModelSpec:
        """Known before the model is served, and follows it when it is swapped."""
        return (self.served[0].model if self.served else self._opened[0]).spec

    def load(self) -> None:
        self.served = tuple(map(self._serve, self._opened))

    def reload(self) -> None:
        """Swap in each model's newest version. One that fails leaves the old one serving."""
        for place, (reference, old) in enumerate(zip(self._references, self.served, strict=True)):
            try:
                model = open_model(reference, self._repository)
                if (model.name, model.version) != (old.model.name, old.model.version):
                    new = self._serve(model)
                    self.served = (*self.served[:place], new, *self.served[place + 1 :])
            except Exception as error:
                expected = isinstance(error, GadYoloError)
                log.error("refused: %s; %s keeps serving", error, old, exc_info=not expected)

    def get(self, reference: str | None = None) -> Served:
        """`name` or `name:version` among the loaded models. No file is ever looked up here."""
        served = self.served
        if not served:
            raise NotReady("the model is still loading")
        for entry in served:
            if reference is None or reference in (entry.model.name, str(entry)):
                return entry
        loaded = ", ".join(map(str, served))
        raise ModelNotLoaded(f"model {reference!r} is not loaded; this service has {loaded}")

    def _serve(self, model: Model) -> Served:
        selection = select(model, self._target, self._tuning)
        detector = Detector(model.spec, selection.backend, self._limits)
        detector.backend.warm(model.spec.preprocessing.shapes)
        release_freed_memory()
        served = Served(model, selection, detector)
        fallen = ", having fallen back" if selection.rejected else ""
        log.info("%s passed its checks with %s%s", served, detector.backend.target, fallen)
        return served
