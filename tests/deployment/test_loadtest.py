import json
import subprocess
import sys

from loadtest.frames import fault_in
from tests.support import ROOT, free_port, run, tool

LOCUST = [sys.executable, "-m", "locust", "-f", ROOT / "loadtest" / "locustfile.py"]
BRIEF = ["--headless", "--users", 4, "--spawn-rate", 4, "--run-time", "2s", "--only-summary"]


def test_locust_runs_both_kinds_of_user_in_distributed_mode(server):
    port = str(free_port())
    master = ["--master", "--master-bind-host", "127.0.0.1", "--master-bind-port", port]
    with subprocess.Popen([*LOCUST, "--worker", "--master-port", port]) as worker:
        try:
            done = run(
                *BRIEF, *master, "--host", server.url, "--camera-fps", 4, "--json", program=LOCUST
            )
        finally:
            worker.kill()
    assert done.returncode == 0, done.stderr
    counts = {entry["name"]: entry["num_requests"] for entry in json.loads(done.stdout)}
    assert counts.keys() == {"Camera", "FlatOut"}
    assert min(counts.values()) > 0


def test_a_missed_threshold_sets_the_exit_code(server):
    done = run(*BRIEF, "--host", server.url, "--min-fps", 1e6, "FlatOut", program=LOCUST)
    assert done.returncode == 1
    assert "threshold missed: the rate" in done.stderr


def test_a_wrong_reply_is_a_failure(server):
    reply = server.post().json()
    assert fault_in(reply) is None
    reply["results"][0]["detections"].reverse()
    assert "order" in fault_in(reply)
    reply["results"][0]["width"] = 10
    assert "outside" in fault_in(reply)
    assert "not one result" in fault_in({"results": [{"error": {}}]})


def test_capacity_gives_a_number_of_cameras(server):
    flags = "--url", server.url, "--fps", 4, "--p95-ms", 5000, "--seconds", 1
    done = run("-m", "loadtest.capacity", *flags, program=[sys.executable], cwd=ROOT)
    assert int(done.stdout.split()[0]) >= 1, done.stderr


def test_wrk_gives_a_rate_and_stops_at_a_refusal(server, tmp_path):
    tool("wrk")
    turns = "-m", "loadtest.turns", server.url, "--rounds", 1, "--seconds", 1
    before = server.metric("frames_total")
    done = run(*turns, program=[sys.executable], cwd=ROOT)
    rate = float(done.stdout.splitlines()[-1].split("|")[3])
    assert 0 < rate < server.metric("frames_total") - before
    (tmp_path / "page.jpg").write_text("<html>")
    done = run(*turns, "--frames", tmp_path, program=[sys.executable], cwd=ROOT)
    assert done.returncode == 1
    assert "failed some requests" in done.stderr
