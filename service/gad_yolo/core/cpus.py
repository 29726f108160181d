"""How many processors this process may really use."""

import math
import os
from pathlib import Path


def available_cpus(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The affinity mask, cut to the tightest CPU quota of the container, in cgroups v1 or v2."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    own = Path(_read(membership).rpartition("0::/")[2].strip() or ".")
    quotas = [_read(cgroups / group / "cpu.max").split() for group in (own, *own.parents)]
    quotas.append([_read(cgroups / f"cpu/cpu.cfs_{part}_us") for part in ("quota", "period")])
    limits = [int(q[0]) / int(q[1]) for q in quotas if q and q[0].strip().isdigit()]
    return math.ceil(min([cores or 1, *limits]))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
