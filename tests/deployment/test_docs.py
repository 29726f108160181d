import json
import pkgutil
import re
import shlex

import click
import pytest

from gad_yolo.cameras.config import read_cameras
from gad_yolo.cli import main
from gad_yolo.core.limits import Limits
from gad_yolo.settings import Settings
from tests.support import FRAME, ROOT, picture
from tests.support.cameras import write_video
from tests.support.manual import PAGES, blocks


def first_column(page, section):
    text = (ROOT / "docs" / page).read_text().split(f"## {section}\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (.*?) \|", text, re.MULTILINE)
    return sorted(re.findall(r"`(.*?)`", " ".join(cells)))


def test_every_setting_and_metric_is_listed_once(server):
    flags = [f"--{name.replace('_', '-')}" for name in Settings.model_fields]
    assert first_column("operations.md", "Settings") == sorted(flags)
    metrics = re.findall(r"^# TYPE gad_yolo_(\w+)", server.get("/metrics").text, re.MULTILINE)
    assert first_column("operations.md", "Metrics") == sorted(metrics)


def test_the_examples_run(detector, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks("api.md", "python")[0], {})
    assert "'label': 'car'" in capsys.readouterr().out
    monkeypatch.setenv("NORTH_PASSWORD", "x")
    (tmp_path / "cameras.yaml").write_text(blocks("cameras.md", "yaml")[0])
    cameras = read_cameras(tmp_path / "cameras.yaml", detector.spec, Limits())
    assert [camera.id for camera in cameras] == ["north", "12"]


def test_the_tracking_example_counts_the_cars_that_cross_its_line(tmp_path, monkeypatch):
    """The picture slides down, and takes its cars across the line."""
    road = [picture().rotate(0, translate=(0, 3 * step)) for step in range(40)]
    write_video(tmp_path / "junction.mp4", road)
    monkeypatch.chdir(tmp_path)
    exec(blocks("api.md", "python")[1], names := {})
    assert sorted([names["line"].in_count, names["line"].out_count]) in ([0, 2], [0, 3], [0, 4])


def test_the_readmes_call_gives_its_reply(server):
    call, shown = blocks("../README.md", "console")[0].split("\n", 1)
    reply = server.client.post(call.split(":8000")[1].strip("'"), content=FRAME).json()
    shown = json.loads(shown)
    assert reply["model"] == shown["model"]
    (got,), (wanted,) = (answer["results"][0]["detections"] for answer in (reply, shown))
    assert got["label"] == wanted["label"]
    assert got["confidence"] == pytest.approx(wanted["confidence"], abs=0.06)


def _expand_train(match):
    """The model card keeps the start of its commands in a variable."""
    return "" if match[1] else "gad-yolo train completed.json"


def test_every_command_in_the_manual_parses():
    """`follow_manual` runs those that need no GPU, cluster or large data set."""
    text = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    text = re.sub(r'^train="(.*)"\n|^\$train', _expand_train, text, flags=re.MULTILINE)
    text = re.sub(r"\$\(.*\)| > \S+", "", text).replace("$seed", "0")
    ours = re.findall(r"(?:^ *gad-yolo|-m gad_yolo) (.*)", text, re.MULTILINE)
    tools = re.findall(r"-m (loadtest\.\w+)(.*)", text)
    assert len(ours) > 15
    assert len(tools) > 5
    for name, *arguments in (shlex.split(line, comments=True) for line in ours):
        main.get_command(click.Context(main), name).make_context(name, arguments)
    for module, line in tools:
        if module == "loadtest.tiling":
            continue  # It needs SAHI, whose own OpenCV would replace the headless one.
        pkgutil.resolve_name(f"{module}:main").make_context(module, shlex.split(line, True))


def test_links_lead_somewhere():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor.replace("-", " ") in headings, f"{page}: {link}#{anchor}"
