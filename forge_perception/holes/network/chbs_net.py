"""CHBS-Net: which of a region's points are the boundary of a circular hole.

Equation numbers are the paper's. B counts regions and N their points; channels come last.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from forge_perception.holes.network.architecture import CHBSArchitecture
from forge_perception.holes.network.features import FEATURES, POOL
from forge_perception.models.file import Network


def flat_rows(index: Tensor, rows: int) -> Tensor:
    """Row numbers within each of B tables of `rows` rows, as rows of the tables stacked."""
    first = torch.arange(index.size(0), device=index.device, dtype=index.dtype) * rows
    return index + first.view([-1] + [1] * (index.dim() - 1))


def take(features: Tensor, index: Tensor) -> Tensor:
    """Rows (B, M) of features (B, N, C), as (B, M, C)."""
    rows = flat_rows(index, features.size(1)).flatten()
    return features.flatten(0, 1).index_select(0, rows).view(index.size(0), index.size(1), -1)


def neighbour_max(features: Tensor, neighbours: Tensor) -> Tensor:
    """The maximum of features (B, N, C) over each row of neighbours (B, M, K), as (B, M, C)."""
    bags = flat_rows(neighbours, features.size(1)).flatten(0, 1)
    table = features.flatten(0, 1)
    if features.requires_grad:
        pooled = functional.embedding_bag(bags, table, mode="max")
    else:  # three times as fast, but its gradient would keep every step
        columns = bags.t().contiguous()
        pooled = table.index_select(0, columns[0])
        for k in range(1, columns.size(0)):
            pooled = torch.maximum(pooled, table.index_select(0, columns[k]))
    return pooled.view(neighbours.size(0), neighbours.size(1), -1)


def statistics(features: Tensor, dim: int) -> Tensor:
    mean = features.mean(dim, keepdim=True)
    deviation = ((features - mean).square().mean(dim, keepdim=True) + 1e-6).sqrt()
    return torch.cat([mean, features.amax(dim, keepdim=True), deviation], 2)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs))


class SharedLayer(nn.Module):
    """A 1 x 1 convolution, batch normalization and LeakyReLU: (B, N, C) to (B, N, C')."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        flat = functional.leaky_relu(self.norm(self.linear(features.flatten(0, 1))), 0.2)
        return flat.view(features.size(0), features.size(1), -1)


class EdgeConv(nn.Module):
    """max over j of A (x_j - x_i) + B x_i, for the `count` nearest j: (B, N, F) to (B, N, C).

    The layer is linear, so the maximum is taken over A x_j alone and no edge is ever stored.
    """

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.count = count
        self.edge = nn.Linear(FEATURES, width, bias=False) if count else None
        self.centre = nn.Linear(FEATURES, width)

    def forward(self, points: Tensor, nearest: Tensor) -> Tensor:
        features: Tensor = self.centre(points)
        if self.edge is not None:
            edges = self.edge(points)
            features = features + neighbour_max(edges, nearest[:, :, : self.count]) - edges
        return functional.leaky_relu(features, 0.2)


class MultiScaleNeighbourhood(nn.Module):
    """Equation 10: (B, N, F) to I, (B, N, 2 C)."""

    def __init__(self, sizes: CHBSArchitecture) -> None:
        super().__init__()
        self.near = EdgeConv(sizes.edge_width, sizes.local_neighbours)
        self.far = EdgeConv(sizes.edge_width, sizes.global_neighbours)

    def forward(self, points: Tensor, nearest: Tensor) -> Tensor:
        return torch.cat([self.near(points, nearest), self.far(points, nearest)], 2)


class Encoder(nn.Module):
    """Equation 1: I to features of N, N/4 and N/16 points, the last being f_e.

    Points come in random order, so keeping the first rows is random downsampling.
    """

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.pool = POOL
        self.fine = SharedLayer(inputs, widths[0])
        self.middle = SharedLayer(2 * widths[0], widths[1])
        self.coarse = SharedLayer(2 * widths[1], widths[2])
        self.whole = SharedLayer(3 * widths[2], widths[2])

    def downsample(self, features: Tensor, neighbours: Tensor) -> Tensor:
        kept = features.size(1) // 4
        pooled = neighbour_max(features, neighbours[:, :kept, : self.pool])
        return torch.cat([features[:, :kept], pooled], 2)

    def forward(self, inputs: Tensor, nearest: Tensor, coarse_nearest: Tensor) -> list[Tensor]:
        fine = self.fine(inputs)
        middle = self.middle(self.downsample(fine, nearest))
        coarse = self.coarse(self.downsample(middle, coarse_nearest))
        top, mean = coarse.amax(1, keepdim=True), coarse.mean(1, keepdim=True)
        together = torch.cat([coarse, top.expand_as(coarse), mean.expand_as(coarse)], 2)
        return [fine, middle, self.whole(together)]


class Decoder(nn.Module):
    """Equation 4: the encoder's three levels to f_d, (B, N, C)."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.middle = SharedLayer(widths[2] + widths[1], widths[1])
        self.fine = SharedLayer(widths[1] + widths[0], widths[0])

    def forward(self, levels: list[Tensor], parents: Tensor, grandparents: Tensor) -> Tensor:
        middle = self.middle(torch.cat([take(levels[2], grandparents), levels[1]], 2))
        decoded: Tensor = self.fine(torch.cat([take(middle, parents), levels[0]], 2))
        return decoded


class SpatialAttention(nn.Module):
    """Equation 2: weights each point of (B, M, C) by statistics over its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = mlp(3, 8, 1)

    def forward(self, encoded: Tensor) -> Tensor:
        return encoded * torch.sigmoid(self.weight(statistics(encoded, 2)))


class ChannelAttention(nn.Module):
    """Equation 3: weights each channel of (B, M, C) by statistics over the points."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = mlp(3 * width, width, width)

    def forward(self, encoded: Tensor) -> Tensor:
        return encoded * torch.sigmoid(self.weight(statistics(encoded, 1)))


class Guidance(nn.Module):
    """Equations 5 and 6: f_s, f_c and f_d, each (B, N, C), to the key feature f_k."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = mlp(1, 8, 2 * width)

    def forward(self, spatial: Tensor, channel: Tensor, decoded: Tensor) -> Tensor:
        weights = torch.tanh(self.weight(decoded.mean(2, keepdim=True))).chunk(2, 2)
        return spatial * weights[0] + channel * weights[1]


class EDA(nn.Module):
    """Encoding, decoding and attention: I to f_d and f_k, both (B, N, C)."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder = Encoder(inputs, widths)
        self.decoder = Decoder(widths)
        self.narrow = nn.Linear(widths[2], widths[0])
        self.spatial = SpatialAttention()
        self.channel = ChannelAttention(widths[0])
        self.guidance = Guidance(widths[0])

    def forward(
        self, inputs: Tensor, nearest: Tensor, coarse: Tensor, parents: Tensor, grandparents: Tensor
    ) -> tuple[Tensor, Tensor]:
        levels = self.encoder(inputs, nearest, coarse)
        decoded = self.decoder(levels, parents, grandparents)
        encoded, ancestors = self.narrow(levels[2]), grandparents.gather(1, parents.long())
        spatial, channel = self.spatial(encoded), self.channel(encoded)
        return decoded, self.guidance(take(spatial, ancestors), take(channel, ancestors), decoded)


class ContourLSTM(nn.Module):
    """L(I): I (B, N, C) and each point's sector (7, 8) to f_l, (B, N, 2 H).

    The sequence runs around the rim, one step for each sector, in both directions.
    """

    def __init__(self, inputs: int, width: int, sectors: int) -> None:
        super().__init__()
        self.sectors = sectors
        self.lstm = nn.LSTM(inputs, width, batch_first=True, bidirectional=True)

    def forward(self, inputs: Tensor, sector: Tensor) -> Tensor:
        steps = inputs.new_zeros(inputs.size(0), self.sectors, inputs.size(2)).scatter_reduce(
            1, sector[:, :, None].expand_as(inputs), inputs, "amax", include_self=False
        )
        return take(self.lstm(steps)[0], sector)


class CHBSNet(Network):
    """Points (B, N, F) and the indices of `graph.neighbour_indices` to class scores (B, N, 2)."""

    kind = "chbs_net"
    architecture_type = CHBSArchitecture

    def __init__(self, sizes: CHBSArchitecture) -> None:
        super().__init__()
        self.architecture = sizes
        inputs = 2 * sizes.edge_width
        fused = sizes.widths[0] + 2 * sizes.lstm_width * sizes.lstm
        self.neighbourhoods = MultiScaleNeighbourhood(sizes)
        self.eda = EDA(inputs, sizes.widths)
        self.contour = ContourLSTM(inputs, sizes.lstm_width, sizes.sectors) if sizes.lstm else None
        self.gate = mlp(1, 8, fused)
        nn.init.ones_(self.gate[2].get_parameter("bias"))  # open at first, so that gradients pass
        self.head = mlp(fused, sizes.widths[0], len(sizes.classes))

    def forward(
        self,
        points: Tensor,
        nearest: Tensor,
        coarse: Tensor,
        parents: Tensor,
        grandparents: Tensor,
        sector: Tensor,
    ) -> Tensor:
        inputs = self.neighbourhoods(points, nearest)
        fused, key = self.eda(inputs, nearest, coarse, parents, grandparents)
        if self.contour is not None:
            fused = torch.cat([self.contour(inputs, sector), fused], 2)
        scores: Tensor = self.head(fused * self.gate(key.amax(2, keepdim=True)))  # equation 9
        return scores
