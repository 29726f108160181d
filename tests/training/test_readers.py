import json
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from gad_yolo.core.errors import BadOption
from gad_yolo_training.data import assembly
from gad_yolo_training.data.readers import read_dataset
from gad_yolo_training.data.sample import BadDataset
from tests.support import call, refusal, report, shared

CAR, BUS, REGION = [20, 10, 60, 30], [100, 50, 180, 90], [0, 80, 40, 100]
VOC_OBJECT = """  <object>
    <name>{}</name><difficult>{}</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""
COCO = {
    "images": [
        {"id": 7, "file_name": "img00001.jpg", "width": 200, "height": 100},
        {"id": 8, "file_name": "img00002.jpg", "width": 200, "height": 100},
    ],
    "annotations": [
        {"image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 20]},
        {"image_id": 7, "category_id": 6, "bbox": [100, 50, 80, 40], "iscrowd": 0},
        {"image_id": 7, "category_id": 3, "bbox": [0, 80, 40, 20], "iscrowd": 1},
    ],
    "categories": [
        {"id": 0, "name": "all", "supercategory": "none"},
        {"id": 3, "name": "car", "supercategory": "all"},
        {"id": 6, "name": "bus", "supercategory": "all"},
    ],
}
# For each format: its folder of images, and its files, the one with the labels first.
FORMATS = {
    "yolo": (
        "train/images",
        {
            "train/labels/img00001.txt": "0 0.2 0.2 0.2 0.2\n1 0.5 0.5 0.9 0.5 0.7 0.9\n",
            "data.yaml": "train: ../train/images\nnc: 2\nnames:\n  0: car\n  1: bus\n",
        },
    ),
    "coco": ("train2017", {"annotations/instances_train2017.json": json.dumps(COCO, indent=1)}),
    "voc": (
        "JPEGImages",
        {
            "Annotations/img00001.xml": '<?xml version="1.0"?>\n<annotation>\n'
            + "  <size><width>200</width><height>100</height></size>\n"
            + VOC_OBJECT.format("car", 0, 21, 11, 60, 30)
            + VOC_OBJECT.format("bus", 0, 101, 51, 180, 90)
            + VOC_OBJECT.format("car", 1, 1, 81, 40, 100)
            + "</annotation>\n"
        },
    ),
    "visdrone": (
        "images",
        {
            "annotations/img00001.txt": "20,10,40,20,1,4,0,0\n"
            "100,50,80,40,1,9,0,0\n"
            "0,80,40,20,0,0,0,0\n"
        },
    ),
    "detrac": (
        "Insight-MVT_Annotation_Train/MVI_1",
        {
            "DETRAC-Train-Annotations-XML/MVI_1.xml": """<sequence name="MVI_1">
<ignored_region><box left="0" top="80" width="40" height="20"/></ignored_region>
<frame num="1"><target_list>
<target><box left="20" top="10" width="40" height="20"/><attribute vehicle_type="car"/></target>
<target><box left="100" top="50" width="80" height="40"/><attribute vehicle_type="bus"/></target>
</target_list></frame>
<frame num="2"/>
</sequence>
"""
        },
    ),
}
SAVED = {
    "clean": lambda text, name: text,
    "crlf and bom": lambda text, name: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text, name: "\n" + text.replace("\n", "\n  \n") + "\n",
    "tabs": lambda text, name: (
        text if name.endswith("yaml") else text.replace(" ", "\t").replace(",", ",\t")
    ),
    "trailing commas": lambda text, name: (
        text.replace("\n", ",\n") if name.endswith("txt") else text
    ),
    "upper case": lambda text, name: text.replace(".jpg", ".JPG"),
}


def build(folder, form, saved="clean"):
    """Returns the file that holds the labels."""

    def place(name):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.with_suffix(path.suffix.upper()) if saved == "upper case" else path

    images, files = FORMATS[form]
    for number in (1, 2):
        Image.new("RGB", (200, 100), (number, 0, 0)).save(
            place(f"{images}/img0000{number}.jpg"), "JPEG"
        )
    place(f"{images}/._img00001.jpg").write_bytes(b"left by macOS")
    for name, text in files.items():
        place(name).write_bytes(SAVED[saved](text, name).encode())
    return place(next(iter(files)))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_as_people_save_it(tmp_path, form, saved):
    build(tmp_path, form, saved)
    dataset = read_dataset(tmp_path)
    labelled, background = assembly.with_images(dataset.splits["train"])
    assert [dataset.classes[i] for i in labelled.objects.class_id] == ["car", "bus"]
    np.testing.assert_allclose(labelled.objects.xyxy, [CAR, BUS], atol=1e-4)
    assert labelled.ignored.xyxy.tolist() == ([] if form == "yolo" else [REGION])
    assert (len(background.objects), dataset.warnings) == (0, [])
    assert "all" not in dataset.classes


@pytest.mark.parametrize(
    ("form", "old", "new", "cause"),
    [
        ("yolo", "1 0.5", "2 0.5", r"img00001.txt, line 2: class 2"),
        ("yolo", "0 0.2 0.2 0.2 0.2", "0 40 20 40 20", "line 1: coordinates must be from 0 to 1"),
        ("yolo", "0 0.2 0.2 0.2 0.2", "0 0,2 0,2 0,2 0,2", "line 1: .*point for decimals"),
        ("yolo", "0 0.2 0.2 0.2 0.2", "0 0.2 0.2 0.2", "line 1: .*4 fields"),
        ("yolo", "0 0.2 0.2", "0 nan 0.2", "line 1: expected numbers"),
        ("visdrone", "100,50,80", "100,50,-80", "line 2: .*negative"),
        ("visdrone", "1,9,", "1,12,", "line 2: category 12"),
        ("visdrone", "100,50,", "100,,50,", "line 2: a field is empty"),
        ("voc", "<xmin>101", "<xmin>left", r"img00001.xml, line 8: expected numbers"),
        ("voc", "</annotation>", "", "not valid XML"),
        ("voc", "<width>200", "<width>90", "line 8: .*outside"),
        ("detrac", 'width="80"', "", r"MVI_1.xml, line 5: expected numbers"),
        (
            "coco",
            '"category_id": 6',
            '"category_id": 9',
            r"annotations\[1\]: unknown category_id 9",
        ),
        ("coco", '"image_id": 7', '"image_id": 1', r"annotations\[0\]: unknown image_id 1"),
        ("coco", '"id": 8,', '"id": 8', "line 11: not valid JSON"),
        ("coco", '"width": 200', '"width": 400', "labels were drawn on 400x100"),
    ],
)
def test_a_bad_label_is_named_with_its_place(tmp_path, form, old, new, cause):
    labels = build(tmp_path, form)
    labels.write_text(labels.read_text().replace(old, new, 1))
    with pytest.raises(BadDataset, match=cause):
        assembly.with_images(read_dataset(tmp_path).samples)


def test_nothing_is_dropped_in_silence(tmp_path):
    labels = build(tmp_path, "yolo")
    shutil.copy(labels, labels.with_name("orphan.txt"))
    labels.write_text("0 0.5 0.5 0 0.1\n")
    orphan, empty = report("dataset", tmp_path)["warnings"]
    assert "orphan.txt: skipped" in orphan
    assert "line 1: skipped a zero-size box" in empty
    assert "not a labelled set" in refusal("dataset", tmp_path / "train" / "images")


def test_sets_join_and_classes_are_selected_renamed_and_merged(tmp_path):
    for form in ("yolo", "visdrone"):
        build(tmp_path / form, form)
    joined = assembly.assemble(
        [tmp_path / "yolo", tmp_path / "visdrone"], "person=pe*, vehicle=car+bus"
    )
    from_yolo, _, from_visdrone, _ = joined.samples
    assert joined.classes == ["person", "vehicle"]
    assert from_yolo.objects.class_id.tolist() == from_visdrone.objects.class_id.tolist() == [1, 1]
    assert (from_yolo.unlabelled, from_visdrone.unlabelled) == ({0}, set())
    assert len(from_visdrone.ignored) == 1
    assert assembly.assemble([tmp_path / "yolo"], "bus").samples[0].objects.xyxy.tolist() == [BUS]
    with pytest.raises(BadOption, match="no class 'tank'"):
        assembly.assemble([tmp_path / "yolo"], "tank")


def test_a_split_keeps_each_video_together(tmp_path):
    build(tmp_path, "yolo")
    images = tmp_path / "train" / "images"
    with pytest.raises(BadDataset, match="a video is never split"):
        assembly.train_and_validation(read_dataset(tmp_path))
    for video, frame in np.ndindex(20, 3):
        shutil.copy(
            images / "img00001.jpg", images / f"cam{video}_mp4-{frame}_jpg.rf.{frame}ab.jpg"
        )
    train, validation = assembly.train_and_validation(read_dataset(tmp_path))
    videos = [
        {sample.image.name.split("_")[0] for sample in split} for split in (train, validation)
    ]
    assert 4 <= len(validation) <= 6
    assert not videos[0] & videos[1]


def test_the_report_has_the_papers_bands_and_warns_of_shared_frames(tmp_path):
    for split, counts in (("train", (25, 26, 48)), ("val", (49,))):
        (folder := tmp_path / f"set-{split}" / "annotations").mkdir(parents=True)
        (folder.parent / "images").mkdir()
        Image.new("RGB", (200, 100)).save(folder.parent / "images" / f"{counts[0]}.jpg")
        for count in counts:
            sides = [(31, 33), (32, 32), (95, 97), *[(96, 96)] * (count - 3)]
            (folder / f"{count}.txt").write_text(
                "".join(f"0,0,{w},{h},1,4,0,0\n" for w, h in sides)
            )
    figures = report("dataset", tmp_path, "--draw", tmp_path / "drawn")
    assert (figures["images"], figures["boxes"], figures["classes"]["car"]) == (4, 148, 148)
    assert figures["sizes"] == {"small": 4, "medium": 8, "large": 136}
    assert figures["density"] == {"sparse": 1, "moderate": 2, "dense": 1}
    assert "train and val share frames (1)" in figures["warnings"][0]
    assert len(list((tmp_path / "drawn").iterdir())) == 2
    assert "density: dense" in call("dataset", tmp_path).stdout


def test_visdrone_gives_the_papers_table_6(tmp_path):
    with tarfile.open(shared("visdrone-train-val-annotations.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    figures = report("dataset", tmp_path)
    rows = {name: (split["images"], split["boxes"]) for name, split in figures["splits"].items()}
    assert rows == {"train": (6471, 343_204), "val": (548, 38_759)}
    assert sum("zero-size box" in warning for warning in figures["warnings"]) == 1


@pytest.mark.parametrize(
    ("name", "images", "boxes"),
    [("ua-detrac", 664, 7655), ("yolo", 8, 185), ("traffic6/val.json", 205, 1817)],
)
def test_public_sets_as_their_makers_publish_them(name, images, boxes):
    figures = report("dataset", shared(name))
    assert (figures["images"], figures["boxes"]) == (images, boxes)
