import os

import hypothesis
import pytest

from tests.support import toy
from tests.support.server import Server

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """One cache of compiled models for the run, and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith("GAD_YOLO_")]:
        del os.environ[name]
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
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
    return toy.train_and_export(tmp_path_factory.mktemp("toy"))
