"""How many replicas a cluster gets, and what each is given."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gad_yolo.backends.selection import needed_device
from gad_yolo.core.errors import BadOption
from gad_yolo.settings import Settings


@dataclass(frozen=True)
class Sizing:
    least: int
    most: int
    on_gpu: bool
    threads: int
    cpus: float
    """What Ray reserves for each. Replicas that share a machine may get less than a CPU."""


def size_replicas(settings: Settings, nodes: Sequence[Mapping[str, float]]) -> Sizing:
    """`nodes` holds Ray's resources. A device is a GPU or, where there is none, a node's CPUs."""
    on_gpu = needed_device(settings.target) != "cpu" and any(node.get("GPU") for node in nodes)
    if on_gpu:
        cpus = [n.get("CPU", 0) / n["GPU"] for n in nodes for _ in range(int(n.get("GPU", 0)))]
    else:
        cpus = [node["CPU"] for node in nodes if node.get("CPU")]
    devices = max(1, len(cpus))
    most = settings.max_replicas or max(devices, settings.min_replicas or 1)
    least = settings.min_replicas or (min(most, devices) if settings.cameras else 1)
    if settings.ray == "local" and on_gpu and least > devices:
        raise BadOption(f"--min-replicas: a replica takes a GPU, and there are {devices}")
    share = min(cpus, default=1) / (1 if on_gpu else math.ceil(most / devices))
    threads = settings.threads or max(1, int(share))
    return Sizing(least, most, on_gpu, threads, math.floor(100 * min(threads, share)) / 100)
