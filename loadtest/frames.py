"""The frames that a load test posts, and what a right reply to one looks like."""

import os
from pathlib import Path
from typing import Any

DEFAULT = Path(__file__).parents[1] / "docs" / "images" / "overpass.jpg"
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


def read_frames(source: Path) -> list[bytes]:
    """One image, or those of a folder."""
    paths = [source] if source.is_file() else sorted(source.rglob("*"))
    frames = [path.read_bytes() for path in paths if path.suffix.lower() in SUFFIXES]
    if not frames:
        raise SystemExit(f"{source} holds no images")
    return frames


def headers() -> dict[str, str]:
    key = os.environ.get("GAD_YOLO_API_KEY")
    return {"Content-Type": "image/jpeg", **({"Authorization": f"Bearer {key}"} if key else {})}


def fault_in(reply: Any) -> str | None:
    """What is wrong with the body of a 200, if anything."""
    try:
        (result,) = reply["results"]
        scores = [found["confidence"] for found in result["detections"]]
        for x1, y1, x2, y2 in (found["box"] for found in result["detections"]):
            if not (0 <= x1 <= x2 <= result["width"] and 0 <= y1 <= y2 <= result["height"]):
                return "a box lies outside its image"
    except (KeyError, TypeError, ValueError) as error:
        return f"the reply is not one result with detections: {error!r}"
    return None if scores == sorted(scores, reverse=True) else "scores are not in falling order"
