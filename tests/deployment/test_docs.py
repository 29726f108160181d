import re

from gad_yolo.cameras.config import read_cameras
from gad_yolo.core.limits import Limits
from gad_yolo.settings import Settings
from tests.support import ROOT


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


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
    exec(block("api.md", "python"), {})
    assert "'label': 'car'" in capsys.readouterr().out
    monkeypatch.setenv("NORTH_PASSWORD", "x")
    (tmp_path / "cameras.yaml").write_text(block("cameras.md", "yaml"))
    cameras = read_cameras(tmp_path / "cameras.yaml", detector.spec, Limits())
    assert [camera.id for camera in cameras] == ["north", "12"]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_repo/*/*/*.md")]:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor.replace("-", " ") in headings, f"{page}: {link}#{anchor}"
