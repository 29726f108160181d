import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gad_yolo.core.spec import Architecture
from gad_yolo_training.export.rewrites import rewritten
from gad_yolo_training.model.counts import count
from gad_yolo_training.model.dysample import DySample
from gad_yolo_training.model.ghost_msconv import GhostMSConv
from gad_yolo_training.model.head import decode_boxes
from gad_yolo_training.model.mlca import MLCA, adaptive_average
from gad_yolo_training.model.network import Network
from tests.support import refusal, report
from tests.support.networks import lively


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("modules", "parameters", "gflops"),
    [
        ("none", 25_441_698, 103.2),
        ("G", 25_422_562, 102.2),
        ("A", 25_441_708, 103.3),
        ("D", 25_474_530, 103.2),
        ("GA", 25_422_572, 102.3),
        ("AD", 25_474_540, 103.3),
        ("GD", 25_455_394, 102.3),
        ("GAD", 25_455_404, 102.4),
    ],
)
def test_summary_gives_the_papers_table_4(modules, parameters, gflops):
    summary = report("summary", "--size", "c", "--classes", 6, "--modules", modules)
    assert summary["parameters"] == parameters
    assert summary["gflops"] == pytest.approx(gflops, rel=0.02)


def test_the_other_sizes_and_the_pgi_branch():
    assert count(Architecture(size="s", modules="none"), 6)[0] == 7_197_570
    assert count(Architecture(size="t", modules="none"), 6)[0] == 1_914_418
    with torch.device("meta"):
        dual = Network(Architecture(size="c", modules="none"), 6, pgi=True)
    assert sum(parameter.numel() for parameter in dual.parameters()) + 2 * 16 == 51_011_140
    assert "modules" in refusal("summary", "--modules", "X")


def test_dysample_identities():
    module, x = DySample(8), torch.randn(2, 8, 6, 10)
    nn.init.zeros_(module.offset.weight)
    bilinear = F.interpolate(x, scale_factor=2, mode="bilinear")
    torch.testing.assert_close(module(x), bilinear, atol=1e-5, rtol=0)
    module.start_as_nearest()
    torch.testing.assert_close(module(x), F.interpolate(x, scale_factor=2), atol=1e-5, rtol=0)


def test_dysample_against_a_statement_of_it_pixel_by_pixel():
    module, x = DySample(4).requires_grad_(False), torch.randn(1, 4, 3, 5)
    nn.init.normal_(module.offset.weight, std=2)
    offsets = module.offset(x).reshape(2, 4, 2, 2, 3, 5).numpy()
    expected = np.zeros((4, 6, 10))
    for group, row, column in np.ndindex(expected.shape):
        dx, dy = offsets[:, group, row % 2, column % 2, row // 2, column // 2] / 4
        across, down = column / 2 - 0.25 + dx, row / 2 - 0.25 + dy
        lines = [np.interp(across, range(5), line) for line in x[0, group].numpy()]
        expected[group, row, column] = np.interp(down, range(3), lines)
    np.testing.assert_allclose(module(x)[0], expected, atol=1e-5)


@pytest.mark.parametrize("size", [(12, 20), (15, 20), (3, 4), (1, 7)])
def test_mlca_against_the_papers_equations(size):
    module, x = (
        MLCA(128).requires_grad_(False),
        torch.randn(2, 128, *size) + torch.randn(2, 128, 1, 1),
    )
    assert module.local_conv.kernel_size == MLCA(1024).local_conv.kernel_size == (5,)
    for image, actual in zip(x, module(x), strict=True):
        local = F.adaptive_avg_pool2d(image, 5)
        sequence = local.permute(1, 2, 0).flatten()
        gates = [
            torch.from_numpy(
                np.correlate(values.numpy(), conv.weight.numpy().ravel(), "same")
            ).sigmoid()
            for values, conv in (
                (sequence, module.local_conv),
                (local.mean((1, 2)), module.global_conv),
            )
        ]
        mixed = (gates[0].reshape(5, 5, 128) + gates[1]).permute(2, 0, 1) / 2
        torch.testing.assert_close(actual, image * F.adaptive_avg_pool2d(mixed, size))
    pooled = adaptive_average(x.permute(0, 2, 3, 1), 5, 5).permute(0, 3, 1, 2)
    torch.testing.assert_close(pooled, F.adaptive_avg_pool2d(x, 5))


def test_ghost_msconv_against_the_papers_equations():
    module, x = lively(GhostMSConv(4, 8), 4), torch.randn(1, 4, 9, 12)

    def block(part, x, **options):
        norm = part.bn.running_mean, part.bn.running_var, part.bn.weight, part.bn.bias
        return F.silu(F.batch_norm(F.conv2d(x, part.conv.weight, **options), *norm, eps=1e-3))

    primary = block(module.primary, x, stride=2, padding=1)
    three = block(module.depthwise3, primary[:, :2], padding=1, groups=2)
    five = block(module.depthwise5, primary[:, 2:], padding=2, groups=2)
    torch.testing.assert_close(module(x), block(module.fuse, torch.cat([primary, three, five], 1)))


@pytest.mark.parametrize(("size", "activation"), [("t", "silu"), ("t", "relu"), ("c", "hardswish")])
def test_folding_and_batching_change_nothing(size, activation):
    network = lively(Network(Architecture(size=size, activation=activation), 3, pgi=True))
    folded, x = network.folded(), torch.rand(3, 3, 64, 96)
    assert folded.pgi is None
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())
    (together,) = network(x)
    assert (together.logits[0] - together.logits[1]).abs().max() > 0.05
    for place in range(3):
        (alone,) = folded(x[place : place + 1])
        torch.testing.assert_close(alone.logits[0], together.logits[place], atol=1e-3, rtol=0)
        torch.testing.assert_close(alone.sides[0], together.sides[place], atol=1e-3, rtol=0)
    main, auxiliary = network.train()(x)
    assert main.logits.shape == auxiliary.logits.shape == (3, 126, 3)


@pytest.mark.parametrize("activation", ["silu", "relu"])
def test_the_exports_rewrites_are_exact(activation):
    network, x = lively(Network(Architecture(activation=activation), 3)), torch.rand(2, 3, 64, 96)
    faster = rewritten(network.folded())
    assert not any(isinstance(module, GhostMSConv) for module in faster.modules())
    torch.testing.assert_close(faster(x), network.folded()(x), atol=1e-3, rtol=0)


@pytest.mark.parametrize("spread", [1, 15])
def test_a_side_is_the_mean_bin_under_a_softmax(spread):
    sides, anchors = torch.randn(2, 50, 64) * spread, torch.tensor([[100.0, 200, 8]]).expand(50, 3)
    reach = 8 * (sides.double().view(2, 50, 4, 16).softmax(3) * torch.arange(16)).sum(3)
    expected = torch.tensor([100, 200, 100, 200]) + reach * torch.tensor([-1, -1, 1, 1])
    torch.testing.assert_close(decode_boxes(sides, anchors), expected.float())
    assert decode_boxes(sides * 1e6, anchors).isfinite().all()
