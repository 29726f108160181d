import json
import os
import subprocess
from pathlib import Path

import pytest

from gad_yolo.cameras.config import read_cameras
from gad_yolo.commands.flags import take
from gad_yolo.commands.serve import command as serve
from gad_yolo.core.errors import BadOption
from gad_yolo.core.limits import Limits
from gad_yolo.settings import Settings
from tests.deployment.replay_dockerfile import stages
from tests.support import ROOT, tool
from tests.support.fakes import spec

CPU = "-f", "docker-compose.yml", "-f", "docker-compose.cpu.yml"


def config(*flags, **variables):
    command = [
        tool("docker-compose"),
        "--env-file",
        os.devnull,
        *flags,
        "--profile",
        "load",
        "config",
    ]
    env = {"PATH": os.environ["PATH"], **variables}
    return json.loads(subprocess.check_output([*command, "--format", "json"], cwd=ROOT, env=env))


def settings_in_container(service, monkeypatch):
    """What the program makes of the image's variables and compose's."""
    for stage in ("base", service["build"]["target"]):
        for pair in " ".join(text for keyword, text in stages()[stage] if keyword == "ENV").split():
            if pair.startswith("GAD_YOLO_"):
                monkeypatch.setenv(*pair.split("="))
    for name, value in service["environment"].items():
        monkeypatch.setenv(name, value)
    return take(Settings, serve.make_context("serve", []).params)


def test_by_default_it_runs_on_the_gpu_without_a_key_and_on_loopback(monkeypatch):
    services = config()["services"]
    assert services["gad-yolo"]["deploy"]["resources"]["reservations"]["devices"][0][
        "capabilities"
    ] == ["gpu"]
    for name, service in services.items():
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        assert name == "locust" or service["restart"] == "unless-stopped"
        assert "build" in service or service["image"].rpartition(":")[2].count(".") == 2
        assert all(Path(v["source"]).exists() for v in service["volumes"] if v["type"] == "bind")
    settings = settings_in_container(services["gad-yolo"], monkeypatch)
    assert (settings.device, settings.host, settings.api_key) == ("cuda", "0.0.0.0", None)
    assert settings.loopback_only
    assert "gad-yolo" in settings.allowed_host
    assert {"source": "engines", "target": str(settings.cache_dir)}.items() <= services["gad-yolo"][
        "volumes"
    ][0].items()
    assert read_cameras(ROOT / settings.cameras.relative_to("/"), spec(), Limits()) == []
    assert ("USER", "gad-yolo") in stages()["base"]


def test_the_cpu_variant_asks_for_no_gpu(monkeypatch):
    service = config(*CPU)["services"]["gad-yolo"]
    assert "deploy" not in service
    assert settings_in_container(service, monkeypatch).device == "cpu"


def test_another_address_takes_the_one_key(monkeypatch):
    with pytest.raises(BadOption, match="GAD_YOLO_API_KEY"):
        settings_in_container(
            config(GAD_YOLO_PUBLISHED_ON="0.0.0.0")["services"]["gad-yolo"], monkeypatch
        )
    keyed = config(GAD_YOLO_PUBLISHED_ON="0.0.0.0", GAD_YOLO_API_KEY="k3y")
    services = keyed["services"]
    assert settings_in_container(services["gad-yolo"], monkeypatch).api_key == "k3y"
    assert (
        keyed["configs"]["api-key"]["content"]
        == services["locust"]["environment"]["GAD_YOLO_API_KEY"]
        == "k3y"
    )
    assert [name for name, s in services.items() if s["ports"][0]["host_ip"] != "127.0.0.1"] == [
        "gad-yolo"
    ]
