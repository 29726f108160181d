"""Bounds on the work that one image may cause."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    max_pixels: int = 64_000_000
    max_tiles: int = 64
