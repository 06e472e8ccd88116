"""A hole's figures, and their uncertainties, from the boundary that CHBS-Net found."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.measure.edge import Edge, Region, fit_rim, shifted
from forge_perception.holes.measure.uncertainty import pass_disagreement, sigmas
from forge_perception.holes.result import Hole
from forge_perception.holes.settings import InspectorSettings

MIN_COVERAGE = 0.6  # of the rim; with less, a hole cannot be told from a notch
MIN_CONFIDENCE = 0.8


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
