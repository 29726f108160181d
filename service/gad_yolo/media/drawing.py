"""Boxes and their captions, drawn on a picture."""

import functools
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from gad_yolo.core.boxes import Floats, Ints, Pixels

COLOURS = ("#ffd166", "#3ddc97", "#4cc9f0", "#ff7eb6", "#ff9f43", "#b79cff", "#c6f432", "#f8f9fa")
_font = functools.cache(ImageFont.load_default)


def draw(pixels: Pixels, xyxy: Floats, class_id: Ints, captions: Sequence[str]) -> Image.Image:
    """The first box is drawn on top. A box much narrower than its caption goes without."""
    image = Image.fromarray(pixels)
    canvas, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 640))
    font = _font(max(10, round(max(image.size) / 80)))
    for box, index, caption in reversed([*zip(xyxy.tolist(), class_id, captions, strict=True)]):
        colour = COLOURS[index % len(COLOURS)]
        canvas.rectangle(box, outline=colour, width=line)
        _, _, width, height = font.getbbox(caption)
        if caption and 2 * (box[2] - box[0]) >= width:
            top = max(0, box[1] - height - 1)
            canvas.rectangle((box[0], top, box[0] + width + 2, top + height + 1), colour)
            canvas.text((box[0] + 1, top), caption, "black", font)
    return image
