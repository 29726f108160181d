"""A back end that finds bright rectangles, for tests that must know the right answer."""

import threading

import cv2
import numpy as np

from gad_yolo.backends.protocol import Target
from gad_yolo.core.spec import Architecture, ModelSpec, Preprocessing
from gad_yolo.inference.detector import Detector

CANDIDATES = 64


def spec(size=128):
    return ModelSpec(
        classes=("car", "truck", "person", "bicycle"),
        groups=(("car", "truck"),),
        architecture=Architecture(),
        preprocessing=Preprocessing.for_size(size),
    )


class BlobBackend:
    """Each patch of strong red is a car. `gate` holds batches back, and `batches` records them."""

    target = Target("blobs", "cpu", "fp32")

    def __init__(self, max_batch=1, lanes=1):
        self.max_batch, self.lanes = max_batch, lanes
        self.batches, self.gate = [], threading.Event()
        self.gate.set()

    def run(self, images, alone=False):
        self.batches.append(images.shape)
        assert self.gate.wait(30)
        return np.stack([self.candidates(image) for image in images])

    def candidates(self, image):
        red = (image[..., 0].astype(int) - image[..., 2] > 127).astype(np.uint8)
        rows = np.zeros((CANDIDATES, 6), np.float32)
        patches = cv2.connectedComponentsWithStats(red)[2][1 : CANDIDATES + 1]
        for row, (x, y, width, height, _) in zip(rows, patches, strict=False):
            row[:] = x, y, x + width, y + height, 0.9, 0
        return rows


def blob_detector(size=128, **backend):
    return Detector(spec(size), BlobBackend(**backend))


def scene(width, height, *boxes):
    pixels = np.zeros((height, width, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2, 0] = 255
    return pixels
