"""A set that the tests draw themselves: red cars and blue people on a grey road."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tests.support import OFFLINE, run, users_environment

CLASSES = ["car", "person"]
SIZE = 128, 96
QUICK = ["--image-size", 128, "--batch", 8, "--set", "crop=0.75", "--set", "scale=[0.8, 1.2]"]
QUICK += ["--set", "regions={1: 1}", "--set", "night=0", "--set", "closing_share=0.2"]


def draw(seed):
    """A picture, and its objects as class and x1, y1, x2, y2."""
    rng = np.random.default_rng(seed)
    image, objects = Image.fromarray(rng.integers(90, 130, (*SIZE[::-1], 3), np.uint8)), []
    for half, kind in enumerate(rng.permutation(2).tolist()):
        width, height = rng.integers(*[((32, 20), (44, 28)), ((14, 30), (20, 42))][kind]).tolist()
        x, y = 64 * half + int(rng.integers(2, 62 - width)), int(rng.integers(2, 94 - height))
        ImageDraw.Draw(image).rectangle(
            (x, y, x + width - 1, y + height - 1), ["red", "blue"][kind]
        )
        objects.append((kind, (x, y, x + width, y + height)))
    return image, objects


def write_coco(folder, splits=(("train", 48), ("val", 8))):
    seed = 0
    for split, count in splits:
        (folder / split).mkdir(parents=True)
        images, annotations = [], []
        for index in range(count):
            image, objects = draw(seed := seed + 1)
            image.save(folder / split / f"{split}{index}.png")
            name = {"file_name": f"{split}{index}.png", "scene": f"{split}-{index % 12}"}
            images.append({"id": index, "width": SIZE[0], "height": SIZE[1], **name})
            annotations += [
                {"image_id": index, "category_id": kind, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for kind, (x1, y1, x2, y2) in objects
            ]
        categories = [{"id": index, "name": name} for index, name in enumerate(CLASSES)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (folder / f"{split}.json").write_text(json.dumps(document))
    return folder


@dataclass
class Toy:
    data: Path
    run: Path
    repository: Path
    output: str = ""
    """What training and export printed, with a line for each connection that they tried."""

    @property
    def folder(self):
        return self.repository / "toy" / "1"


def train_and_export(folder):
    toy = Toy(write_coco(folder / "data"), folder / "run", folder / "models")
    length = ["--epochs", 2, "--set", "min_steps=38", "--validate-every", 2]
    publishing = ["--name", "toy", "--model-repo", toy.repository, "--calibration-frames", 8]
    for command in (
        ["train", toy.data, "--out", toy.run, "--device", "cpu", *length, *QUICK],
        ["export", toy.run, *publishing],
    ):
        done = run(*command, program=OFFLINE, env=users_environment(folder))
        assert done.returncode == 0, done.stderr
        toy.output += done.stderr
    return toy
