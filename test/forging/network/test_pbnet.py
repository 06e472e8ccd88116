"""Each of the paper's equations, against loops that spell it out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from forge_perception.evaluation.metrics import Confusion
from forge_perception.forging.network import pbnet
from forge_perception.forging.network.architecture import PRESETS
from forge_perception.training.losses import lovasz_softmax, pbnet_loss


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def tent_sum(maps, row, column):
    """Equations 4 and 6."""
    return sum(
        maps[:, h, w] * max(0, 1 - abs(row - h)) * max(0, 1 - abs(column - w))
        for h, w in np.ndindex(*maps.shape[1:])
    )


def test_p2b_is_each_cells_maximum():
    features, cells, frame = torch.randn(60, 2), torch.rand(60, 2) * 4, torch.arange(60) % 2
    maps = pbnet.P2B(4)(features, cells, frame, 2)
    for b, h, w in np.ndindex(2, 4, 4):
        own = [
            f
            for f, (u, v), k in zip(features, cells, frame, strict=True)
            if (k, int(u), int(v)) == (b, h, w)
        ]
        torch.testing.assert_close(
            maps[b, :, h, w], torch.stack(own).amax(0) if own else torch.zeros(2)
        )


def test_relief_is_a_cells_height_over_its_neighbours_wherever_they_all_lie():
    relief, tops = pbnet.Relief((3,), 1), torch.zeros(1, 1, 8, 8)
    torch.nn.init.ones_(relief.mix.weight)
    tops[0, 0, 2:5, 2:4] = torch.tensor([[1, 1], [1, 7], [1, 1]]) * 1e-3
    above = 0.007 - 0.012 / 6  # the empty cells beside it do not count
    for floor in (0, -0.2):
        maps = relief(tops + floor * (tops != 0))[0, 0]
        assert maps[3, 3].item() == pytest.approx(above / (above + 0.0018), abs=1e-4)
        assert not maps[tops[0, 0] == 0].any()


def test_points_without_a_calibration_score_the_same_with_or_without_its_columns():
    network, frame = pbnet.PBNet(PRESETS["fast"]).eval(), torch.zeros(50, dtype=torch.long)
    points = torch.rand(50, 7) / 5
    plain = network(points[:, :3], frame)[0]
    assert not torch.allclose(network(points, frame)[0], plain)
    points[:, 3:] = 0
    torch.testing.assert_close(network(points, frame)[0], plain)


def test_grid_positions_span_the_workspace():
    cells = pbnet.PBNet(PRESETS["fast"]).cells(torch.tensor([[-0.4, 0.0, 0.1], [0.2, -0.1, 0.0]]))
    torch.testing.assert_close(cells, torch.tensor([[0.0, 64], [96, 48]]))


def test_b2p_is_bilinear_with_zeros_outside():
    maps, cells, frame = torch.randn(2, 3, 5, 5), torch.rand(40, 2) * 5, torch.arange(40) % 2
    expected = [tent_sum(maps[k], *cell.tolist()) for cell, k in zip(cells, frame, strict=True)]
    torch.testing.assert_close(pbnet.B2P()(maps, cells, frame), torch.stack(expected))


def test_alignment_follows_each_frames_offsets_on_a_map_that_is_not_square():
    module, maps, offsets = pbnet.MFAM(2, 2, 2), torch.randn(2, 2, 3, 6), torch.randn(2, 2, 3, 6)
    torch.testing.assert_close(module.warp(maps, 0 * offsets), maps)
    warped = module.warp(maps, 2 * offsets)
    for b, h, w in np.ndindex(2, 3, 6):
        down, right = (2 * offsets[b, :, h, w]).tolist()
        torch.testing.assert_close(warped[b, :, h, w], tent_sum(maps[b], h + down, w + right))


@pytest.mark.parametrize("offset", [0.0, 0.3])
def test_offsets_learn_from_where_they_start(offset):
    ramp = (2 * torch.arange(5.0)[:, None] + 3 * torch.arange(5.0))[None, None]
    offsets = torch.full((1, 2, 5, 5), offset, requires_grad=True)
    pbnet.MFAM(2, 2, 2).warp(ramp, offsets)[0, 0, 2, 1].backward()
    assert offsets.grad[0, :, 2, 1].tolist() == pytest.approx([2, 3])


def test_mfam_starts_as_a_plain_sum_and_then_warps_each_level_by_its_own_offsets():
    module, high, low = (
        pbnet.MFAM(4, 2, 3).eval(),
        torch.randn(1, 4, 2, 3),
        torch.randn(1, 2, 4, 6),
    )
    up, own = functional.interpolate(module.high(high), (4, 6), mode="bilinear"), module.low(low)
    torch.testing.assert_close(module(high, low), up + own)
    module.offsets.bias.data = torch.tensor([1.0, 0, 0, 1])
    torch.testing.assert_close(
        module(high, low)[..., :-1, :-1], up[..., 1:, :-1] + own[..., :-1, 1:]
    )


def test_sem_is_a_residual_product_of_two_branches():
    module, maps = pbnet.SEM(4, 3, 2).eval(), torch.randn(1, 4, 5, 5)
    shared = module.gcb(maps)
    star = module.cbr[0](shared).clamp(min=0) * module.conv(shared)
    torch.testing.assert_close(module(maps), maps + module.gc(module.cb(star)))
    assert module.gc.groups == module.gcb[0].groups == 4


def test_ddm_joins_a_strided_branch_and_a_pooled_one():
    module, maps = pbnet.DDM(2, 6).eval(), torch.randn(1, 2, 4, 8)
    pooled = module.pooled[0](maps).reshape(1, 3, 2, 2, 4, 2).amax((3, 5))
    torch.testing.assert_close(module(maps), torch.cat([module.strided(maps), pooled], 1).relu())


def test_wffm_mixes_by_a_learnt_weight():
    module, point, bev = pbnet.WFFM(3), torch.randn(5, 3), torch.randn(5, 3)
    weight = module.weight(torch.cat([point, bev], 1)).sigmoid()
    torch.testing.assert_close(module(point, bev), weight * bev + (1 - weight) * point)


def plain_lovasz(probabilities, labels):
    losses = []
    for label in labels.unique():
        truth = set(np.flatnonzero(labels == label))
        errors = ((labels == label).float() - probabilities[:, label]).abs()
        wrong, before, total = set(), 0.0, 0.0
        for point in errors.argsort(descending=True).tolist():
            wrong.add(point)
            jaccard = len(wrong) / len(truth | wrong)
            total, before = total + errors[point] * (jaccard - before), jaccard
        losses.append(total)
    return sum(losses) / len(losses)


def test_the_loss_is_entropy_and_four_times_its_hardest_quarter_and_three_times_lovasz():
    scores, labels, weights = (
        torch.randn(40, 3),
        torch.arange(40) % 2 * 2,
        torch.tensor([1.0, 2, 3]),
    )
    entropy = sorted(
        -weights[k] * row.softmax(0)[k].log() for row, k in zip(scores, labels, strict=True)
    )
    lovasz = plain_lovasz(scores.softmax(1), labels)
    torch.testing.assert_close(lovasz_softmax(scores, labels), lovasz)
    expected = sum(entropy) / 40 + 4 * sum(entropy[-10:]) / 10 + 3 * lovasz
    torch.testing.assert_close(pbnet_loss(scores, labels, weights), expected)


def test_miou_averages_forging_and_cavity():
    confusion = Confusion(("background", "forging", "cavity"))
    confusion.add(np.array([0, 0, 1, 1, 2, 2, 255]), np.array([0, 1, 1, 1, 2, 0, 1]))
    assert confusion.iou()["mean"] == pytest.approx((2 / 3 + 1 / 2) * 50)


def test_the_paper_preset_has_the_published_sizes():
    sizes = PRESETS["paper"]
    assert (sizes.grid, sizes.widths) == (640, (64, 64, 128, 256, 128, 96, 64))
    network = pbnet.PBNet(replace(sizes, grid=16))
    scores, maps = network(torch.rand(30, 3) - 0.5, torch.zeros(30, dtype=torch.long))
    assert (scores.shape, maps.shape) == ((30, 3), (1, 64, 16, 16))
    assert network.point_mlp.layers[0].in_features == 3


@pytest.mark.parametrize("switch", ["sem", "ddm", "mfam", "wffm"])
def test_each_switch_changes_the_network_and_leaves_no_weight_unused(switch):
    sizes = replace(PRESETS["fast"], grid=16)
    network = pbnet.PBNet(replace(sizes, **{switch: False}))
    assert network.state_dict().keys() != pbnet.PBNet(sizes).state_dict().keys()
    network(torch.rand(90, 7) - 0.5, torch.zeros(90, dtype=torch.long))[0].sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
