import os
import pickle

import hypothesis
import pytest
from filelock import FileLock

from tests.support import toy
from tests.support.server import Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def shared_folder(tmp_path_factory):
    """The same for all of pytest-xdist's processes."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """One cache of compiled models for the run, and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("GAD_YOLO_")]:
        del os.environ[name]
    os.environ["XDG_CACHE_HOME"] = str(shared_folder(tmp_path_factory) / "cache")
    os.environ["GAD_YOLO_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] + "/gad-yolo"


@pytest.fixture(scope="session")
def detector():
    from gad_yolo import Detector

    return Detector.load(device="cpu")


@pytest.fixture(scope="session")
def server():
    """The embedded model with default settings, shared by tests that leave it as it was."""
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """A small model, trained and exported through the command line."""
    folder = shared_folder(tmp_path_factory)
    with FileLock(folder / "toy.lock"):
        if not (folder / "toy.pickle").exists():
            (folder / "toy.pickle").write_bytes(pickle.dumps(toy.train_and_export(folder / "toy")))
    return pickle.loads((folder / "toy.pickle").read_bytes())
