"""Ultralytics training YOLOv9-t: `train.py DATA_YAML EPOCHS BATCH OUT`, as a peer."""

import os
import sys

import torch
from ultralytics import YOLO

model = YOLO("yolov9t.yaml")
# Ultralytics would leave one core idle.
model.add_callback("on_train_start", lambda _: torch.set_num_threads(len(os.sched_getaffinity(0))))
settings = {"epochs": int(sys.argv[2]), "batch": int(sys.argv[3]), "imgsz": 640, "close_mosaic": 0}
model.train(
    data=sys.argv[1],
    device="cpu",
    cache="ram",
    plots=False,
    pretrained=False,
    project=sys.argv[4],
    name="peer",
    **settings,
)
