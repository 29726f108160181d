import contextlib
import json
import re
import subprocess
from pathlib import Path

import httpx

from tests.support import ROOT, encode, free_port, tool, toy, wait_until
from tests.support.server import Server

MONITORING = ROOT / "service" / "monitoring"


def test_promtool_accepts_the_alerts_and_they_fire_when_they_should():
    command = [tool("promtool"), "test", "rules", Path(__file__).with_name("alerts.test.yml")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_scrapes_with_the_key_and_every_panel_has_data(tmp_path, toy_model):
    dashboard = json.loads((MONITORING / "grafana" / "dashboards" / "gad-yolo.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    alerts, address = (MONITORING / "alerts.yml").read_text(), f"127.0.0.1:{free_port()}"
    queries += set(re.findall(r"gad_yolo_\w+", alerts))

    def without_data():
        server.post(encode(toy.draw(0)[0]), camera_id="north")
        with contextlib.suppress(httpx.TransportError, ValueError):
            for query in list(queries):
                expression = query.replace("$__rate_interval", "20s")
                reply = httpx.get(
                    f"http://{address}/api/v1/query", params={"query": expression}
                ).json()
                assert reply["status"] == "success", reply
                if any(row["value"][1] != "NaN" for row in reply["data"]["result"]):
                    queries.remove(query)
        return queries

    (tmp_path / "cameras.yaml").write_text("cameras: [{id: north}]")
    with Server(
        "--model", toy_model.folder, "--cameras", tmp_path / "cameras.yaml", key="k3y"
    ) as server:
        settings = (MONITORING / "prometheus.yml").read_text()
        settings = settings.replace("gad-yolo:8000", f"127.0.0.1:{server.port}").replace(
            ": 5s", ": 1s"
        )
        for name, text in {
            "prometheus.yml": settings,
            "alerts.yml": alerts,
            "api-key": "k3y",
        }.items():
            (tmp_path / name).write_text(text)
        flags = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        )
        with subprocess.Popen([tool("prometheus"), *flags], cwd=tmp_path) as prometheus:
            try:
                wait_until(lambda: not without_data(), 60)
            finally:
                prometheus.kill()
                assert queries == []
