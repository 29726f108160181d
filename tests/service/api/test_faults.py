import json
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.support import FRAME, ROOT, encode, refusal, wait_until
from tests.support.server import Server

FAULTY = [sys.executable, ROOT / "tests" / "support" / "faulty.py"]


@pytest.fixture
def faulty(tmp_path, toy_model):
    """Starts a server, and gives it with the file that switches its device's fault."""
    fault, servers = tmp_path / "fault", []

    def start(*flags, first="", **options):
        fault.write_text(first)
        flags = "--model", toy_model.folder, "--threads", 1, *flags
        servers.append(Server(*flags, program=FAULTY, env={"FAULT": str(fault)}, **options))
        return servers[-1], fault

    yield start
    for server in servers:
        server.__exit__()


def test_live_answers_while_loading_and_ready_does_not(faulty):
    server, fault = faulty(first="hang", ready=False)
    assert server.get("/health/live").status_code == 200
    assert server.get("/health/ready").status_code == server.post().status_code == 503
    fault.write_text("")
    wait_until(lambda: server.get("/health/ready").status_code == 200)
    fault.write_text("raise")
    assert "device lost" in server.post().json()["error"]["message"]
    fault.write_text("")
    assert server.post().status_code == 200


@pytest.mark.parametrize(
    ("kind", "cause"), [("hang", "hung"), ("raise", "device lost"), ("empty", "known answer")]
)
def test_a_broken_device_ends_the_process(faulty, kind, cause):
    server, fault = faulty("--check-interval", 0.2, "--hang-timeout", 2)
    fault.write_text(kind)
    assert server.process.wait(30) == 1
    assert cause in server.log


def test_overload_is_refused_at_once_and_sigterm_finishes_the_rest(faulty):
    server, fault = faulty("--queue-frames", 64, "--max-images", 8)
    fault.write_text("hang")
    with ThreadPoolExecutor(5) as pool:
        # Of eight frames that come together, one goes to the device and two are decoded ahead.
        eight = {"files": [("f", FRAME)] * 8, "data": {"camera_id": "flood"}}
        flood = [pool.submit(server.client.post, "/detect", **eight)]
        wait_until(lambda: server.metric("queue_depth") == 5)
        flood += [pool.submit(server.post, camera_id="flood") for _ in range(3)]
        wait_until(lambda: server.metric("queue_depth") == 8)
        refused = server.post(camera_id="flood")
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert server.post(camera_id="hasty", timeout_ms=50).status_code == 504
        assert server.metric("frames_dropped_total", reason="deadline") == 1

        gone = server.send_raw(len(FRAME), FRAME, "?camera_id=gone")
        wait_until(lambda: server.metric("queue_depth") == 9)
        gone.close()
        wait_until(lambda: server.metric("frames_dropped_total", reason="cancelled") == 1)

        quiet = pool.submit(server.post, camera_id="quiet")
        wait_until(lambda: server.metric("queue_depth") == 9)
        accepted = [quiet, *flood]
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log(f"stopping, after {len(accepted)} accepted")
        fault.write_text("")
        assert [call.result().status_code for call in accepted] == [200] * len(accepted)
    assert server.process.wait(30) == 0


def test_limits_on_uploads(faulty):
    server, _ = faulty("--upload-timeout", 6, "--max-body-mib", 4, "--queue-mib", 8)
    with server.send_raw(5 << 20) as announced:
        assert b" 413 " in announced.recv(100)
    assert server.post(iter([bytes(1 << 20)] * 5)).status_code == 413

    with server.send_raw(4 << 20, headers="Expect: 100-continue\r\n") as stalled:
        assert b" 100 " in stalled.recv(100)
        with server.send_raw(4 << 20) as second:
            assert b" 429 " in second.recv(100)
        assert server.post().status_code == 200
        assert b" 408 " in stalled.recv(100)
    assert server.post(FRAME + bytes(3 << 20)).status_code == 200


def test_large_images_stay_within_the_memory_budget(toy_model):
    def peak_mib():
        status = open(f"/proc/{server.process.pid}/status").read()  # noqa: SIM115
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    large = encode(Image.new("RGBA", (6000, 4000), (9, 9, 9, 200)), "PNG", compress_level=1)
    with (
        Server("--model", toy_model.folder, "--threads", 6) as server,
        ThreadPoolExecutor(6) as pool,
    ):
        before = peak_mib()
        assert {reply.status_code for reply in pool.map(server.post, [large] * 6)} == {200}
        assert peak_mib() - before < 24 * 18  # The manual's 18 bytes for each pixel of one image.


def test_sighup_swaps_versions_under_load_and_refuses_damaged_ones(tmp_path, toy_model):
    def add(version, **changes):
        folder = shutil.copytree(toy_model.folder, tmp_path / "toy" / str(version))
        manifest = json.loads((folder / "manifest.json").read_text())
        (folder / "manifest.json").write_text(json.dumps(manifest | changes))
        return folder

    def load():
        while not stop.is_set():
            replies.append(server.post().json())

    add(1)
    (cameras := tmp_path / "cameras.yaml").write_text("cameras: []")
    stop, replies = threading.Event(), []
    with (
        Server("--model-repo", tmp_path, "--model", "toy", "--cameras", cameras) as server,
        ThreadPoolExecutor(2) as pool,
    ):
        clients = [pool.submit(load) for _ in range(2)]
        try:
            for version, damage, cause in [
                (2, lambda: (add(2) / "model.onnx").write_bytes(b"x"), "model.onnx does not match"),
                (3, lambda: (add(3) / "manifest.json").unlink(), "manifest.json is missing"),
                (4, lambda: add(4, format_version=99), "manifest.json has format 99"),
            ]:
                damage()
                server.process.send_signal(signal.SIGHUP)
                server.wait_for_log(f"toy/{version}/{cause}.*toy:1 keeps serving")
            add(5, classes=["car", "walker"])
            cameras.write_text("cameras: [{id: gate, classes: [walker]}]")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: replies and replies[-1]["model"]["version"] == "5", 120)
        finally:
            stop.set()
        assert [client.result() for client in clients] == [None, None]
        assert {reply["model"]["version"] for reply in replies} == {"1", "5"}
        assert server.metric("model_info") == server.metric("model_info", version="5") == 1
        wait_until(lambda: server.get("/cameras").json()["cameras"])  # Only version 5 has walkers.


def test_a_cache_that_cannot_be_written_does_not_stop_the_service(tmp_path, toy_model):
    (tmp_path / "file").touch()
    flags = "--model", toy_model.folder, "--precision", "fp32", "--threads", 1
    with Server(*flags, "--cache-dir", tmp_path / "file" / "cache") as server:
        assert server.post().status_code == 200
        assert "cannot write to the cache" in server.log


def test_series_stay_bounded_and_several_models_are_served(toy_model):
    flags = "--model", toy_model.folder, "--model", toy_model.run / "best.safetensors"
    with Server(*flags, "--max-camera-labels", 5) as server:
        for index in range(12):
            server.post(camera_id=f"camera-{index}")
            server.get(f"/cameras/{index}/frame")
            server.get(f"/junk/{index}")
        labels = {
            key: {s.labels.get(key) for s in server.samples()} - {None}
            for key in ("camera", "route")
        }
        assert labels["camera"] == {*(f"camera-{index}" for index in range(4)), "(other)"}
        assert labels["route"] == {"/detect", "/cameras/{id}/frame", "/metrics", "other"}
        assert server.metric("camera_frames_total") == 12
        assert server.post().json()["model"]["name"] == "toy"
        assert server.post(model="run").json()["model"]["backend"] == "torch"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "--api-key"),
        (["--published-on", "192.0.2.1"], "--api-key"),
        (["--port", "eighty"], "port"),
        (["--model", "nothing"], "no model 'nothing'"),
        (["--cameras", "absent.yaml"], "absent.yaml"),
    ],
)
def test_a_mistake_gets_one_line(flags, cause):
    assert cause in refusal("serve", *flags)


def test_a_port_in_use_gets_one_line(server):
    assert "cannot listen" in refusal("serve", "--port", server.port)
