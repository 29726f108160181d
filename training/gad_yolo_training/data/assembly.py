"""From the sets that a user names to one class list, and to training and validation images."""

import fnmatch
import logging
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gad_yolo.core.errors import BadOption, GadYoloError
from gad_yolo.core.images import upright_size
from gad_yolo.core.validation import Record
from gad_yolo_training.data.readers import read_dataset
from gad_yolo_training.data.sample import BadDataset, Dataset, Sample

log = logging.getLogger(__name__)
HELD_OUT_SHARE = 0.1
SHOWN_WARNINGS = 10
VEHICLES = ("bus", "car", "truck", "van")


class DataChoice(Record):
    """The data flags of a run, which `export` uses again."""

    data: tuple[Path, ...]
    classes: str | None = None
    hold_out: str | None = None


def assemble(paths: Sequence[Path], selection: str | None = None) -> Dataset:
    """Join sets by class name. `selection` is as in `car=car+van,bus,truck=*truck*`."""
    sets = [read_dataset(path) for path in paths]
    known = list(dict.fromkeys(name for dataset in sets for name in dataset.classes))
    names = _renaming(selection, known) if selection else {name: name for name in known}
    joined = Dataset(list(dict.fromkeys(names.values())), {})
    for dataset in sets:
        joined.warnings += dataset.warnings
        for name, split in dataset.relabelled(names, joined.classes).splits.items():
            joined.splits.setdefault(name, []).extend(split)
    return joined


def _renaming(selection: str, known: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for entry in filter(None, map(str.strip, selection.split(","))):
        new, _, old = (part.strip() for part in entry.partition("="))
        for pattern in map(str.strip, (old or new).split("+")):
            matches = [pattern] if pattern in known else fnmatch.filter(known, pattern)
            if not new or not matches:
                raise BadOption(f"--classes: no class {pattern!r} among {', '.join(known)}")
            for name in matches:
                if names.setdefault(name, new if old else name) != (new if old else name):
                    raise BadOption(f"--classes: {name!r} goes to both {names[name]!r} and {new!r}")
    if not names:
        raise BadOption("--classes names no class")
    return names


def vehicle_groups(classes: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """The default suppression group: kinds of motor vehicle, which one object cannot be two of."""
    words = {
        name: set(name.lower().replace("-", " ").replace("_", " ").split()) for name in classes
    }
    group = tuple(name for name in classes if name.lower() in VEHICLES or _is_kind(words[name]))
    return (group,) if len(group) > 1 else ()


def _is_kind(words: set[str]) -> bool:
    """Such as `small truck` or `bus-l`, but not `bus stop`."""
    sizes = {"big", "large", "mid", "medium", "small", "mini", "s", "m", "l", "xl"}
    return bool(words - sizes) and words - sizes <= set(VEHICLES)


def report_warnings(dataset: Dataset) -> None:
    for warning in dataset.warnings[:SHOWN_WARNINGS]:
        log.warning("%s", warning)
    if (more := len(dataset.warnings) - SHOWN_WARNINGS) > 0:
        log.warning("and %d more: `gad-yolo dataset` lists them all", more)


def with_images(samples: Sequence[Sample]) -> list[Sample]:
    """The samples whose images are there. An image must have the size that its labels state."""
    present = [sample for sample in samples if sample.image.is_file()]
    absent = next((sample.image for sample in samples if not sample.image.is_file()), None)
    if absent and not present:
        raise BadDataset(f"none of the {len(samples)} images is there, such as {absent}")
    if absent:
        log.warning("left out %d absent images, such as %s", len(samples) - len(present), absent)
    for sample in present:
        try:
            size = upright_size(sample.image)
        except GadYoloError as error:
            raise BadDataset(f"{sample.image}: {error}") from None
        if sample.size not in (None, size):
            raise BadDataset(
                f"{sample.image} is {size[0]}x{size[1]} when upright, but its labels were drawn on "
                "{}x{}".format(*sample.size or ())
            )
    return present


def train_and_validation(
    dataset: Dataset, hold_out: str | None = None
) -> tuple[list[Sample], list[Sample]]:
    """The scenes in `hold_out` validate; or else the set's own split; or else some whole scenes."""
    train = with_images(dataset.splits.get("train", []))
    if not train:
        raise BadDataset(f"there is no training split, only {', '.join(dataset.splits)}")
    if hold_out is None and "val" in dataset.splits:
        return train, with_images(dataset.splits["val"])
    scenes = Counter(sample.scene for sample in train)
    held = _choose_scenes(scenes) if hold_out is None else set(map(str.strip, hold_out.split(",")))
    if unknown := held - set(scenes):
        raise BadOption(
            f"--hold-out: no scene {min(unknown)!r} among {', '.join(list(scenes)[:30])}"
        )
    if len(held) == len(scenes):
        raise BadDataset(
            f"every image is from {', '.join(scenes)}, and a video is never split: "
            "add a validation split, or frames of another video"
        )
    log.info("validating on the scenes %s", ", ".join(sorted(held)[:30]))
    return [s for s in train if s.scene not in held], [s for s in train if s.scene in held]


def _choose_scenes(scenes: Counter[str]) -> set[str]:
    """About a tenth of the images. The choice ignores the run's seed, so that runs compare."""
    room, held = scenes.total() * HELD_OUT_SHARE, set()
    for scene in random.Random(0).sample(sorted(scenes), len(scenes)):
        if scenes[scene] <= room:
            held.add(scene)
            room -= scenes[scene]
    return held or {min(scenes, key=scenes.__getitem__)}


def evaluation_samples(dataset: Dataset, split: str | None, hold_out: str | None) -> list[Sample]:
    """The named split or scenes; or else the validation split; or else the only split."""
    if hold_out is not None:
        return train_and_validation(dataset, hold_out)[1]
    split = split or ("val" if len(dataset.splits) > 1 else next(iter(dataset.splits)))
    if split not in dataset.splits:
        raise BadOption(f"no {split} split: choose --split from {', '.join(dataset.splits)}")
    return with_images(dataset.splits[split])
