"""Hints to glibc's allocator. Elsewhere they do nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def release_freed_memory() -> None:
    """Hand back what loading a model used only briefly."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def keep_freed_memory() -> None:
    """Reuse a training step's large buffers, rather than fault them in again at every step."""
    if _GLIBC:
        _GLIBC.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        _GLIBC.mallopt(M_MMAP_MAX, 0)
