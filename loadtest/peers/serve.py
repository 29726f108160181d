"""A peer's server: `serve.py usual|fast|tuned SIZE PORT`, in the peers' environment."""

import os
import sys
from typing import Annotated, Any

import cv2
import numpy as np
import torch
from fastapi import Body, FastAPI, Request
from ultralytics import YOLO

PEER, SIZE, PORT = sys.argv[1], sys.argv[2], int(sys.argv[3])


def decode(body: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_COLOR)


def serve_usual() -> None:
    """PyTorch weights behind a FastAPI route, with torch on all cores."""
    import uvicorn

    app, model = FastAPI(), YOLO(f"usual-{SIZE}.pt")
    model(np.zeros((360, 640, 3), np.uint8), verbose=False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))  # Ultralytics would leave one core idle.

    @app.post("/detect")
    async def detect(request: Request) -> Any:
        return model(decode(await request.body()), verbose=False)[0].boxes.data.tolist()

    uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning")


if PEER == "usual":
    serve_usual()
else:
    import litserve

    class OpenVinoPeer(litserve.LitAPI):
        """The INT8 export behind LitServe: at 640x640 for `fast`, and 640x384 for `tuned`."""

        def setup(self, device: str) -> None:
            self.model = YOLO(f"{PEER}-{SIZE}_int8_openvino_model", task="detect")

        def decode_request(self, request: Annotated[bytes, Body(media_type="image/jpeg")]) -> Any:
            return decode(request)

        def predict(self, image: Any) -> Any:
            shape = 640 if PEER == "fast" else (384, 640)
            return self.model(image, imgsz=shape, verbose=False)[0].boxes.data.tolist()

    if __name__ == "__main__":
        server = litserve.LitServer(OpenVinoPeer(api_path="/detect"), accelerator="cpu")
        server.run("127.0.0.1", PORT, log_level="warning", generate_client_file=False)
