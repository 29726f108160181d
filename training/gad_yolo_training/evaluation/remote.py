"""Boxes for labelled images, from a running service."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import numpy as np

from gad_yolo.core.detections import Detections
from gad_yolo.core.errors import GadYoloError
from gad_yolo.core.options import Options
from gad_yolo_training.data.sample import Sample
from gad_yolo_training.evaluation.prediction import with_progress

CLIENTS = 4


class RemoteModel:
    """A service's default model."""

    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = url.rstrip("/").removesuffix("/detect")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        with self._client() as client:
            self.classes = tuple(self._call(client, "GET", "/models")["models"][0]["classes"])

    def predict(self, samples: Sequence[Sample], options: Options) -> list[Detections]:
        query = options.model_dump(exclude_none=True)

        def detect(sample: Sample) -> Detections:
            reply = self._call(
                client, "POST", "/detect", params=query, content=sample.image.read_bytes()
            )
            (result,) = reply["results"]
            rows = result["detections"]
            return Detections(
                np.array([row["box"] for row in rows], np.float32).reshape(-1, 4),
                np.array([row["confidence"] for row in rows], np.float32),
                np.array([row["class_id"] for row in rows], np.int64),
                self.classes,
                result["width"],
                result["height"],
                result["truncated"],
            )

        with self._client() as client, ThreadPoolExecutor(CLIENTS) as pool:
            return with_progress(pool.map(detect, samples), len(samples))

    def _client(self) -> httpx.Client:
        return httpx.Client(headers=self._headers, timeout=60, trust_env=False)

    def _call(self, client: httpx.Client, method: str, route: str, **request: Any) -> Any:
        try:
            reply = client.request(method, self._url + route, **request)
            if reply.is_success:
                return reply.json()
            cause = f"{reply.status_code} {reply.text[:300]}"
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            cause = str(error)
        raise GadYoloError(f"{self._url}{route}: {cause}")
