"""Runs the service on Ray until it is told to stop. SIGTERM drains it, and SIGHUP reloads it."""

import contextlib
import logging
import os
import queue
import secrets
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gad_yolo.api.server import announce, listen
from gad_yolo.api.service import Service
from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.errors import BackendFailure, BadOption
from gad_yolo.core.extras import needs_extra
from gad_yolo.settings import Settings

log = logging.getLogger(__name__)


def serve_on_ray(settings: Settings) -> None:
    Service(settings)  # A wrong model or cameras file fails here, before Ray is started.
    with listen(settings) as probe:
        port = probe.getsockname()[1]
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_COLOR_PREFIX": "0"}
    if settings.ray == "local":
        # Read when Ray is imported. Despite its name, it binds Ray to loopback on every system.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with needs_extra("ray"):
        from ray import serve

        from gad_yolo.cluster.deployment import application, start_proxies
        from gad_yolo.cluster.peers import NAME

    with _connected(settings):
        start_proxies(settings.host, port)
        announce(settings, port)
        try:
            replicas = serve.run(application(settings), name=NAME)
            signals: queue.SimpleQueue[int] = queue.SimpleQueue()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda number, _: signals.put(number))
            log.info("all replicas are up")
            while signals.get() == signal.SIGHUP:
                replicas.broadcast("reload").results(return_exceptions=True)
            replicas.broadcast("end_events").results(timeout_s=5, return_exceptions=True)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise BackendFailure(f"the replicas did not start: {cause}") from None
        finally:
            serve.delete(NAME)


@contextlib.contextmanager
def _connected(settings: Settings) -> Iterator[None]:
    import ray

    with tempfile.TemporaryDirectory() as home:
        if settings.ray == "local":
            # Even with its reports off, Ray asks the clouds' metadata addresses where it is
            # running, unless it finds this file. So its processes get a home that has one.
            Path(home, "ray_bootstrap_config.yaml").touch()
            own_home, os.environ["HOME"] = os.path.expanduser("~"), home
            ray.init("local", num_cpus=available_cpus(), include_dashboard=False)
            os.environ["HOME"] = own_home
        else:
            try:
                ray.init(settings.ray)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise BadOption(f"--ray: cannot join the cluster: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()
