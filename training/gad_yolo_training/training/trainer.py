"""The training loop: epochs, validation, early stopping, checkpoints and resuming."""

import hashlib
import logging
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils.data import DataLoader
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.errors import BadOption
from gad_yolo.core.spec import ModelSpec
from gad_yolo.inference.detector import Detector
from gad_yolo_training.checkpoint import Checkpoint
from gad_yolo_training.data.batches import Batches
from gad_yolo_training.data.sample import Sample
from gad_yolo_training.evaluation.prediction import evaluate
from gad_yolo_training.model.network import Network
from gad_yolo_training.torch_backend import TorchBackend
from gad_yolo_training.training.learner import Learner
from gad_yolo_training.training.recipe import Recipe
from gad_yolo_training.training.run_folder import (
    COLUMNS,
    VALIDATION_COLUMNS,
    Progress,
    RunFolder,
)

log = logging.getLogger(__name__)
SHOW_SECONDS = 120
"""However long an epoch is, the checkpoint and the curves are no older than this."""
RELIABLE_BOXES = 100
MAY_CHANGE = ("epochs", "patience")
"""Parts of the recipe that may differ when a run resumes."""


def fitness_of(classes: Collection[dict[str, float]]) -> float:
    """The mean of AP50 and AP50-95. A class with few boxes counts less, since its AP is luck."""
    weights = [min(figures["boxes"], RELIABLE_BOXES) for figures in classes]
    return float(np.average([(c["map50"] + c["map50_95"]) / 2 for c in classes], weights=weights))


@dataclass(frozen=True)
class Run:
    spec: ModelSpec
    recipe: Recipe
    train: Sequence[Sample]
    validation: Sequence[Sample]
    folder: RunFolder
    seed: int
    device: torch.device
    dtype: torch.dtype
    validate_every: int = 1
    start: str | None = None
    """Where the first weights came from, if not from chance."""

    def identity(self) -> dict[str, Any]:
        """What must be the same for a checkpoint to be this run's."""
        digest = hashlib.sha256()
        for sample in (*self.train, *self.validation):
            digest.update(sample.image.name.encode() + sample.objects.class_id.tobytes())
        return {
            **self.spec.model_dump(mode="json", exclude={"confidence"}),
            **self.recipe.model_dump(mode="json", exclude=set(MAY_CHANGE)),
            "data": f"{len(self.train)} images, labels {digest.hexdigest()[:12]}",
            "seed": self.seed,
            "start": self.start,
            "processes": distributed.get_world_size() if distributed.is_initialized() else 1,
        }


class Trainer:
    """Under torchrun every process learns, and the first alone validates and writes."""

    def __init__(self, run: Run, network: Network, teacher: Network | None = None) -> None:
        self._run, self._identity = run, run.identity()
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._learner = Learner(network, run.recipe, run.device, run.dtype, teacher)
        self._progress = self._resume() if run.folder.last.exists() else Progress()
        images = run.recipe.batch * self._identity["processes"]
        self._epoch_steps = max(math.ceil(len(run.train) / images), run.recipe.min_steps)
        self._steps = self._epoch_steps * run.recipe.epochs
        self._shown = time.monotonic()

    def train(self) -> Progress:
        run, progress = self._run, self._progress
        if progress.step >= self._steps or self._out_of_patience():
            log.info("%s has finished: raise --epochs or --patience to go on", run.folder.path)
            return progress
        bar = tqdm(initial=progress.step, total=self._steps, disable=True if self._rank else None)
        started = time.monotonic() - progress.seconds
        with bar, logging_redirect_tqdm():
            for batch in self._loader():
                rate = run.recipe.rate * run.recipe.rate_factor(progress.step, self._steps)
                progress.losses.append(self._learner.step(batch, progress.step, rate))
                progress.step += 1
                progress.seconds = time.monotonic() - started
                bar.set_postfix(loss=f"{sum(progress.losses[-1]):.2f}", refresh=False)
                bar.update()
                if progress.step % self._epoch_steps == 0:
                    self._end_epoch(rate)
                    if self._agree(self._out_of_patience()):
                        log.info("stopping: nothing better since epoch %d", progress.best_epoch)
                        break
                if self._rank == 0 and time.monotonic() - self._shown > SHOW_SECONDS:
                    self._show(bar.disable)
        if self._rank == 0:
            run.folder.plot(progress.history)
        return progress

    def _loader(self) -> DataLoader[Any]:
        run, processes = self._run, self._identity["processes"]
        closing = round(self._steps * (1 - run.recipe.closing_share))
        settings = run.recipe.augmentation, run.recipe.batch, closing
        batches = Batches(run.train, run.spec, *settings, run.seed, self._rank, processes)
        batches.store.fill()
        on_gpu = run.device.type == "cuda"
        workers = (
            (available_cpus() - 1) // min(processes, torch.cuda.device_count()) if on_gpu else 0
        )
        steps = range(self._progress.step, self._steps)
        return DataLoader(batches, None, sampler=steps, num_workers=workers, pin_memory=on_gpu)

    def _end_epoch(self, rate: float) -> None:
        run, progress = self._run, self._progress
        epoch = progress.step // self._epoch_steps
        values = [progress.seconds, rate, *np.mean(progress.losses, 0).tolist()]
        row = dict(zip(COLUMNS, [epoch, *(round(value, 6) for value in values)], strict=False))
        progress.losses.clear()
        if self._rank:
            return
        if epoch % run.validate_every == 0 or epoch == run.recipe.epochs:
            row |= self._validate(epoch)
        progress.history.append(row)
        self._save()
        run.folder.write_history(progress.history)
        log.info("  ".join(f"{name} {value:.4g}" for name, value in row.items()))

    def _validate(self, epoch: int) -> dict[str, float]:
        run, progress, network = self._run, self._progress, self._learner.average
        target = Target("torch", str(run.device), "fp32")
        backend = TorchBackend(run.spec, network, target, Tuning().batch_on(target))
        figures = evaluate(Detector(run.spec, backend), run.validation, run.spec.classes).figures
        row = {name: figures[name] for name in VALIDATION_COLUMNS}
        if (fitness := fitness_of(figures["classes"].values())) > progress.best_fitness:
            progress.best_fitness, progress.best_epoch = fitness, epoch
            threshold = figures["best_confidence"] or run.spec.confidence
            spec = run.spec.model_copy(update={"confidence": threshold})
            notes = {"run": self._identity, "epoch": epoch, "validation": row}
            Checkpoint.of(spec, network, notes).save(run.folder.best)
        return row

    def _out_of_patience(self) -> bool:
        validated = [row["epoch"] for row in self._progress.history if "map50" in row]
        return max(validated, default=0) - self._progress.best_epoch >= self._run.recipe.patience

    def _agree(self, stop: bool) -> bool:
        if not distributed.is_initialized():
            return stop
        flag = torch.tensor([int(stop)], device=self._run.device)
        distributed.broadcast(flag, 0)
        return bool(flag)

    def _show(self, without_bar: bool) -> None:
        self._shown = time.monotonic()
        self._save()
        self._run.folder.plot(self._progress.history)
        if without_bar:
            log.info("step %d of %d", self._progress.step, self._steps)

    def _save(self) -> None:
        spec, notes = self._run.spec, {"run": self._identity, "progress": asdict(self._progress)}
        tensors = Checkpoint.of(spec, self._learner.average, notes).tensors | self._learner.state()
        Checkpoint(spec, tensors, notes).save(self._run.folder.last)

    def _resume(self) -> Progress:
        checkpoint = Checkpoint.load(self._run.folder.last)
        before = checkpoint.notes["run"]
        if changed := [key for key, value in self._identity.items() if before.get(key) != value]:
            raise BadOption(
                f"{self._run.folder.path} holds a run that differs in {', '.join(changed)}: "
                "repeat its command to resume it, or choose another --out"
            )
        self._learner.restore(checkpoint.tensors)
        log.info("resuming at step %d", checkpoint.notes["progress"]["step"])
        return Progress(**checkpoint.notes["progress"])
