"""`gad-yolo`, on a device that misbehaves as the file named by $FAULT says."""

import os
import time
from pathlib import Path

from gad_yolo.backends.openvino import OpenVinoBackend
from gad_yolo.cli import main

healthy = OpenVinoBackend.run


def run(self, images, alone=False):
    while (fault := Path(os.environ["FAULT"]).read_text()) == "hang":
        time.sleep(0.02)
    if fault == "raise":
        raise RuntimeError("device lost")
    return healthy(self, images, alone) * (0 if fault == "empty" else 1)


if __name__ == "__main__":
    OpenVinoBackend.run = run
    main()
