"""Makes the peers' models: `prepare.py SIZE FRAMES`, in the peers' environment and work folder.

The weights are random. A peer then finds nothing and is spared NMS, which favours it.
"""

import shutil
import sys
from pathlib import Path

from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

size, frames = sys.argv[1], Path(sys.argv[2])
shutil.rmtree("calibration", ignore_errors=True)
Path("calibration/images").mkdir(parents=True)
for image in [frames] if frames.is_file() else sorted(frames.rglob("*.jpg"))[:16]:
    shutil.copyfile(image, f"calibration/images/{image.name}")
folder = Path("calibration").resolve()
Path("calibration.yaml").write_text(f"path: {folder}\ntrain: images\nval: images\nnc: 6\n")

model = YOLO(f"yolov9{size}.yaml")
model.model = DetectionModel(f"yolov9{size}.yaml", nc=6, verbose=False)
model.model.args, model.model.task = {}, "detect"
model.ckpt = {}
for name, shape in (("usual", None), ("fast", 640), ("tuned", (384, 640))):
    model.save(f"{name}-{size}.pt")
    if shape:
        exported = YOLO(f"{name}-{size}.pt")
        exported.export(format="openvino", int8=True, imgsz=shape, data="calibration.yaml")
