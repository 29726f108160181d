"""The service's settings. Each is a flag of `gad-yolo serve` and a `GAD_YOLO_*` variable."""

import ipaddress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gad_yolo.backends.protocol import Target, Tuning
from gad_yolo.backends.selection import open_model
from gad_yolo.core.limits import Limits
from gad_yolo.core.repository import DEFAULT_MODEL
from gad_yolo.core.validation import Record
from gad_yolo.inference.detector import Detector
from gad_yolo.inference.fair_queue import QueueLimits

MIB = 1 << 20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class RuntimeSettings(Record):
    """Where and how a model runs. Every command that loads one takes these."""

    model_repo: Path | None = Field(
        default=None, description="Model repository. Default: ./model_repo."
    )
    device: str = Field(default="auto", description="auto, cpu, cuda or cuda:N.")
    backend: str = Field(
        default="auto", description="auto, openvino, tensorrt, onnxruntime or torch."
    )
    precision: str = Field(default="auto", description="auto, fp32, fp16 or int8.")
    threads: PositiveInt | None = Field(
        default=None, description="Default: the CPUs, within any quota."
    )
    max_batch: Annotated[int, Field(ge=1, le=256)] | None = Field(
        default=None, description="Largest batch. Default: 1 on a CPU, 16 on a GPU."
    )
    cache_dir: Path | None = Field(
        default=None, description="Engines and compiled models. Default: the user's cache folder."
    )
    max_megapixels: Annotated[float, Field(gt=0, le=170)] = Field(
        default=Limits.max_pixels / 1e6, description="Largest image."
    )
    max_tiles: PositiveInt = Field(default=Limits.max_tiles, description="Most tiles for an image.")

    @property
    def target(self) -> Target:
        return Target(self.backend.lower(), self.device.lower(), self.precision.lower())

    @property
    def tuning(self) -> Tuning:
        usual = Tuning()
        return Tuning(self.cache_dir or usual.cache, self.threads or usual.threads, self.max_batch)

    @property
    def limits(self) -> Limits:
        return Limits(round(self.max_megapixels * 1e6), self.max_tiles)

    def load(self, model: str) -> Detector:
        opened = open_model(model, self.model_repo)
        return Detector.of(opened, self.target, self.tuning, self.limits)


class Settings(RuntimeSettings):
    host: str = Field(default="127.0.0.1", description="Address to listen on.")
    port: Annotated[int, Field(ge=0, le=65535)] = Field(
        default=8000, description="Port to listen on."
    )
    model: Annotated[tuple[str, ...], Field(min_length=1)] = Field(
        default=(DEFAULT_MODEL,),
        description="name[:version], a folder or a checkpoint. Repeats; the first is the default.",
    )
    cameras: Path | None = Field(default=None, description="YAML file of cameras.")
    api_key: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = Field(
        default=None, description="Require `Authorization: Bearer KEY`.", repr=False
    )
    no_auth: bool = Field(default=False, description="Serve beyond loopback without a key.")
    published_on: str | None = Field(
        default=None,
        description="The address at which a container's port is published, if not --host.",
    )
    allowed_host: tuple[str, ...] = Field(
        default=(),
        description="A host name by which a keyless loopback service may be called. Repeats.",
    )
    max_body_mib: PositiveFloat = Field(default=64, description="Largest request body.")
    max_images: PositiveInt = Field(default=64, description="Most images in a request.")
    max_camera_labels: PositiveInt = Field(
        default=1000, description="Most camera labels in metrics."
    )
    queue_frames: PositiveInt = Field(
        default=QueueLimits.frames,
        description="Most waiting frames. One sender may hold an eighth.",
    )
    queue_mib: PositiveFloat = Field(
        default=QueueLimits.bytes / MIB, description="Most waiting bytes. One sender may hold half."
    )
    upload_timeout: PositiveFloat = Field(
        default=30, description="Seconds for a body to arrive. It may stall for a third of that."
    )
    check_interval: PositiveFloat = Field(
        default=30, description="Seconds between known-answer checks."
    )
    hang_timeout: PositiveFloat = Field(
        default=60, description="Seconds until a batch counts as hung."
    )
    log_format: Literal["text", "json"] = Field(default="text", description="text or json.")
    access_log: bool = Field(
        default=False, description="Log every request, and not only those that fail."
    )
    ray: str | None = Field(
        default=None, description="Run on Ray Serve: `local`, `auto` or a cluster's address."
    )
    min_replicas: PositiveInt | None = Field(
        default=None, description="On Ray. Default: 1, or with --cameras one for each device."
    )
    max_replicas: PositiveInt | None = Field(
        default=None, description="On Ray. Default: one for each device."
    )

    @property
    def loopback_only(self) -> bool:
        return is_loopback(self.published_on or self.host)

    @property
    def max_body(self) -> int:
        return int(self.max_body_mib * MIB)

    @property
    def queue_limits(self) -> QueueLimits:
        """A request that is within its own limits always fits an empty queue."""
        frames = max(self.queue_frames, self.max_images)
        size = max(int(self.queue_mib * MIB), self.max_body)
        return QueueLimits(
            frames, size, max(frames // 8, self.max_images), max(size // 2, self.max_body)
        )

    @model_validator(mode="after")
    def _replicas_fit(self) -> Self:
        if not self.ray and (self.min_replicas or self.max_replicas):
            raise ValueError("--min-replicas and --max-replicas need --ray")
        if self.max_replicas and (self.min_replicas or 1) > self.max_replicas:
            raise ValueError("--min-replicas is above --max-replicas")
        if self.ray and ":" in self.device:
            raise ValueError("Ray gives each replica its GPU: use --device cuda")
        return self

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.api_key and self.no_auth:
            raise ValueError("--api-key and --no-auth contradict each other")
        if not (self.loopback_only or self.api_key or self.no_auth):
            raise ValueError(
                f"{self.published_on or self.host} can be reached from other machines: set "
                "--api-key (GAD_YOLO_API_KEY), or pass --no-auth to let anyone in"
            )
        return self
