import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gad_yolo.core.spec import Architecture
from gad_yolo_training.data.augmentation import Augmentation, Composer
from gad_yolo_training.data.sample import EVERY_CLASS, Labels, Sample
from gad_yolo_training.model.head import Prediction, decode_boxes
from gad_yolo_training.model.network import Network
from gad_yolo_training.training.assigner import assign, complete_iou
from gad_yolo_training.training.loss import detection_loss
from tests.support.fakes import scene

ANCHORS = Network(Architecture(), 2).eval()(torch.zeros(1, 3, 64, 64))[0].anchors
NOTHING_IGNORED = torch.zeros(1, 8, 8, 2, dtype=torch.bool)


def prediction(seed=0):
    generator = torch.Generator().manual_seed(seed)
    sides = torch.randn(1, 84, 64, generator=generator) - torch.arange(16).repeat(4)
    logits = torch.randn(1, 84, 2, generator=generator)
    return Prediction(sides.requires_grad_(), logits.requires_grad_(), ANCHORS)


def test_ciou_by_hand():
    a, b = torch.tensor([[0.0, 0, 4, 2]]), torch.tensor([[2.0, 0, 4, 2]])
    shape = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    assert complete_iou(a, b).item() == pytest.approx(0.5 - 1 / 20 - shape**2 / (0.5 + shape))


@pytest.mark.parametrize("seed", range(3))
def test_assignment_against_a_plain_statement_of_it(seed):
    targets = torch.tensor([[0, 0, 5, 5, 45, 41], [0, 1, 13, 9, 55, 50], [0, 1, 57, 57, 59, 59.0]])
    sides, logits, _ = (x.detach() for x in prediction(seed))
    boxes, chosen = decode_boxes(sides, ANCHORS), {}
    for index, (_, kind, x1, y1, x2, y2) in enumerate(targets.tolist()[:2]):
        overlaps = complete_iou(boxes[0], targets[index, 2:].expand(84, 4)).clamp(min=1e-4)
        alignment = logits[0, :, int(kind)].sigmoid() ** 0.5 * overlaps**6
        inside = [a for a, (x, y, _) in enumerate(ANCHORS.tolist()) if x1 < x < x2 and y1 < y < y2]
        for anchor in sorted(inside, key=lambda a: -alignment[a])[:10]:
            chosen[anchor] = max(chosen.get(anchor, (0,)), (overlaps[anchor], index))
    found = assign(boxes, logits, ANCHORS, targets)
    pairs = dict(zip(found.anchor.tolist(), found.target.tolist(), strict=True))
    assert {a: t for a, t in pairs.items() if t < 2} == {a: t for a, (_, t) in chosen.items()}
    assert 2 in pairs.values()  # A box between the anchors still gets one.
    best = max(overlap for overlap, index in chosen.values() if index == 0)
    assert found.quality[found.target == 0].max() == pytest.approx(best)


def test_the_terms_by_hand():
    """One anchor is positive. It guesses 1 stride on each side, and the truth is 0.25 and 0.5."""
    sides = torch.zeros(1, 84, 4, 16).index_fill(3, torch.tensor(1), 20.0).flatten(2)
    guess = Prediction(sides, torch.zeros(1, 84, 2), ANCHORS)
    targets = torch.tensor([[0, 1, 2, 2, 8, 8.0]])
    ciou = 36 / 256 - 2 / 512
    expected = [7.5 * (1 - ciou) * ciou, 0.5 * 168 * math.log(2), 1.5 * 20 * 0.625 * ciou]
    assert detection_loss([guess], targets, NOTHING_IGNORED).tolist() == pytest.approx(
        expected, 1e-3
    )
    with_pgi = detection_loss([guess, guess], targets, NOTHING_IGNORED)
    assert (with_pgi / 1.25).tolist() == pytest.approx(expected, 1e-3)


def test_ignored_places_give_no_gradient_but_labelled_objects_do():
    guess, ignored = prediction(), NOTHING_IGNORED.clone()
    ignored[:, :, :4, 0] = True
    detection_loss([guess], torch.zeros(0, 6), ignored).sum().backward()
    assert torch.equal(guess.logits.grad[0, :, 0] == 0, ANCHORS[:, 0] < 32)
    assert guess.logits.grad[0, :, 1].all()
    guess = prediction()
    detection_loss([guess], torch.tensor([[0, 0, 2, 2, 30, 30.0]]), ignored).sum().backward()
    assert guess.logits.grad[0, ANCHORS[:, 0] < 32, 0].count_nonzero() == 10


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_labels_and_masks_follow_their_pixels_through_any_mosaic(seed):
    """One frame has a red object and an ignored white patch. The other, green, lacks class 1."""
    box, patch, nothing = (60, 30, 140, 80), (160, 10, 200, 50), Labels.of([])
    pixels = [scene(200, 100, box), scene(50, 50) + np.uint8([0, 255, 0])]
    pixels[0][10:50, 160:200] = 255
    samples = [
        Sample(
            "a",
            Labels.of([(0, np.multiply(box, 2))]),
            Labels.of([(EVERY_CLASS, np.multiply(patch, 2))]),
            "a",
        ),
        Sample("b", nothing, nothing, "b", frozenset({1})),
    ]
    sizes = [(400, 200), (50, 50)]
    settings = Augmentation(
        regions={1: 1, 2: 1, 4: 1}, around_objects=0.5, scale=(0.5, 1.5), stretch=0.2, flip=0.5
    )
    compose = Composer(samples, lambda i: (pixels[i], *sizes[i]), 2, 128, 114, settings)
    image, objects, ignored = compose(0, (160, 128), np.random.default_rng(seed))
    red, green, white = ((image == colour).all(2) for colour in ([255, 0, 0], [0, 255, 0], 255))
    ignored, covered = ignored.repeat(8, 0).repeat(8, 1), np.zeros_like(red)
    for x1, y1, x2, y2 in objects.xyxy.round().astype(int):
        assert red[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all()
        covered[y1:y2, x1:x2] = True
    assert (covered | ignored[..., 0])[red].all()
    assert ignored[white].all()
    assert ignored[green, 1].all()
    assert not ignored[green, 0].any()


@given(st.integers(0, 10_000))
def test_a_turned_box_follows_its_object_and_stripes_stay_off_it(seed):
    pixels = np.zeros((128, 128, 3), np.uint8)
    cv2.ellipse(pixels, (60, 70), (30, 12), 0, 0, 360, (255, 0, 0), -1)
    sample = Sample("a", Labels.of([(0, (30, 58, 91, 83))]), Labels.of([]), "a")
    settings = Augmentation(turn=1, degrees=180, flip=0.5, stretch=0.3, markings=1)
    compose = Composer([sample], lambda _: (pixels, 128, 128), 1, 128, 0, settings)
    image, objects, _ = compose(0, (128, 128), np.random.default_rng(seed))
    x, y, width, height = cv2.boundingRect(
        ((image[..., 0] > 127) & (image[..., 1] == 0)).view("u1")
    )
    np.testing.assert_allclose(objects.xyxy, [[x, y, x + width, y + height]], atol=3.5)
    assert not image[y : y + height, x : x + width, 1][2:-2, 2:-2].any()
