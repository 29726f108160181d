"""Load for a running service: `locust -f loadtest/locustfile.py --host URL [Camera|FlatOut]`."""

import logging
import random
import time
import uuid
from pathlib import Path
from typing import Any

import gevent.pool
from frames import DEFAULT, fault_in, headers, read_frames
from locust import FastHttpUser, events, task
from locust.env import Environment
from locust.runners import WorkerRunner

MAX_OUTSTANDING = 64
COUNT_TOLERANCE = 0.1
"""A GPU rounds differently at each batch size, which can move a box across the threshold."""
FRAMES: dict[str, list[bytes]] = {}
BOX_COUNTS: dict[int, int] = {}


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    parser.add_argument("--frames", default=str(DEFAULT), help="An image, or a folder of them.")
    parser.add_argument("--camera-fps", type=float, default=1.0, help="Each Camera user's rate.")
    parser.add_argument("--max-p95-ms", type=float, default=0.0, help="Exit with 1 above this.")
    parser.add_argument("--min-fps", type=float, default=0.0, help="Exit with 1 below this.")
    parser.add_argument("--max-failures", type=float, default=0.0, help="A share, from 0 to 1.")


class Poster(FastHttpUser):
    abstract = True
    concurrency = MAX_OUTSTANDING

    def on_start(self) -> None:
        self.options: Any = self.environment.parsed_options
        if self.options.frames not in FRAMES:
            FRAMES[self.options.frames] = read_frames(Path(self.options.frames))
        self.frames: list[Any] = FRAMES[self.options.frames]
        self.route = f"/detect?camera_id=locust-{uuid.uuid4().hex[:8]}"

    def post(self) -> None:
        frame, name = random.choice(self.frames), type(self).__name__
        with self.client.request(
            "POST", self.route, data=frame, headers=headers(), name=name, catch_response=True
        ) as reply:
            if reply.status_code != 200:
                reply.failure(f"status {reply.status_code}")
            elif fault := fault_in(body := reply.json()):
                reply.failure(fault)
            else:
                count = len(body["results"][0]["detections"])
                first = BOX_COUNTS.setdefault(id(frame), count)
                if abs(count - first) > 1 + COUNT_TOLERANCE * first:
                    reply.failure("one frame got different boxes at different times")


class Camera(Poster):
    """Posts at a fixed rate whether or not replies come, as cameras do. This shows overload."""

    @task
    def stream(self) -> None:
        period, posts = 1 / self.options.camera_fps, gevent.pool.Pool(MAX_OUTSTANDING)
        due = time.monotonic() + random.random() * period
        try:
            while True:
                gevent.sleep(max(0, due - time.monotonic()))
                posts.spawn(self.post)
                due += period
        finally:
            posts.kill()


class FlatOut(Poster):
    """Posts again as soon as the reply comes. This finds the peak rate."""

    @task
    def again(self) -> None:
        self.post()


@events.quitting.add_listener
def judge(environment: Environment, **_: Any) -> None:
    if isinstance(environment.runner, WorkerRunner):
        return
    options: Any = environment.parsed_options
    total = environment.stats.total
    fps, p95 = total.total_rps - total.total_fail_per_sec, total.get_response_time_percentile(0.95)
    verdicts = {
        "no request was made": total.num_requests == 0,
        f"{total.fail_ratio:.1%} of requests failed": total.fail_ratio > options.max_failures,
        f"p95 is {p95} ms": 0 < options.max_p95_ms < p95,
        f"the rate is {fps:.1f} frames/s": fps < options.min_fps,
    }
    for verdict in filter(verdicts.get, verdicts):
        logging.error("threshold missed: %s", verdict)
    environment.process_exit_code = int(any(verdicts.values()))
