"""`gad-yolo label`."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from PIL import Image
from tqdm import tqdm

from gad_yolo.core.errors import BadImage, BadOption, GadYoloError
from gad_yolo.core.extras import needs_extra
from gad_yolo.core.files import atomic_write
from gad_yolo.core.images import decode
from gad_yolo.core.memory import keep_freed_memory
from gad_yolo.core.spec import group_ids
from gad_yolo.media.inputs import find_files, is_video, read_frames
from gad_yolo_training.commands import flags as shared
from gad_yolo_training.data import assembly
from gad_yolo_training.data.readers.coco import to_coco
from gad_yolo_training.data.readers.labels import scene_of
from gad_yolo_training.data.sample import TRAFFIC_CLASSES, Labels, Sample
from gad_yolo_training.devices import fastest_dtype, torch_device
from gad_yolo_training.labelling.completion import DOUBT, complete


@click.command()
@click.argument("sources", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, required=True, help="The COCO file to write.")
@click.option("--complete", "completing", is_flag=True, help="SOURCES are sets that lack classes.")
@click.option("--classes", metavar="LIST", help="Default: the six traffic classes, or the sets'.")
@click.option(
    "--teacher", default="facebook/detr-resnet-50", show_default=True, help="Hub name or folder."
)
@click.option("--confidence", type=click.FloatRange(DOUBT, 1), default=0.9, show_default=True)
@click.option(
    "--every", type=click.FloatRange(0), default=1.0, help="Seconds between a video's frames."
)
@shared.device_flag
def command(sources: Sequence[Path], out: Path, teacher: str, **flags: Any) -> None:
    """Have a large model label images, folders or videos. The result is model-labelled.

    A video's frames are saved in a folder beside --out. The teacher is fetched from huggingface.co,
    unless it is a folder. A box that it doubts becomes an ignored region.
    """
    if out.exists():
        raise BadOption(f"{out} exists, and may hold corrections: choose another --out")
    with needs_extra("label"):
        from gad_yolo_training.labelling.teacher import Teacher
    device = torch_device(flags["device"])
    model = Teacher(teacher, device, fastest_dtype(device))
    if flags["completing"]:
        dataset = assembly.assemble(sources, flags["classes"])
        if len(dataset.splits) > 1:
            raise BadOption(f"one file holds one split: name one of {', '.join(dataset.splits)}")
        classes, samples = dataset.classes, assembly.with_images(dataset.samples)
    else:
        classes = [
            name.strip() for name in (flags["classes"] or ",".join(TRAFFIC_CLASSES)).split(",")
        ]
        samples = list(_unlabelled(sources, out, flags["every"], len(classes)))
    wanted = {classes[i] for sample in samples for i in sample.unlabelled}
    if unknown := wanted - set(model.classes.values()):
        raise BadOption(f"{teacher} does not know {', '.join(sorted(unknown))}: see --classes")

    keep_freed_memory()
    groups, labelled = group_ids(classes, assembly.vehicle_groups(classes)), []
    for sample in tqdm(samples, unit="image", disable=None):
        if sample.unlabelled:
            image = _open(sample.image)
            sized = replace(sample, size=image.size)
            sample = complete(sized, *model(image, DOUBT), classes, groups, flags["confidence"])
        labelled.append(sample)
    added = sum(
        len(new.objects) - len(old.objects) for new, old in zip(labelled, samples, strict=True)
    )
    about = f"{added} boxes are model-labelled, by {teacher} at confidence {flags['confidence']:g}"
    document = to_coco(labelled, classes, out.resolve().parent) | {"info": {"description": about}}
    with atomic_write(out) as file:
        file.write(json.dumps(document).encode())
    click.echo(f"{out}: {len(labelled)} images; {about}")


def _open(path: Path) -> Image.Image:
    try:
        return Image.fromarray(decode(path).pixels[..., :3])
    except GadYoloError as error:
        raise BadImage(f"{path}: {error}") from None


def _unlabelled(sources: Sequence[Path], out: Path, every: float, classes: int) -> Iterator[Sample]:
    nothing, missing, videos = Labels.of([]), frozenset(range(classes)), itertools.count(1)
    for path in find_files(sources):
        if not is_video(path):
            _open(path)  # Fail now, and not after hours of labelling.
            yield Sample(path, nothing, nothing, scene_of(path), missing)
            continue
        scene, due = f"{next(videos)}-{path.stem}", 0.0
        folder = out.with_name(f"{out.stem}-frames") / scene
        folder.mkdir(parents=True, exist_ok=True)
        for frame in read_frames(path):
            if frame.number is None or frame.seconds >= due - 1e-6:
                image, due = Image.fromarray(frame.pixels()), frame.seconds + every
                image.save(saved := folder / f"{frame.number:06d}.jpg", quality=95)
                yield Sample(saved, nothing, nothing, scene, missing)
