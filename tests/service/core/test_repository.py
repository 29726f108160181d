import json
import shutil

import pytest

from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.errors import BadModel
from gad_yolo.core.repository import StoredModel, locate


@pytest.fixture
def version(tmp_path):
    return shutil.copytree(locate("traffic-t"), tmp_path / "mine" / "2")


def edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_name_means_the_newest_version(tmp_path):
    for name in ("2", "10", ".11.partial", "notes"):
        (tmp_path / "mine" / name).mkdir(parents=True)
    assert locate("mine", tmp_path).name == "10"
    assert locate("mine:2", tmp_path).name == "2"
    assert locate(str(tmp_path / "mine")).name == "10"
    with pytest.raises(BadModel, match="mine:10, mine:2, traffic-t"):
        locate("mine:3", tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.onnx").write_bytes(b"x"), "model.onnx does not match"),
        (lambda folder: (folder / "probe-mlca.npz").unlink(), "probe-mlca.npz: No such file"),
        (lambda folder: (folder / "manifest.json").write_text('{"format'), "damaged"),
        (lambda folder: edit(folder, format_version=2, new_key=1), "format 2"),
        (lambda folder: edit(folder, weights={"file": "../x", "sha256": ""}), "weights.file"),
        (lambda folder: edit(folder, groups=[["car", "tank"]]), "tank"),
    ],
)
def test_a_damaged_version_is_refused_by_name(version, damage, cause):
    model = StoredModel.open(version)
    assert (model.name, model.version) == ("mine", "2")
    damage(version)
    with pytest.raises(BadModel, match=cause):
        StoredModel.open(version)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"pod/cpu.max": "100000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in {"membership": "0::/pod/app\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_cpus(tmp_path, tmp_path / "membership") == expected
