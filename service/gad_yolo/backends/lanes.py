"""A fixed set of resources, each used by one thread at a time."""

import contextlib
import queue
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Lanes(Generic[T]):
    def __init__(self, lanes: Iterable[T]) -> None:
        self._free: queue.SimpleQueue[T] = queue.SimpleQueue()
        for lane in lanes:
            self._free.put(lane)

    @contextlib.contextmanager
    def take(self) -> Iterator[T]:
        lane = self._free.get()
        try:
            yield lane
        finally:
            self._free.put(lane)
