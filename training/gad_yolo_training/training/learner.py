"""One step of learning, and the state that it needs to go on after a restart."""

import copy
import math
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gad_yolo.core.errors import GadYoloError
from gad_yolo_training.checkpoint import prefixed, under
from gad_yolo_training.data.batches import Batch
from gad_yolo_training.model.blocks import Conv
from gad_yolo_training.model.network import Network
from gad_yolo_training.training.distillation import Distillation
from gad_yolo_training.training.loss import TERMS, detection_loss
from gad_yolo_training.training.optimizers import build_optimizers
from gad_yolo_training.training.recipe import Recipe

MAX_GRADIENT_NORM = 10.0


class Diverged(GadYoloError):
    code = "diverged"


def _densify_gradient(block: nn.Module, inputs: object, output: Tensor) -> None:
    """A join hands back slices of its gradient, on which CPU kernels lose their vector code."""
    output.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))


class Learner:
    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        device: torch.device,
        dtype: torch.dtype,
        teacher: Network | None = None,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average: Network = copy.deepcopy(self.network).eval().requires_grad_(False)
        if device.type == "cpu":
            for block in self.network.modules():
                if isinstance(block, Conv):
                    block.register_forward_hook(_densify_gradient)
        self._distillation = None
        if teacher is not None:
            teacher.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._distillation = Distillation(teacher, self.network)
        self._recipe, self._device, self._dtype = recipe, device, dtype
        self._optimizers = build_optimizers(self.network, recipe)
        self._scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
        self._forward: nn.Module = self.network
        if torch.distributed.is_initialized():
            self._forward = DistributedDataParallel(self.network)
        self._averaged, self._live = (
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.average, self.network)
        )

    def step(self, batch: Batch, step: int, rate: float) -> list[float]:
        """Learn from one batch, and return its loss terms."""
        images, targets, ignored = (x.to(self._device, non_blocking=True) for x in batch)
        with torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
            inputs = images.permute(0, 3, 1, 2).to(self._dtype) / 255
            taught = self._distillation.teach(inputs) if self._distillation else None
            predictions = self._forward(inputs)
        terms = detection_loss(predictions, targets, ignored)
        losses = terms.tolist()
        # Before the backward pass, in which torch's grid sampler crashes on a position of NaN.
        for name, loss in zip(TERMS, losses, strict=True):
            self._require_finite(f"{name} loss", loss, step, rate)
        total = terms.sum()
        if self._distillation and taught:
            total += self._recipe.distillation * self._distillation.loss(taught, predictions[0])
        self.network.zero_grad()
        self._scaler.scale(total).backward()
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        if not self._scaler.is_enabled():  # In FP16 the scaler expects overflows, and skips them.
            self._require_finite("gradient", float(norm), step, rate)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            self._scaler.step(optimizer)
        self._scaler.update()
        # The average looks back over a tenth of the run so far, and at most as far as `ema` says.
        keep = min(self._recipe.ema, step / (step + 10))
        torch._foreach_lerp_(self._averaged, self._live, 1 - keep)
        return losses

    def _require_finite(self, name: str, value: float, step: int, rate: float) -> None:
        if not math.isfinite(value):
            raise Diverged(
                f"the {name} stopped being finite at step {step}, at a rate of {rate:.3g} in "
                f"{self._dtype}; any checkpoint is intact. Try a lower --rate, or --no-amp"
            )

    def state(self) -> dict[str, Tensor]:
        tensors = prefixed("live", self.network.state_dict())
        for place, optimizer in enumerate(self._optimizers):
            for index, values in optimizer.state_dict()["state"].items():
                tensors |= prefixed(f"optimizer.{place}.{index}", values)
        return tensors | {"loss_scale": torch.tensor(self._scaler.get_scale())}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """From `state`, beside the averaged weights under `network.`."""
        self.network.load_state_dict(under("live", tensors))
        self.average.load_state_dict(under("live", tensors) | under("network", tensors))
        for place, optimizer in enumerate(self._optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in under(f"optimizer.{place}", tensors).items():
                index, name = key.split(".")
                state[int(index)][name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        scale = float(tensors["loss_scale"])
        self._scaler = torch.amp.GradScaler(
            self._device.type, scale, enabled=self._scaler.is_enabled()
        )
