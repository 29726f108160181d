"""A large, slow detector from the Hugging Face hub that labels frames for a small one."""

import os

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from gad_yolo.core.errors import BadModel

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import transformers

INPUT_SIZE = {"shortest_edge": 600, "longest_edge": 960}


class Teacher:
    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        transformers.logging.set_verbosity_error()
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(name)
            model = transformers.AutoModelForObjectDetection.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise BadModel(f"cannot load the teacher {name}: {error}") from None
        self._model = model.eval().to(device, memory_format=torch.channels_last)
        self._device, self._dtype = device, dtype
        self.classes: dict[int, str] = dict(model.config.id2label)

    @torch.inference_mode()
    def __call__(
        self, image: Image.Image, threshold: float
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], list[str]]:
        """Boxes (x1, y1, x2, y2 in the image's pixels), their scores and their class names."""
        inputs = self._processor(images=image, return_tensors="pt", size=INPUT_SIZE)
        with torch.autocast(self._device.type, self._dtype, self._dtype != torch.float32):
            output = self._model(**inputs.to(self._device))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        (found,) = self._processor.post_process_object_detection(
            output, threshold=threshold, target_sizes=[(image.height, image.width)]
        )
        names = [self.classes[label] for label in found["labels"].tolist()]
        return found["boxes"].cpu().numpy(), found["scores"].cpu().numpy(), names
