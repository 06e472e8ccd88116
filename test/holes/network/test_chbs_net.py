from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.nn import functional

from forge_perception.holes.network import chbs_net
from forge_perception.holes.network.architecture import PRESETS
from forge_perception.holes.network.features import FEATURES, batch_tensors, neighbour_indices
from forge_perception.training.settings import SWITCHES

FAST = PRESETS["fast"]


def regions(count, points=FAST.points):
    torch.manual_seed(0)
    return list(np.random.default_rng(0).normal(size=(count, points, FEATURES)).astype(np.float32))


def test_neighbours_are_the_nearest_and_sectors_go_round():
    (features,) = regions(1)
    _, nearest, _, parents, _, sector = neighbour_indices(features, FAST)
    distances = cdist(*[features[:, :4] * [1, 1, 0.05, 0.05]] * 2)
    np.testing.assert_allclose(
        np.take_along_axis(distances, nearest, 1), np.sort(distances)[:, :128], 1e-3, 1e-3
    )
    np.testing.assert_allclose(
        distances[np.arange(512), parents], distances[:, :128].min(1), 1e-3, 1e-3
    )
    assert (np.diff(sector[np.argsort(np.arctan2(features[:, 1], features[:, 0]))]) >= 0).all()


@pytest.mark.parametrize("learning", [True, False])
def test_edge_conv_is_the_maximum_over_explicit_edges(learning):
    points, nearest, *_ = batch_tensors(regions(2), FAST, torch.device("cpu"))
    module = chbs_net.EdgeConv(5, 16)
    neighbours = torch.stack(
        [own[rows[:, :16].long()] for own, rows in zip(points, nearest, strict=True)]
    )
    edges = module.edge(neighbours - points[:, :, None]) + module.centre(points)[:, :, None]
    with torch.set_grad_enabled(learning):
        torch.testing.assert_close(
            module(points, nearest), functional.leaky_relu(edges, 0.2).amax(2)
        )


def test_attention_weights_points_and_channels_and_guidance_mixes_them():
    encoded, decoded = torch.rand(2, 2, 6, 4) + 0.1
    spatial, channel = chbs_net.SpatialAttention()(encoded), chbs_net.ChannelAttention(4)(encoded)
    assert (spatial / encoded).std(2).max() < 1e-6 < (spatial / encoded).std(1).min()
    assert (channel / encoded).std(1).max() < 1e-6 < (channel / encoded).std(2).min()
    guidance = chbs_net.Guidance(4)
    weights = torch.tanh(guidance.weight(decoded.mean(2, keepdim=True)))
    torch.testing.assert_close(
        guidance(spatial, channel, decoded), spatial * weights[..., :4] + channel * weights[..., 4:]
    )


def test_the_lstm_steps_through_the_sectors_in_order():
    module, inputs, sector = (
        chbs_net.ContourLSTM(3, 2, 4),
        torch.randn(1, 12, 3),
        torch.arange(12)[None] * 3 % 4,
    )
    steps = torch.stack([inputs[sector == k].amax(0) for k in range(4)])[None]
    torch.testing.assert_close(module(inputs, sector)[0], module.lstm(steps)[0][0, sector[0]])


@pytest.mark.parametrize(
    "sizes", [FAST, PRESETS["paper"], *(replace(FAST, **off) for off in SWITCHES["holes"].values())]
)
def test_regions_of_a_batch_do_not_mix_and_every_weight_learns(sizes):
    network, batch = chbs_net.CHBSNet(sizes).eval(), regions(2, sizes.points)
    scores = network(*batch_tensors(batch, sizes, torch.device("cpu")))
    torch.testing.assert_close(
        scores[1:], network(*batch_tensors(batch[1:], sizes, torch.device("cpu")))
    )
    scores.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
