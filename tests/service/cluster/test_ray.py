"""A real local Ray cluster with two replicas. The tests share it, and the last two change it."""

import contextlib
import ipaddress
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support import FRAME, refusal, run, wait_until
from tests.support.cameras import HttpCamera
from tests.support.server import Server

# The first two of each kind fall to different replicas.
PULLED, POSTING = ["a", "d", "b", "e"], ["c", "f"]
KEY = "s3cret"


def write_cameras(path, source, pulled):
    cameras = [{"id": name, "url": source.url(name), "fps": 2} for name in pulled]
    path.write_text(json.dumps({"cameras": cameras + [{"id": name} for name in POSTING]}))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, toy_model):
    source, path = HttpCamera(), tmp_path_factory.mktemp("ray") / "cameras.yaml"
    write_cameras(path, source, PULLED)
    flags = ["--ray", "local", "--min-replicas", 2, "--cameras", path, "--model", toy_model.folder]
    with Server(*flags, key=KEY, ready=False) as server:
        server.source, server.cameras_file = source, path
        server.wait_for_log("all replicas are up")
        wait_until(lambda: live(server) == set(PULLED))
        yield server
    source.shutdown()


def live(server):
    reply = server.get("/cameras")
    listed = reply.json()["cameras"] if reply.status_code == 200 else []
    return {camera["id"] for camera in listed if camera["state"] == "live"} - set(POSTING)


def readers(server):
    found = [s.labels for s in server.samples() if s.name == "gad_yolo_camera_up"]
    return sorted((labels["camera"], labels["replica"]) for labels in found)


def processes(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def test_the_contract_keys_and_errors_are_the_same(cluster, toy_model):
    from gad_yolo import Detector

    expected = Detector.load(toy_model.folder, device="cpu")(FRAME, confidence=0).to_dict()
    assert expected["detections"]
    assert cluster.boxes(confidence=0) == expected["detections"]
    reply = cluster.client.post("/detect", files={"a": ("x.jpg", FRAME), "b": ("y.jpg", b"no")})
    assert [("error" in result) for result in reply.json()["results"]] == [False, True]
    assert len(reply.headers.get_list("x-request-id")) == 1
    for reply, status, code in (
        (httpx.post(f"{cluster.url}/detect", content=FRAME, trust_env=False), 401, "unauthorized"),
        (cluster.post(b"no image"), 400, "bad_image"),
        (cluster.post(colour="red"), 422, "bad_option"),
        (cluster.post(model="other"), 404, "model_not_loaded"),
        (cluster.get("/cameras/nowhere/detections"), 404, "not_found"),
    ):
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    with cluster.send_raw(1 << 30, headers=f"Authorization: Bearer {KEY}\r\n") as connection:
        assert b" 413 " in connection.recv(100)
    assert cluster.get("/").status_code == cluster.get("/health/ready").status_code == 200
    assert KEY not in cluster.log


def test_any_scrape_counts_the_requests_of_all_replicas(cluster):
    before = cluster.metric("requests_total", route="/detect", status="200")
    for _ in range(12):
        cluster.boxes()
    for _ in range(4):
        assert cluster.metric("requests_total", route="/detect", status="200") == before + 12


def test_each_camera_is_read_once_and_answered_for_everywhere(cluster):
    owners = dict(listed := readers(cluster))
    assert [name for name, _ in listed] == sorted(PULLED + POSTING)
    assert owners["a"] != owners["d"]
    assert owners["c"] != owners["f"]
    started, first = time.monotonic(), next(cluster.source.counter)
    for name in PULLED * 5:
        assert cluster.get(f"/cameras/{name}/detections").json()["camera_id"] == name
        assert cluster.get(f"/cameras/{name}/frame").content.startswith(b"\xff\xd8")
    with cluster.client.stream("GET", "/events") as events:
        counts = dict.fromkeys(PULLED, 0)
        for line in events.iter_lines():
            assert time.monotonic() < started + 60, counts
            if '"sequence"' in line:
                counts[json.loads(line.removeprefix("data: "))["camera_id"]] += 1
            if min(counts.values()) >= 4:
                break
    fetched = next(cluster.source.counter) - first - 1
    assert fetched <= len(PULLED) * (2 * (time.monotonic() - started) + 1)


def test_listeners_that_come_and_go_each_hear_every_camera(cluster):
    def listen(_):
        heard, deadline = set(), time.monotonic() + 30
        with cluster.client.stream("GET", "/events") as events:
            for line in events.iter_lines():
                assert time.monotonic() < deadline, heard
                event = json.loads(line[6:]) if line.startswith("data: ") else {}
                if "sequence" in event:
                    heard.add(event["camera_id"])
                if heard == set(PULLED):
                    break
        return heard

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(listen, range(120))) == [set(PULLED)] * 120
    assert "a request failed" not in cluster.log


def test_a_posted_frame_reaches_its_cameras_replica(cluster):
    refused = cluster.get("/cameras/c/detections")
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "camera_not_live")
    for name in POSTING:
        for _ in range(6):
            boxes = cluster.boxes(camera_id=name, confidence=0)
        route = f"/cameras/{name}/detections"
        wait_until(lambda route=route: cluster.get(route).json().get("sequence") == 6, 4)
        assert cluster.get(route).json()["detections"] == boxes


def test_ray_listens_on_loopback_alone_and_reports_nothing(cluster):
    sockets = [c for process in processes(cluster) for c in process.net_connections()]
    listening = [c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN]
    assert len(listening) > 3
    for address in listening + [c.raddr.ip for c in sockets if c.raddr]:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    (head,) = (p for p in processes(cluster) if "UsageStatsHead" in " ".join(p.cmdline()))
    folder = next(a for a in head.cmdline() if a.startswith("--log-dir=")).partition("=")[2]
    said = Path(folder, "dashboard.log").read_text()
    assert "Usage reporting is disabled" in said
    assert "Failed to get cluster config" in said  # So it did not go on to ask the clouds.


def sees_two_cameras_go_and_return(stream):
    """A stream that the killed replica served was a request in flight, and breaks off."""
    lost, back, deadline = set(), set(), time.monotonic() + 90
    with contextlib.suppress(httpx.RemoteProtocolError):
        for line in stream.iter_lines():
            assert time.monotonic() < deadline
            event = json.loads(line[6:]) if line.startswith("data: ") else {}
            if event.get("state") == "connecting" and event["camera_id"] in PULLED:
                lost.add(event["camera_id"])
            if "sequence" in event and event["camera_id"] in lost:
                back.add(event["camera_id"])
            if len(back) == 2:
                return True
    return False


def test_proxies_that_listen_elsewhere_are_not_taken_over(cluster):
    (raylet,) = (p for p in processes(cluster) if p.name() == "raylet")
    address = next(a for a in raylet.cmdline() if a.startswith("--gcs-address=")).partition("=")[2]
    done = run("serve", "--ray", address, "--port", 0, env=raylet.environ())
    assert done.returncode == 1
    assert f"listens on 127.0.0.1:{cluster.port} in this cluster already" in done.stderr
    assert cluster.post().status_code == 200


def test_a_killed_replica_costs_only_its_requests_in_flight(cluster):
    statuses, stop = [], threading.Event()

    def post():
        while not stop.wait(0.05):
            statuses.append(cluster.post().status_code)

    clients = [threading.Thread(target=post) for _ in range(3)]
    for client in clients:
        client.start()
    try:
        before = readers(cluster)
        with contextlib.ExitStack() as opened:
            streams = [
                opened.enter_context(cluster.client.stream("GET", "/events")) for _ in range(12)
            ]
            victim = next(p for p in processes(cluster) if "ServeReplica" in " ".join(p.cmdline()))
            wait_until(lambda: len(statuses) > 10)
            victim.kill()
            assert any(map(sees_two_cameras_go_and_return, streams))
    finally:
        stop.set()
        for client in clients:
            client.join()
    assert len(statuses) - statuses.count(200) <= len(clients)
    wait_until(lambda: live(cluster) == set(PULLED) and readers(cluster) == before)


def test_signals_reload_and_stop_the_cluster(cluster):
    write_cameras(cluster.cameras_file, cluster.source, ["a", "g"])
    cluster.process.send_signal(signal.SIGHUP)
    wait_until(lambda: live(cluster) == {"a", "g"})
    children = processes(cluster)
    with cluster.client.stream("GET", "/events") as events:
        cluster.process.terminate()
        assert b"event: state" in events.read()  # It ends, and is not cut off.
    assert cluster.process.wait(60) == 0
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in children))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-replicas", 2], "need --ray"),
        (["--ray", "local", "--min-replicas", 3, "--max-replicas", 2], "above --max-replicas"),
        (["--ray", "local", "--device", "cuda:1"], "--device cuda"),
        (["--ray", "local", "--model", "absent"], "no model 'absent'"),
    ],
)
def test_a_mistake_is_refused_before_ray_starts(flags, cause):
    assert cause in refusal("serve", *flags)
