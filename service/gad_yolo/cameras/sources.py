"""From an address to its frames. What an HTTP address serves is told by its first reply."""

import functools
import ssl
import threading
import time
from collections.abc import Generator, Iterator

import av
import httpx

from gad_yolo.cameras.address import Address
from gad_yolo.cameras.capture import Capture
from gad_yolo.cameras.streams import TIMEOUT_SECONDS, SourceError, Wanted, read_stream

MAX_SNAPSHOT_BYTES = 64 << 20
MAX_REDIRECTS = 3
_tls = functools.cache(ssl.create_default_context)


def read_source(address: Address, wanted: Wanted, stop: threading.Event) -> Iterator[Capture]:
    """Ends with the source, or raises `SourceError` with the secrets taken out."""
    try:
        kind = ""
        if address.scheme.startswith("http"):
            kind = yield from _read_snapshots(address, wanted.fps, stop)
        if not stop.is_set():
            yield from read_stream(address, wanted, stop, "multipart/" in kind)
    except av.ExitError:
        raise SourceError(f"no data for {TIMEOUT_SECONDS:g} s") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise SourceError(address.redact(cause)) from None


def _read_snapshots(
    address: Address, fps: float, stop: threading.Event
) -> Generator[Capture, None, str]:
    """Poll for images. If the address turns out to be a stream, return its content type."""
    with httpx.Client(timeout=TIMEOUT_SECONDS, verify=_tls(), trust_env=False) as client:
        due = time.monotonic()
        while not stop.wait(due - time.monotonic()):
            due = max(due + 1 / fps, time.monotonic())
            reply = _get(client, address)
            try:
                kind = reply.headers.get("content-type", "").lower()
                if kind.startswith(("multipart/", "video/")) or "mpegurl" in kind:
                    return kind
                body = _body(reply)
            finally:
                reply.close()
            if body.startswith(b"#EXTM3U") or (body[4:8] == b"ftyp" and b"avif" not in body[:32]):
                return kind
            yield Capture(body)
    return ""


def _get(client: httpx.Client, address: Address) -> httpx.Response:
    """Answers a challenge in the scheme that the camera asks for. Redirects stay on its host."""
    request = client.build_request("GET", address.location)
    for _ in range(MAX_REDIRECTS + 1):
        reply = client.send(request, stream=True)
        if reply.is_success:
            return reply
        reply.close()
        if reply.status_code == 401 and address.user is not None and client.auth is None:
            digest = "digest" in reply.headers.get("www-authenticate", "").lower()
            scheme = httpx.DigestAuth if digest else httpx.BasicAuth
            client.auth = scheme(address.user, address.password)
        elif reply.next_request and reply.next_request.url.host == request.url.host:
            request = reply.next_request
        else:
            break
    raise SourceError(f"the camera answered HTTP {reply.status_code} {reply.reason_phrase[:40]}")


def _body(reply: httpx.Response) -> bytes:
    body, deadline = bytearray(), time.monotonic() + TIMEOUT_SECONDS
    for chunk in reply.iter_bytes():
        body += chunk
        if len(body) > MAX_SNAPSHOT_BYTES or time.monotonic() > deadline:
            raise SourceError("the snapshot is too large, or never ends")
    return bytes(body)
