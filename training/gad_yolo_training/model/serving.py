"""The network as it is served: bytes in, the best candidates out."""

import torch
from torch import Tensor, nn

from gad_yolo.core.spec import Preprocessing, anchor_count
from gad_yolo_training.model.head import decode_boxes
from gad_yolo_training.model.network import Network

MAX_CANDIDATES = 3840
"""TensorRT's limit for TopK."""


class ServingGraph(nn.Module):
    """Implements `Backend.run`. The network runs in `dtype`, and all that follows it in FP32."""

    def __init__(
        self, network: Network, preprocessing: Preprocessing, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.network = network.folded().to(dtype)
        self._dtype = dtype
        # An engine's profile reaches down to the least width and the least height together.
        least = map(min, zip(*preprocessing.shapes, strict=True))
        self._count = min(MAX_CANDIDATES, anchor_count(*least))
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        # TensorRT wants the cast before any other operation on bytes.
        x = images.to(self._dtype).permute(0, 3, 1, 2) * (1 / 255)
        sides, logits, anchors = self.network(x)[0]
        best, classes = logits.float().max(-1)
        top, rows = best.topk(self._count)
        boxes = decode_boxes(sides, anchors).gather(1, rows[..., None].expand(-1, -1, 4))
        extras = torch.stack([top.sigmoid(), classes.float().gather(1, rows)], -1)
        return torch.cat([boxes, extras], -1)
