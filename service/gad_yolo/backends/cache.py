"""Engines and compiled models, kept between starts. Losing this cache costs only time."""

import hashlib
import logging
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from gad_yolo.core.errors import BackendFailure
from gad_yolo.core.files import atomic_write

log = logging.getLogger(__name__)
T = TypeVar("T")


def cache_path(folder: Path, key: Sequence[object], suffix: str) -> Path:
    """`key` holds all that the built file depends on."""
    return folder / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)


def cached(path: Path, build: Callable[[], bytes], load: Callable[[bytes], T | None]) -> T:
    """Load `path`, or build it anew if it is absent or damaged, or if `load` rejects it."""
    if path.is_file():
        try:
            stored = path.read_bytes()
            data, checksum = stored[:-4], stored[-4:]
            if checksum == _checksum(data) and (loaded := load(data)) is not None:
                return loaded
        except (OSError, RuntimeError):
            pass
        log.warning("%s is damaged or stale, and will be rebuilt", path)
    data = build()
    if (loaded := load(data)) is None:
        raise BackendFailure("the runtime cannot load what it has just built")
    try:
        with atomic_write(path) as file:
            file.writelines([data, _checksum(data)])
    except OSError as error:
        log.warning("cannot write to the cache %s: %s", path.parent, error.strerror)
    return loaded


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
