"""A frame as the network sees it: whole, and perhaps in tiles."""

from functools import partial

from gad_yolo.core.boxes import Pixels
from gad_yolo.core.images import ImageLike, Reader, decode
from gad_yolo.core.letterbox import Letterbox
from gad_yolo.core.limits import Limits
from gad_yolo.core.spec import Preprocessing
from gad_yolo.inference import tiling

Source = ImageLike | Reader


class Views:
    """Decodes a frame, then hands out one network input for each of its `letterboxes`."""

    def __init__(
        self, source: Source, tiles: str, preprocessing: Preprocessing, limits: Limits
    ) -> None:
        def grid(width: int, height: int) -> tuple[int, int]:
            return tiling.grid(tiles, width, height, preprocessing.size, limits.max_tiles)

        def least_scale(width: int, height: int) -> float:
            columns, rows = grid(width, height)
            tile = max(width / tiling.span(columns), height / tiling.span(rows))
            return preprocessing.size / tile

        read = source if callable(source) else partial(decode, source)
        frame = read(least_scale, limits.max_pixels)
        self.width, self.height = frame.width, frame.height
        self.letterboxes = [Letterbox.fit(frame.extent, preprocessing)]
        self._waiting = [frame.pixels]
        self._pad_value = preprocessing.pad_value
        columns, rows = grid(frame.width, frame.height)
        if columns * rows > 1:
            x, y, right, bottom = frame.extent
            dx, dy = (right - x) / frame.pixels.shape[1], (bottom - y) / frame.pixels.shape[0]
            for y1, y2 in tiling.intervals(frame.pixels.shape[0], rows):
                for x1, x2 in tiling.intervals(frame.pixels.shape[1], columns):
                    window = x + x1 * dx, y + y1 * dy, x + x2 * dx, y + y2 * dy
                    self.letterboxes.append(Letterbox.fit(window, preprocessing))
                    self._waiting.append(frame.pixels[y1:y2, x1:x2])

    @property
    def remaining(self) -> int:
        return len(self._waiting)

    def take(self) -> tuple[int, Pixels]:
        """The next input and its index. The decoded frame is let go with the last one."""
        index = len(self.letterboxes) - self.remaining
        return index, self.letterboxes[index].apply(self._waiting.pop(0), self._pad_value)
