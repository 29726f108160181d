import json

import httpx
import pytest

from tests.support import FRAME, OFFLINE
from tests.support.server import Server

KEY = "s3cret-key"


@pytest.fixture(scope="module")
def guarded(toy_model):
    with Server(
        "--model", toy_model.folder, "--log-format", "json", "--access-log", key=KEY
    ) as server:
        yield server


@pytest.mark.parametrize(
    "header", [None, "Bearer wrong", f"Basic {KEY}", f"Bearer {KEY}x", "Bearer ü".encode()]
)
def test_every_route_wants_the_key(guarded, header):
    routes = [
        "/metrics",
        "/models",
        "/docs",
        "/openapi.json",
        "/cameras",
        "/cameras/a/frame",
        "/events",
    ]
    with httpx.Client(
        base_url=guarded.url, headers={"Authorization": header} if header else {}
    ) as client:
        assert {client.get(route).status_code for route in routes} == {401}
        assert client.post("/detect", content=FRAME, params={"api_key": KEY}).status_code == 401
        assert client.get("/static/..%2fapp.py").status_code == 404
        open_routes = ["/health/live", "/health/ready", "/", "/static/page.js"]
        assert {client.get(route).status_code for route in open_routes} == {200}
    assert guarded.post().status_code == guarded.get("/docs").status_code == 200
    assert KEY not in guarded.log


def test_the_key_is_checked_before_the_body_is_read(guarded):
    with guarded.send_raw(1 << 20, headers="Expect: 100-continue\r\n") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_logs_are_json_with_a_request_id(guarded):
    reply = guarded.get("/cameras/a%0Aforged/frame", headers={"X-Request-ID": "trace-1"})
    assert reply.headers["X-Request-ID"] == "trace-1"
    guarded.wait_for_log("trace-1")
    (entry,) = [
        e for e in map(json.loads, guarded.log.splitlines()) if e.get("request_id") == "trace-1"
    ]
    assert "a\nforged/frame 404" in entry["message"]


def test_callers_text_stays_on_its_line_in_a_text_log(server):
    server.get("/a%0Aforged%1b[2J")
    server.wait_for_log(r"/a\\nforged\\x1b\[2J 404")


def test_other_sites_cannot_use_a_keyless_service(server):
    rebound = server.get("/models", headers={"Host": f"attacker.example:{server.port}"})
    crossed = server.client.post(
        "/detect", content=FRAME, headers={"Origin": "http://attacker.example"}
    )
    assert rebound.status_code == crossed.status_code == 403
    for host in (f"localhost:{server.port}", "[::1]:8000"):
        reply = server.get("/models", headers={"Host": host, "Origin": f"http://{host}"})
        assert reply.status_code == 200
        assert "access-control-allow-origin" not in reply.headers


def test_training_export_and_serving_contact_nothing(tmp_path, toy_model):
    flags = "--model", toy_model.folder, "--precision", "fp32", "--threads", 1
    with Server(*flags, "--cache-dir", tmp_path, program=OFFLINE) as server:
        assert server.post().status_code == 200
        assert "OUTBOUND" not in server.log + toy_model.output
