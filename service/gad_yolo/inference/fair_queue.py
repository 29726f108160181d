"""Frames that wait, still compressed: a bounded line for each sender, served in turn."""

import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gad_yolo.core.errors import Overloaded
from gad_yolo.inference.job import Job


@dataclass(frozen=True)
class QueueLimits:
    frames: int = 1024
    bytes: int = 256 << 20
    sender_frames: int = 128
    sender_bytes: int = 128 << 20


UNBOUNDED = QueueLimits(*[sys.maxsize] * 4)
"""For a caller that bounds what it submits."""


@dataclass
class _Line:
    jobs: deque[Job] = field(default_factory=deque)
    bytes: int = 0


class FairQueue:
    """Not safe for threads: the scheduler holds its lock."""

    def __init__(self, limits: QueueLimits) -> None:
        self._limits = limits
        self._lines: OrderedDict[str, _Line] = OrderedDict()
        self._frames = self._bytes = 0

    def __len__(self) -> int:
        return self._frames

    def turns_until(self, sender: str, count: int) -> int:
        """How many frames are served up to the last of `count` more from this sender."""
        rounds = count + len(self._lines.get(sender, _Line()).jobs)
        return count + sum(min(len(line.jobs), rounds) for line in self._lines.values())

    def add(self, jobs: Sequence[Job]) -> list[Job]:
        """Take all of one sender's jobs or none, and return those pushed out to make room.

        When the whole queue is full, the room comes from senders that hold more than this one.
        """
        sender, size = jobs[0].sender, sum(job.size for job in jobs)
        own, limits = self._lines.get(sender, _Line()), self._limits
        frames, held = len(own.jobs) + len(jobs), own.bytes + size
        if frames > limits.sender_frames or held > limits.sender_bytes:
            raise Overloaded(f"{len(own.jobs)} frames from this sender are waiting already")
        evicted = self._victims(sender, frames, held, len(jobs), size)
        for job in evicted:
            self.discard(job)
        for job in jobs:
            self._count(job, 1).jobs.append(job)
        return evicted

    def _victims(self, sender: str, frames: int, held: int, count: int, size: int) -> list[Job]:
        excess = [
            self._frames + count - self._limits.frames,
            self._bytes + size - self._limits.bytes,
        ]
        if max(excess) <= 0:
            return []
        others = {s: [len(line.jobs), line.bytes] for s, line in self._lines.items() if s != sender}
        victims = []
        for measure, own in enumerate((frames, held)):
            while excess[measure] > 0:
                shares = {name: share[measure] for name, share in others.items()}
                largest = max(shares, key=shares.__getitem__, default=None)
                if largest is None or shares[largest] <= own:
                    raise Overloaded(f"the queue is full, with {self._frames} frames waiting")
                victims.append(job := self._lines[largest].jobs[others[largest][0] - 1])
                for tally in (others[largest], excess):
                    tally[0] -= 1
                    tally[1] -= job.size
        return victims

    def resume(self, job: Job) -> None:
        """Put a started job back at the head of its line. Its next tile takes a turn of its own."""
        self._count(job, 1).jobs.appendleft(job)

    def pop(self, may_start: Callable[[Job], bool]) -> Job | None:
        """The head of the first line that may start. That line goes to the back."""
        for sender, line in self._lines.items():
            if may_start(job := line.jobs[0]):
                self._lines.move_to_end(sender)
                self.discard(job)
                return job
        return None

    def discard(self, job: Job) -> None:
        line = self._lines.get(job.sender)
        if line is not None and job in line.jobs:
            self._count(job, -1).jobs.remove(job)
            if not line.jobs:
                del self._lines[job.sender]

    def _count(self, job: Job, sign: int) -> _Line:
        line = self._lines.setdefault(job.sender, _Line())
        line.bytes += sign * job.size
        self._bytes += sign * job.size
        self._frames += sign
        return line
