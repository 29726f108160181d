"""The shapes of requests and replies, as `/docs` shows them."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from gad_yolo.core.options import CameraId, Number, Options


class RequestOptions(Options):
    camera_id: CameraId | None = Field(
        default=None, description="The sender. Without one, the client's address is the sender."
    )
    timeout_ms: Annotated[float, Field(gt=0, le=3_600_000), Number] = Field(
        default=30_000, description="Give up if the answer cannot come by then."
    )
    model: Annotated[str, Field(max_length=200)] | None = Field(
        default=None, description="`name` or `name:version`, among the loaded models."
    )


class Error(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Error


class Detection(BaseModel):
    label: str
    class_id: int
    confidence: float
    box: tuple[float, float, float, float] = Field(
        description="x1, y1, x2, y2 in pixels of the upright source image."
    )


class Boxes(BaseModel):
    width: int
    height: int
    truncated: bool = Field(description="Whether a limit may have cut boxes off.")
    detections: list[Detection]


class Result(Boxes):
    name: str


class FailedResult(ErrorReply):
    name: str


class ModelIdentity(BaseModel):
    name: str
    version: str
    backend: str
    device: str
    precision: str


class Timing(BaseModel):
    """Means over the request's images."""

    decode: float
    queue: float
    inference: float
    postprocess: float


class DetectReply(BaseModel):
    model: ModelIdentity
    results: list[Result | FailedResult]
    timing_ms: Timing


class Check(BaseModel):
    name: str
    error: float
    tolerance: float


class Rejection(BaseModel):
    backend: str
    device: str
    precision: str
    reason: str


class ModelStatus(ModelIdentity):
    default: bool
    classes: list[str]
    confidence: float
    shapes: list[tuple[int, int]]
    checks: list[Check]
    fallen_back_from: list[Rejection]


class ModelsReply(BaseModel):
    models: list[ModelStatus]


class Health(BaseModel):
    status: str


class CameraStatus(BaseModel):
    id: str
    state: Literal["connecting", "live", "frozen", "offline"]
    fps: float
    frame_age_seconds: float | None
    error: str | None = Field(description="Why the camera is offline.")


class CamerasReply(BaseModel):
    cameras: list[CameraStatus]


class CameraResult(Boxes):
    camera_id: str
    sequence: int
    captured_at: str = Field(description="When the frame reached the service, in ISO 8601.")
