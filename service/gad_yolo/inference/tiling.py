"""Overlapping tiles, which let a small input see distant vehicles, and merging their boxes."""

import math
from collections.abc import Sequence

import numpy as np

from gad_yolo.core.boxes import Floats, Ints, area, intersection
from gad_yolo.core.errors import TooLarge
from gad_yolo.core.letterbox import Window
from gad_yolo.core.nms import nms

OVERLAP = 0.2
AUTO_REDUCTION = 1.25
"""With `auto`, a tile is at most this many times as long as the network's input."""
EDGE = 0.006
"""A box this near to an inner edge of its tile, as a share of the tile's length, is cut."""
SAME_OBJECT_IOU = 0.5
COVERED = 0.7


def fixed_grid(tiles: str, max_tiles: int) -> tuple[int, int] | None:
    """The columns and rows that the option names, or None for `auto`."""
    if tiles == "auto":
        return None
    columns, rows = (1, 1) if tiles == "off" else map(int, tiles.split("x"))
    if columns * rows > max_tiles:
        raise TooLarge(f"tiles={tiles} makes {columns * rows} tiles, and the limit is {max_tiles}")
    return columns, rows


def grid(tiles: str, width: int, height: int, size: int, max_tiles: int) -> tuple[int, int]:
    """Columns and rows for a frame. `auto` keeps the frame's shape, unless it is a panorama."""
    if fixed := fixed_grid(tiles, max_tiles):
        return min(fixed[0], width), min(fixed[1], height)
    long, short = max(width, height), min(width, height)
    along = _count(long, size * AUTO_REDUCTION)
    while True:
        across = _count(short, long / span(along) * max(short / long, 9 / 16))
        if along * across <= max_tiles:
            return (along, across) if width >= height else (across, along)
        along -= 1


def span(count: int) -> float:
    """The length of `count` overlapping tiles, in tiles."""
    return count - (count - 1) * OVERLAP


def _count(length: float, tile: float) -> int:
    return max(1, math.ceil((length / tile - OVERLAP) / (1 - OVERLAP) - 1e-6))


def intervals(length: int, count: int) -> list[tuple[int, int]]:
    """Start and end of each of `count` equal, overlapping tiles that cover `length` pixels."""
    tile = math.ceil(length / span(count))
    starts = np.linspace(0, length - tile, count).round().astype(int).tolist()
    return [(start, start + tile) for start in starts]


def merge(
    xyxy: Floats, scores: Floats, groups: Ints, views: Ints, windows: Sequence[Window]
) -> tuple[Ints, Floats]:
    """One box for each object: the rows to keep, by falling score, and their boxes.

    `views` indexes `windows`, whose first is the whole frame. Each view's boxes have been through
    NMS, so two boxes of one view are two objects, and only boxes of different views are merged.
    """
    frame, seen = np.array(windows[0], np.float32), np.array(windows, np.float32)[views]
    margin = EDGE * (seen[:, 2:] - seen[:, :2]).max(1, keepdims=True)
    cut = ((np.abs(xyxy - seen) <= margin) & (seen != frame)).any(1)
    grown = xyxy + margin * np.array([-1, -1, 1, 1], np.float32)
    boxes, kept = xyxy.copy(), []
    for group in set(groups.tolist()):
        members = np.flatnonzero(groups == group)
        members = members[np.argsort(-scores[members], kind="stable")]
        whole = members[~cut[members]]
        whole = whole[nms(xyxy[whole], scores[whole], groups[whole], SAME_OBJECT_IOU)]
        pieces = members[cut[members]]
        covered = intersection(xyxy[pieces], grown[whole]) > COVERED * area(xyxy[pieces])[:, None]
        covered &= views[pieces, None] != views[whole]
        kept += [*whole, *_join(boxes, pieces[~covered.any(1)], views, seen)]
    rows = np.array(kept, np.int64)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    return rows, boxes[rows]


def _join(boxes: Floats, pieces: Ints, views: Ints, seen: Floats) -> list[int]:
    """Grow the best piece of each object, in `boxes`, over its pieces from other tiles.

    Two pieces are one object if they agree within the strip that both of their tiles see.
    """
    own = boxes[pieces]
    shared, visible = intersection(own, own), intersection(own, seen[pieces])
    same = shared > SAME_OBJECT_IOU * (visible + visible.T - shared)
    same &= views[pieces, None] != views[pieces]
    free, leaders = np.ones(len(pieces), bool), []
    for index in range(len(pieces)):
        if not free[index]:
            continue
        members = np.arange(len(pieces)) == index
        while (reached := same[members].any(0) & free & ~members).any():
            members |= reached
        free &= ~members
        boxes[pieces[index]] = *own[members, :2].min(0), *own[members, 2:].max(0)
        leaders.append(int(pieces[index]))
    return leaders
