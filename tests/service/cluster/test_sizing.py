from pathlib import Path

import pytest

from gad_yolo.cluster.sizing import Sizing, size_replicas
from gad_yolo.core.errors import BadOption
from gad_yolo.settings import Settings

HEAD, CPUS, GPUS = {"memory": 1e9}, {"CPU": 8.0}, {"CPU": 24.0, "GPU": 4.0}
CAMERAS = {"cameras": Path("cameras.yaml")}


@pytest.mark.parametrize(
    ("given", "nodes", "expected"),
    [
        ({}, [HEAD, CPUS, CPUS], Sizing(1, 2, False, 8, 8)),
        (CAMERAS, [CPUS, CPUS], Sizing(2, 2, False, 8, 8)),
        ({"min_replicas": 3}, [{"CPU": 2.0}], Sizing(3, 3, False, 1, 0.66)),
        ({"threads": 2}, [CPUS], Sizing(1, 1, False, 2, 2)),
        ({}, [HEAD], Sizing(1, 1, False, 1, 1)),
        (CAMERAS, [CPUS, GPUS], Sizing(4, 4, True, 6, 6)),
        # Further GPU replicas need further GPUs, so they take no cores from these.
        ({"max_replicas": 12}, [GPUS], Sizing(1, 12, True, 6, 6)),
        ({"device": "CPU"}, [GPUS], Sizing(1, 1, False, 24, 24)),
        ({"precision": "int8"}, [CPUS, GPUS], Sizing(1, 2, False, 8, 8)),
    ],
)
def test_each_device_gets_a_replica(given, nodes, expected):
    assert size_replicas(Settings(ray="auto", **given), nodes) == expected


def test_one_machine_cannot_have_more_replicas_than_gpus():
    with pytest.raises(BadOption, match="there are 4"):
        size_replicas(Settings(ray="local", min_replicas=5), [GPUS])
