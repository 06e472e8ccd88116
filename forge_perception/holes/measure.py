"""A hole's figures, and their uncertainties, from the boundary that CHBS-Net found."""

from dataclasses import dataclass, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.rim import SLAB, Edge, Region, RimFit, find_edge, fit_rim, shifted
from forge_perception.holes.settings import InspectorSettings

MIN_COVERAGE = 0.6  # of the rim; with less, a hole cannot be told from a notch
MIN_CONFIDENCE = 0.8
NEIGHBOUR_OVERLAP = 1.2  # sectors share points, so their scatter understates the fit's error
LATTICE = 0.08  # gaps: the error that a lattice hides in a rim one gap long, falling with its root
BLUR_SHARE = 0.5
LIP_SHARE = (0.12, 1.0)  # of a lip's height that moves the edge: seen squarely, and per slant
ROBOT_SHARE = 0.12  # of the arm's error changes within one hole, and so reaches its radius


@dataclass(frozen=True)
class Hole:
    center: Array  # (3,) m, on the face that the sensor saw
    normal: Array  # (3,) toward the sensor's side
    radius: float
    radius_sigma: float
    center_sigma: float  # m along each axis of the face, with the robot, hand-eye and timing
    roundness: float  # m from the edge's lowest to its highest deviation
    coverage: float  # share of the rim that was measured
    confidence: float  # CHBS-Net's mean probability over the rim
    disagreement: float  # m between the centres that overlapping passes give
    deviations: Array  # m outside the circle, at even angles from -pi; NaN where not measured

    @property
    def diameter(self) -> float:
        return 2 * self.radius


def sector_probability(region: Region, edge: Edge, rows: Array, probability: Array) -> Array:
    """The network's boundary probability in each sector, from its points along the edge."""
    ends = np.interp(region.angle[rows], edge.angles, np.nan_to_num(edge.outside), period=2 * np.pi)
    along = region.beside(ends + 0.2 * region.gap, rows) & region.beside(
        ends - 0.4 * region.gap, rows
    )
    if not along.any():
        return np.zeros(len(edge.angles))
    sharpness = (min(len(edge.angles), along.sum() / 2) / np.pi) ** 2
    closeness = np.exp(sharpness * (np.cos(edge.angles[:, None] - region.angle[rows[along]]) - 1))
    return np.asarray(closeness @ probability[along] / (closeness.sum(1) + 1e-6))


def pass_disagreement(region: Region, accepted: Array, pass_ends: Array) -> float:
    which = np.searchsorted(pass_ends, region.index, side="right")
    passes = np.flatnonzero(np.bincount(which) > 0.1 * len(which))
    if len(passes) < 2:
        return 0.0
    fits = []
    for number in passes:
        own = which == number
        parts = (region.index, region.outside, region.angle, region.depth, region.key)
        alone = Region(region.circle, region.gap, *(part[own] for part in parts))
        height = float(
            np.median(
                alone.depth[alone.outside > 3 * region.gap].clip(-0.002, 0.002).tolist() or [0]
            )
        )
        fit = fit_rim(find_edge(replace(alone, depth=alone.depth - height)), region.gap, accepted)
        if fit and np.mean(fit.weights > 0) > 0.45:
            fits.append([*fit.offset[:2], height])
    return float(np.linalg.norm(np.ptp(fits, axis=0))) if fits else 0.0


def lip_error(region: Region) -> float:
    """A burr or a roll shifts what a slanted view takes for the edge, and adds no scatter."""
    gap, depth = region.gap, region.depth
    shallow = abs(depth) < SLAB[0]
    rim, ring = abs(region.outside) < gap, abs(region.outside - 4.5 * gap) < gap / 2
    if not ((rim & shallow).any() and (ring & shallow).any()):
        return 0.0
    lip = np.mean(depth[rim & shallow] ** 2) - np.mean(depth[ring & shallow] ** 2)
    wall = np.count_nonzero(rim & (depth > SLAB[0]) & (depth < 3 * SLAB[0])) / (2 * SLAB[0])
    slant = wall / (np.count_nonzero(ring & shallow) / gap)
    return float(np.sqrt(max(lip, 0)) * (LIP_SHARE[0] + LIP_SHARE[1] * min(slant, 0.4)))


def sigmas(
    fit: RimFit, edge: Edge, region: Region, settings: InspectorSettings
) -> tuple[float, float]:
    """Of the radius, and of the centre along one axis."""
    lattice = LATTICE * region.gap * np.sqrt(region.gap / (2 * np.pi * region.circle.radius))
    scatter = np.diag(fit.covariance) * NEIGHBOUR_OVERLAP**2 + lattice**2 * np.array([2, 2, 1])
    blur = np.hypot(BLUR_SHARE * edge.blur, lip_error(region))
    cell = (
        settings.robot_sigma**2
        + settings.hand_eye_sigma**2
        + (settings.timing_sigma * settings.speed) ** 2
    )
    radius = (
        scatter[2] + blur**2 + settings.edge_sigma**2 + (ROBOT_SHARE * settings.robot_sigma) ** 2
    )
    return float(np.sqrt(radius)), float(np.sqrt(scatter[:2].mean() + 2 * blur**2 + cell))


def measure(
    region: Region, edge: Edge, probability: Array, settings: InspectorSettings, pass_ends: Array
) -> tuple[Hole, Array] | None:
    """The hole and the scan's rows on its boundary, given each sector's boundary probability."""
    accepted = (probability > 0.5) & np.isfinite(edge.outside)
    if accepted.mean() < MIN_COVERAGE or probability[accepted].mean() < MIN_CONFIDENCE:
        return None
    if not (fit := fit_rim(edge, region.gap, accepted)):
        return None
    circle = shifted(region.circle, fit.offset)
    radius_sigma, center_sigma = sigmas(fit, edge, region, settings)
    disagreement = pass_disagreement(region, accepted, pass_ends) if len(pass_ends) > 1 else 0.0
    hole = Hole(
        circle.center,
        circle.normal,
        circle.radius + settings.edge_offset,
        radius_sigma,
        float(np.hypot(center_sigma, disagreement / 4)),
        float(np.ptp(fit.residuals[accepted])),
        float(accepted.mean()),
        float(probability[accepted].mean()),
        disagreement,
        fit.residuals,
    )
    near = np.flatnonzero(abs(region.outside) < 4 * region.gap)
    angle = region.angle[near]
    ends = np.interp(angle, edge.angles[accepted], edge.outside[accepted], period=2 * np.pi)
    kept = np.interp(angle, edge.angles, probability, period=2 * np.pi) > 0.5
    return hole, region.index[near[kept & region.beside(ends, near)]]
