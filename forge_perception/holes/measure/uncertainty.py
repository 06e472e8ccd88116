"""The uncertainty of a hole's radius and centre."""

from dataclasses import dataclass, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.detect.spacing import GAP_PER_PITCH
from forge_perception.holes.measure.edge import SLAB, Edge, RimFit, find_edge, fit_rim
from forge_perception.holes.measure.region import Region
from forge_perception.holes.settings import InspectorSettings

NEIGHBOUR_OVERLAP = 1.2  # sectors share points, so their scatter understates the fit's error
LATTICE = 0.08  # gaps: the error that a lattice hides in a rim one gap long, falling with its root
BLUR_SHARE = 0.8
LIP_SHARE = (0.12, 1.0)  # of a lip's height that moves the edge: seen squarely, and per slant
ROBOT_SHARE = 0.12  # of the arm's error changes within one hole, and so reaches its radius


@dataclass(frozen=True)
class Passes:
    ends: Array  # the row of the scan after each pass's last
    both_sides: bool = False  # some looked at the part from below


def pass_disagreement(region: Region, accepted: Array, passes: Passes) -> float:
    if len(passes.ends) < 2:
        return 0.0
    if not passes.both_sides and np.isfinite(region.underside):
        return region.underside  # no pass can have seen under the face, so one is misplaced
    which = np.searchsorted(passes.ends, region.index, side="right")
    numbers = np.flatnonzero(np.bincount(which) > 0.1 * len(which))
    if len(numbers) < 2:
        return 0.0
    fits = []
    for number in numbers:
        alone = region.select(which == number)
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


def lattice_sigma(region: Region) -> float:
    return float(LATTICE * region.gap * np.sqrt(region.gap / (2 * np.pi * region.circle.radius)))


def edge_sigma(settings: InspectorSettings, gap: float) -> float:
    """Of the sensor's edge offset.

    A spot about a pitch wide gives a point when anything from little to all of it is on material.
    So, until it is calibrated, the offset may be anywhere within half a pitch either way.
    """
    return settings.edge_sigma or gap / GAP_PER_PITCH / float(np.sqrt(12))


def sigmas(
    fit: RimFit, edge: Edge, region: Region, settings: InspectorSettings
) -> tuple[float, float]:
    """Of the radius, and of the centre along one axis."""
    lattice = lattice_sigma(region) / edge.window.mean() ** 0.3  # a narrow count smooths it less
    scatter = np.diag(fit.covariance) * NEIGHBOUR_OVERLAP**2 + lattice**2 * np.array([2, 2, 1])
    blur = np.hypot(BLUR_SHARE * edge.blur, lip_error(region))
    cell = (
        settings.robot_sigma**2
        + settings.hand_eye_sigma**2
        + (settings.timing_sigma * settings.speed) ** 2
    )
    radius = (
        scatter[2]
        + blur**2
        + edge_sigma(settings, region.gap) ** 2
        + (ROBOT_SHARE * settings.robot_sigma) ** 2
    )
    return float(np.sqrt(radius)), float(np.sqrt(scatter[:2].mean() + 2 * blur**2 + cell))
