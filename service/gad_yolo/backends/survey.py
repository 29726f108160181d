"""The back ends that this host could run a model on."""

import contextlib
from dataclasses import replace

from gad_yolo.backends.protocol import Target
from gad_yolo.backends.selection import gpu_count, installed, require_gpu, targets
from gad_yolo.core.errors import BadOption
from gad_yolo.core.repository import Model, StoredModel


def host_targets(model: Model, wanted: Target) -> list[Target]:
    """Every installed runtime that `wanted` allows. `auto` takes in the CPU and the first GPU."""
    found = targets(model, wanted)
    require_gpu(found[0])
    if wanted.device == "auto" and gpu_count() and found[0].device != "cpu":
        with contextlib.suppress(BadOption):
            found += targets(model, replace(wanted, device="cpu"))
    if isinstance(model, StoredModel) and wanted.precision == "auto":
        found = [target for target in found if target.precision in model.spec.variants]
    return [target for target in found if installed(target.backend)] or found[:1]
