"""PBNet: a point branch and a bird's-eye-view (BEV) branch, fused per point.

Equation numbers are the paper's. N counts points over all B frames of a batch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from forge_perception.forging.network import layers as plain_layers
from forge_perception.forging.network.architecture import PBNetArchitecture
from forge_perception.forging.network.layers import conv, conv_norm, conv_norm_relu
from forge_perception.models.file import Network
from forge_perception.models.script import scripted


class PointMLP(nn.Module):
    """Points (N, 3) and their grid positions (N, 2) to features (N, C)."""

    def __init__(self, sizes: PBNetArchitecture) -> None:
        super().__init__()
        width, scales, waves = sizes.point_width, sizes.height_scales, sizes.height_waves
        self.plain = not scales
        self.gains: Tensor
        self.rates: Tensor
        self.register_buffer("gains", 1 / torch.tensor(scales)[:, None], persistent=False)
        self.register_buffer("rates", 2 * torch.pi / torch.tensor(waves)[:, None], persistent=False)
        inputs = 3 if self.plain else len(scales) + 2 + 2 * len(waves)
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, width), nn.ReLU()
        )

    def forward(self, points: Tensor, cells: Tensor) -> Tensor:
        if not self.plain:
            # One millimetre decides a label in a box 600 mm high, so height comes at several gains.
            # Those flatten far from the face, where only the waves still show a fallen part.
            heights = points[:, 2].contiguous()
            phases = heights * self.rates
            columns = [
                2 * functional.softsign(heights * self.gains),
                2 * (cells - cells.floor()).T - 1,
            ]
            points = torch.cat(columns + [phases.sin(), phases.cos()]).T  # noqa: RUF005
        features: Tensor = self.layers(points)
        return features


class Change(nn.Module):
    """Ours: how points (N, 7) differ from the calibrated empty die, as features (N, C).

    The columns are those of `TopView.compared`. Zeros in its four, as without a die, give zeros.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(6, 16, bias=False), nn.ReLU(inplace=True), nn.Linear(16, width, bias=False)
        )

    def forward(self, points: Tensor) -> Tensor:
        _, _, height, known, rise, unseen, depth = points.unbind(1)
        filled = (height + depth) * (depth > 0)
        inputs = torch.stack(
            [1e3 * known, rise / 0.002, rise / 0.02, unseen / 0.01, depth / 0.002, filled / 0.002]
        )
        features: Tensor = self.layers(2 * functional.softsign(inputs).T)
        return features


class P2B(nn.Module):
    """Point to BEV (1, 2): the maximum of each cell's features (N, C) as maps (B, C, G, G)."""

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, features: Tensor, cells: Tensor, frame: Tensor, frames: int) -> Tensor:
        cell = cells.long().clamp(0, self.grid - 1)
        index = (frame * self.grid + cell[:, 0]) * self.grid + cell[:, 1]
        empty = features.new_zeros(frames * self.grid * self.grid, features.size(1))
        pooled = empty.scatter_reduce(
            0, index[:, None].expand_as(features), features, "amax", include_self=False
        )
        return pooled.view(frames, self.grid, self.grid, -1).permute(0, 3, 1, 2)


class Relief(nn.Module):
    """Ours: each cell's top (B, 1, G, G) against the tops around it, as maps (B, C, G, G).

    A workpiece then looks the same on the floor as on the die, which its heights alone do not.
    """

    def __init__(self, windows: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.windows = list(windows)
        self.mix = nn.Linear(len(windows), width, bias=False)

    def forward(self, tops: Tensor) -> Tensor:
        filled = (tops[:, 0] != 0).to(tops.dtype)
        both = torch.stack([tops[:, 0], filled])
        cells = torch.arange(tops.size(2), device=tops.device)
        reliefs: list[Tensor] = []
        for window in self.windows:
            band = ((cells[:, None] - cells).abs() <= window // 2).to(tops.dtype)
            sums = band @ both @ band
            above = both[0] - filled * sums[0] / sums[1].clamp(min=1)
            reliefs.append(functional.softsign(above / (0.0006 * window)))
        maps: Tensor = self.mix(torch.stack(reliefs, 3))
        return maps.permute(0, 3, 1, 2)


def bilinear(maps: Tensor, cells: Tensor, frame: Tensor) -> Tensor:
    """Maps (B, C, H, W) at the rows and columns `cells` (2, N), as (N, C). Outside lie zeros.

    Unlike grid_sample, this reads and writes each cell's channels together, as convolutions do.
    """
    height, width = maps.size(2), maps.size(3)
    corner = cells.detach().floor()
    corner[0].clamp_(0, height - 2)
    corner[1].clamp_(0, width - 2)
    past = cells - corner
    between = past.clamp(0, 1)
    inside = (1 - (past - between).abs()).relu_()
    down, right = (between * inside).unbind(0)
    up, left = inside[0] - down, inside[1] - right
    weights = torch.stack([up * left, up * right, down * left, down * right], 1)
    first = corner[1].add(corner[0], alpha=width).int().add_(frame, alpha=height * width)
    return functional.embedding_bag(
        torch.stack([first, first + 1, first + width, first + (width + 1)], 1),
        maps.permute(0, 2, 3, 1).reshape(-1, maps.size(1)),
        mode="sum",
        per_sample_weights=weights,
    )


class B2P(nn.Module):
    """BEV to point (4): maps (B, C, G, G) read bilinearly at each point, as (N, C)."""

    def forward(self, maps: Tensor, cells: Tensor, frame: Tensor) -> Tensor:
        return bilinear(maps, cells.T.contiguous(), frame)


class SEM(nn.Module):
    """Star-based encoding module (Figure 4): (B, C, H, W) to the same shape."""

    def __init__(self, width: int, kernel: int, expansion: int) -> None:
        super().__init__()
        self.gcb = conv_norm(width, width, kernel, groups=width)
        self.cbr = conv_norm_relu(width, width * expansion, 1)
        self.conv = conv(width, width * expansion, 1)
        self.cb = conv_norm(width * expansion, width, 1)
        self.gc = conv(width, width, kernel, groups=width)

    def forward(self, maps: Tensor) -> Tensor:
        grouped = self.gcb(maps)
        update: Tensor = self.gc(self.cb(self.conv(grouped).mul_(self.cbr(grouped))))
        return update.add_(maps)


class DDM(nn.Module):
    """Dual-branch downsampling module (Figure 5): (B, C, H, W) to (B, C', H/2, W/2)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.strided = conv_norm(inputs, outputs // 2, 3, stride=2)
        self.pooled = nn.Sequential(conv_norm(inputs, outputs // 2, 1), nn.MaxPool2d(2))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self.strided(maps), self.pooled(maps)], 1).relu_()


class MFAM(nn.Module):
    """Multi-level feature alignment module (5, 6).

    High-level maps (B, Ci, H/2, W/2) and low-level maps (B, Cj, H, W) to (B, C, H, W).
    """

    def __init__(self, high: int, low: int, outputs: int) -> None:
        super().__init__()
        self.high = conv_norm_relu(high, outputs, 3)
        self.low = conv_norm_relu(low, outputs, 3)
        self.offsets = nn.Conv2d(2 * outputs, 4, 1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def warp(self, maps: Tensor, offsets: Tensor) -> Tensor:
        """U(F, offsets): offsets (B, 2, H, W) are in cells, rows first."""
        frames, _, height, width = maps.shape
        cells = offsets.transpose(0, 1).clone(memory_format=torch.contiguous_format)
        cells[0].add_(torch.arange(height, dtype=maps.dtype, device=maps.device)[:, None])
        cells[1].add_(torch.arange(width, dtype=maps.dtype, device=maps.device))
        frame = torch.arange(frames, dtype=torch.int32, device=maps.device)
        read = bilinear(maps, cells.flatten(1), frame[:, None].expand(-1, height * width).flatten())
        return read.view(frames, height, width, -1).permute(0, 3, 1, 2)

    def forward(self, high: Tensor, low: Tensor) -> Tensor:
        low = self.low(low)
        high = functional.interpolate(self.high(high), low.shape[2:], mode="bilinear")
        # The convolution of the two maps joined, without the cost of joining them.
        weights = self.offsets.weight.flatten(1).chunk(2, 1)
        offsets = weights[0] @ high.flatten(2) + weights[1] @ low.flatten(2)
        bias = self.offsets.bias
        assert bias is not None  # for TorchScript's types
        offsets = (offsets + bias[:, None]).view(-1, 4, low.size(2), low.size(3))
        return self.warp(high, offsets[:, :2]).add_(self.warp(low, offsets[:, 2:]))


class WFFM(nn.Module):
    """Weighted feature fusion module (7): two (N, C) to one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Linear(2 * width, width)

    def forward(self, point: Tensor, bev: Tensor) -> Tensor:
        # The layer over the two joined, without the cost of joining them.
        weights = self.weight.weight.chunk(2, 1)
        gate = functional.linear(point, weights[0], self.weight.bias).addmm_(bev, weights[1].T)
        return torch.lerp(point, bev, gate.sigmoid_())


class BEVBranch(nn.Module):
    """Four encoder stages and three decoder stages: (B, C, G, G) to the same size."""

    def __init__(self, sizes: PBNetArchitecture) -> None:
        super().__init__()
        widths = sizes.widths
        stages = []
        for stage, (width, blocks) in enumerate(zip(widths[:4], sizes.blocks, strict=True)):
            layers: list[nn.Module] = []
            if stage:
                layers.append(
                    (DDM if sizes.ddm else plain_layers.pooling)(widths[stage - 1], width)
                )
            layers += [
                SEM(width, sizes.kernel, sizes.expansion)
                if sizes.sem
                else plain_layers.ResBlock(width)
                for _ in range(blocks)
            ]
            stages.append(nn.Sequential(*layers))
        self.encoder = nn.ModuleList(stages)
        merge = MFAM if sizes.mfam else plain_layers.JoinedMaps
        self.decoder = nn.ModuleList(
            merge(widths[3 + k], widths[2 - k], widths[4 + k]) for k in range(3)
        )

    def forward(self, maps: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.encoder:
            maps = stage(maps)
            skips.append(maps)
        for step, align in enumerate(self.decoder):
            maps = align(maps, skips[2 - step])
        return maps


def resize(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)


class PBNet(Network):
    """Points (N, 3) in metres, levelled on the die face, to class scores (N, classes).

    Points may have four more columns, for the Change module.
    """

    kind = "pbnet"
    architecture_type = PBNetArchitecture
    entry_points = ("classify",)

    def __init__(self, sizes: PBNetArchitecture) -> None:
        super().__init__()
        self.architecture = sizes
        width = sizes.point_width
        self.grid = sizes.grid
        self.extent: Tensor
        self.register_buffer("extent", torch.tensor(sizes.workspace[:2]), persistent=False)
        self.point_mlp = PointMLP(sizes)
        self.change = Change(width) if sizes.change else None
        self.narrow = resize(width, sizes.widths[0])
        self.p2b = P2B(sizes.grid)
        self.relief = Relief(sizes.relief, sizes.widths[0]) if sizes.relief else None
        self.bev = BEVBranch(sizes)
        self.b2p = B2P()
        self.widen = resize(sizes.widths[-1], width)
        self.wffm = WFFM(width) if sizes.wffm else plain_layers.JoinedFeatures(width)
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, len(sizes.classes))
        )

    def cells(self, points: Tensor) -> Tensor:
        """Grid positions (N, 2), equation 3."""
        return ((points[:, :2] / self.extent + 0.5) * self.grid).clamp(0.0, self.grid - 1e-3)

    def features(self, points: Tensor, cells: Tensor) -> Tensor:
        features: Tensor = self.point_mlp(points[:, :3], cells)
        if self.change is not None:  # noqa: SIM102 (TorchScript drops only a plain branch)
            if points.size(1) > 3:
                features = features + self.change(points)
        return features

    def fuse(self, features: Tensor, maps: Tensor, cells: Tensor, frame: Tensor) -> Tensor:
        scores: Tensor = self.head(self.wffm(features, self.widen(self.b2p(maps, cells, frame))))
        return scores

    def forward(self, points: Tensor, frame: Tensor, frames: int = 1) -> tuple[Tensor, Tensor]:
        """The scores, and the BEV maps for `classify`. `frame` (N,) is each point's frame."""
        cells = self.cells(points)
        features = self.features(points, cells)
        maps = self.p2b(self.narrow(features), cells, frame, frames)
        if self.relief is not None:
            maps = self.relief(self.p2b(points[:, 2:3], cells, frame, frames)).add_(maps)
        maps = self.bev(maps)
        return self.fuse(features, maps, cells, frame), maps

    @scripted
    def classify(self, points: Tensor, maps: Tensor) -> Tensor:
        """Scores for further points of the one frame that gave `maps`."""
        cells = self.cells(points)
        frame = torch.zeros(points.size(0), dtype=torch.long, device=points.device)
        return self.fuse(self.features(points, cells), maps, cells, frame)
