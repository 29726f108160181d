"""Prometheus metrics. Every label has a bounded set of values."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import cache

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gad_yolo.cameras.camera import Camera
from gad_yolo.core.rate import Rate
from gad_yolo.inference.job import STAGES, Job
from gad_yolo.inference.registry import Registry
from gad_yolo.inference.scheduler import Observer

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.035, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
BATCHES = (1, 2, 4, 8, 16, 32, 64)
DROP_REASONS = {
    "overloaded": "overloaded",
    "deadline_passed": "deadline",
    "bad_image": "bad_image",
    "too_large": "bad_image",
    "cancelled": "cancelled",
    "replaced": "replaced",
    "error": "error",
}
OTHER_CAMERAS = "(other)"
"""Stands for the ids past the limit. No id can be spelt this way."""
IDLE_SECONDS = 3600
"""At the limit, an id that has sent nothing for this long gives up its label."""

prometheus.disable_created_metrics()


class Metrics(Observer, Collector):
    def __init__(
        self, models: Registry, cameras: Callable[[], Mapping[str, Camera]], max_cameras: int
    ) -> None:
        self._models, self._cameras, self._max_cameras = models, cameras, max_cameras
        self._senders: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._other_frames = 0
        self._lock = threading.Lock()
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self.registry.register(self)

        def counter(name: str, about: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, about, labels, "gad_yolo", registry=self.registry)

        def gauge(name: str, about: str) -> prometheus.Gauge:
            return prometheus.Gauge(name, about, (), "gad_yolo", registry=self.registry)

        def histogram(
            name: str, about: str, buckets: tuple[float, ...], *labels: str
        ) -> prometheus.Histogram:
            return prometheus.Histogram(
                name, about, labels, "gad_yolo", registry=self.registry, buckets=buckets
            )

        self._requests = cache(counter("requests", "HTTP requests.", "route", "status").labels)
        self._latency = histogram("request_duration_seconds", "Answered /detect calls.", SECONDS)
        stages = histogram("stage_duration_seconds", "A frame's time by stage.", SECONDS, "stage")
        self._stages = {stage: stages.labels(stage) for stage in STAGES}
        self._frames = counter("frames", "Frames answered.")
        self._batches = histogram("batch_size", "Inputs in a batch.", BATCHES)
        dropped = counter("frames_dropped", "Frames that got no boxes.", "reason")
        self._dropped = {code: dropped.labels(reason) for code, reason in DROP_REASONS.items()}
        self._detections = cache(counter("detections", "Boxes returned.", "label").labels)
        self._rate = Rate()
        gauge("fps", "Frames answered a second, over 5 s.").set_function(self._rate.value)
        self.queue_depth = gauge("queue_depth", "Frames waiting to be decoded.")

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        if route == "/detect" and status == 200:
            self._latency.observe(seconds)

    def batch(self, size: int) -> None:
        self._batches.observe(size)

    def dropped(self, code: str, frames: int = 1) -> None:
        self._dropped.get(code, self._dropped["error"]).inc(frames)

    def done(self, job: Job) -> None:
        found = job.outcome
        if found is None:
            self.dropped("cancelled")
        elif isinstance(found, BaseException):
            self.dropped(getattr(found, "code", "error"))
        else:
            self._frames.inc()
            self._rate.add()
            for stage, seconds in job.seconds.items():
                self._stages[stage].observe(seconds)
            for label, count in zip(
                found.classes, np.bincount(found.class_id).tolist(), strict=False
            ):
                if count:
                    self._detections(label).inc(count)
            if job.camera_id is not None:
                self._count_camera(job.camera_id)

    def _count_camera(self, camera_id: str) -> None:
        now, configured = time.monotonic(), self._cameras()
        if camera_id in configured:
            configured[camera_id].frames += 1
            return
        with self._lock:
            senders = self._senders
            if camera_id not in senders and len(senders) + len(configured) >= self._max_cameras - 1:
                if not senders or now - next(iter(senders.values()))[1] < IDLE_SECONDS:
                    self._other_frames += 1
                    return
                senders.popitem(last=False)
            senders[camera_id] = senders.pop(camera_id, (0, 0))[0] + 1, now

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_models()
        frames = CounterMetricFamily(
            "gad_yolo_camera_frames", "Frames answered.", labels=["camera"]
        )
        up = GaugeMetricFamily("gad_yolo_camera_up", "1 while it is live.", labels=["camera"])
        age = GaugeMetricFamily(
            "gad_yolo_camera_frame_age_seconds", "Age of its latest result.", labels=["camera"]
        )
        cameras = self._cameras()
        counts = {camera_id: camera.frames for camera_id, camera in cameras.items()}
        with self._lock:
            counts |= {name: n for name, (n, _) in self._senders.items() if name not in counts}
            other = self._other_frames
        rows = list(counts.items())
        if other or len(rows) > self._max_cameras:
            shown = self._max_cameras - 1
            rows[shown:] = [(OTHER_CAMERAS, other + sum(count for _, count in rows[shown:]))]
        for camera_id, count in rows:
            frames.add_metric([camera_id], count)
            if camera := cameras.get(camera_id):
                up.add_metric([camera_id], camera.state == "live")
                if (seconds := camera.frame_age) is not None:
                    age.add_metric([camera_id], seconds)
        yield from (frames, up, age)

    def _collect_models(self) -> Iterator[Metric]:
        labels = ["name", "version", "backend", "device", "precision"]
        info = GaugeMetricFamily("gad_yolo_model_info", "The loaded models.", labels=labels)
        fallen = GaugeMetricFamily(
            "gad_yolo_backend_fallback", "1 if a better back end failed.", labels=labels[:2]
        )
        for served in self._models.served:
            values = [served.identity[label] for label in labels]
            info.add_metric(values, 1)
            fallen.add_metric(values[:2], bool(served.selection.rejected))
        yield from (info, fallen)
