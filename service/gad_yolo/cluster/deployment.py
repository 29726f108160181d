"""Describes the deployment to Ray Serve, which places, routes, scales and restarts it."""

from pathlib import Path

import ray
from ray import serve
from ray.serve.context import _get_global_client

from gad_yolo.api.server import KEEP_ALIVE_SECONDS
from gad_yolo.cluster.peers import NAME
from gad_yolo.cluster.replica import Replica
from gad_yolo.cluster.sizing import size_replicas
from gad_yolo.core.errors import BadOption
from gad_yolo.core.repository import DEFAULT_REPOSITORY
from gad_yolo.settings import Settings

REQUESTS_EACH = {"CPU": 8, "GPU": 48}
"""Ray adds a replica when each has more requests in hand than this: enough to keep it busy."""
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


def start_proxies(host: str, port: int) -> None:
    """Ray keeps proxies that are running already, whose address may be open to everyone."""
    http = {"host": host, "port": port, "keep_alive_timeout_s": KEEP_ALIVE_SECONDS}
    serve.start("EveryNode", http, logging_config=QUIET)
    client = _get_global_client()
    assert client is not None
    running = client.http_config
    if (running.host, running.port) != (host, port):
        raise BadOption(
            f"Ray Serve listens on {running.host}:{running.port} in this cluster already: "
            "give that --host and --port"
        )


def application(settings: Settings) -> serve.Application:
    sizing = size_replicas(settings, [node["Resources"] for node in ray.nodes() if node["Alive"]])
    deployment = serve.deployment(
        serve.ingress()(Replica),
        name=NAME,
        ray_actor_options={"num_cpus": sizing.cpus, "num_gpus": int(sizing.on_gpu)},
        autoscaling_config={
            "min_replicas": sizing.least,
            "max_replicas": sizing.most,
            "target_ongoing_requests": REQUESTS_EACH["GPU" if sizing.on_gpu else "CPU"],
            "look_back_period_s": 15,
            "upscale_delay_s": 10,
        },
        # Above the service's own queue, so that its fairness and its 429 apply before Ray's.
        max_ongoing_requests=2 * settings.queue_limits.frames,
        max_queued_requests=settings.queue_limits.frames,
        max_constructor_retry_count=3,
        graceful_shutdown_timeout_s=35,  # Past a request's default deadline.
        health_check_period_s=2,
        user_config={"ranked": True},  # Ray tells only a configured replica its rank.
        logging_config=QUIET,
    )
    return deployment.bind(_for_replicas(settings, sizing.threads), sizing.least)


def _for_replicas(settings: Settings, threads: int) -> Settings:
    """A replica has a working folder of its own, so paths are made absolute."""
    default = DEFAULT_REPOSITORY if DEFAULT_REPOSITORY.is_dir() else None
    paths = {
        "model_repo": settings.model_repo or default,
        "cameras": settings.cameras,
        "cache_dir": settings.tuning.cache if settings.ray == "local" else settings.cache_dir,
    }
    models = tuple(
        str(path.absolute()) if (path := Path(name)).exists() else name for name in settings.model
    )
    changes = {key: path and path.absolute() for key, path in paths.items()}
    return settings.model_copy(update={**changes, "model": models, "threads": threads})
