"""What every request passes first: access, a request id, and afterwards its count and log line."""

import contextlib
import functools
import hmac
import ipaddress
import logging
import os
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gad_yolo import logs
from gad_yolo.api.replies import CLIENT_GONE, error_reply
from gad_yolo.core.errors import Forbidden, GadYoloError, Unauthorized
from gad_yolo.metrics import Metrics
from gad_yolo.settings import Settings

log = logging.getLogger(__name__)
HEALTH = ("/health/live", "/health/ready")
ROUTINE = (429, CLIENT_GONE, 503, 504)
"""These come in floods, so they are counted, and logged only with the access log."""
ALWAYS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


@functools.lru_cache(maxsize=16)
def _foreign_name(host: str) -> str | None:
    """The name in a `Host` header, unless it is an address or one of localhost's names."""
    name = re.sub(r":\d*$", "", host).lower()
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name.strip("[]"))
        return None
    return None if f".{name}".endswith(".localhost") else name


class Gate:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics
        self._hosts = set(map(str.lower, settings.allowed_host))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, headers = time.monotonic(), 0, Headers(scope=scope)
        request_id = headers.get("x-request-id", "")
        if not re.fullmatch(r"[\w.:-]{1,64}", request_id, re.ASCII):
            request_id = os.urandom(8).hex()
        marks = [(b"x-request-id", request_id.encode()), *ALWAYS]
        token = logs.request_id.set(request_id)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += marks
            await send(message)

        cause = ""
        try:
            self._admit(scope["path"], headers)
            await self._app(scope, receive, send_marked)
        except Exception as error:
            if not isinstance(error, GadYoloError):
                log.exception("a request failed")
                error = GadYoloError(f"internal error: see request {request_id} in the log")
            cause = f" {error}"
            if not status:
                await error_reply(error)(scope, receive, send_marked)
        finally:
            self._record(scope, status or CLIENT_GONE, time.monotonic() - started, cause)
            logs.request_id.reset(token)

    def _admit(self, path: str, headers: Headers) -> None:
        if path in HEALTH or path == "/" or path.startswith("/static/"):
            return
        if key := self._settings.api_key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(), key.encode())
            if not matches or scheme.lower() != "bearer":
                raise Unauthorized("missing or wrong API key: send `Authorization: Bearer KEY`")
        elif self._settings.loopback_only:
            self._refuse_other_sites(headers.get("host", "localhost"), headers.get("origin"))

    def _refuse_other_sites(self, host: str, origin: str | None) -> None:
        """A site can point its own name at loopback, and its pages would then count as ours."""
        if origin is not None and origin.partition("://")[2] != host:
            raise Forbidden("pages of other origins may not call a service that has no API key")
        if (name := _foreign_name(host)) is not None and name not in self._hosts:
            raise Forbidden(f"unknown host {name[:80]!r}: set --allowed-host, or an API key")

    def _record(self, scope: Scope, status: int, seconds: float, cause: str) -> None:
        path = scope["path"]
        route = getattr(scope.get("route"), "path", "/detect" if path == "/detect" else "other")
        self._metrics.request(route, status, seconds)
        if self._settings.access_log or (status >= 400 and status not in ROUTINE):
            line = scope["method"], path[:200], status, seconds * 1000, cause
            log.info("%s %s %d in %.1f ms%s", *line)
