"""A hole's figures, from the boundary that CHBS-Net found."""

import math
from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.detect.spacing import GAP_PER_PITCH
from forge_perception.holes.measure.edge import Edge, fit_rim, harmonics, shifted
from forge_perception.holes.measure.form import (
    edge_noise,
    fit_contour,
    gauge_sizes,
    hidden_form_sigmas,
    raggedness,
    unseen_rim,
)
from forge_perception.holes.measure.interior import Opening, look_inside
from forge_perception.holes.measure.region import Region
from forge_perception.holes.measure.support import Surroundings
from forge_perception.holes.measure.uncertainty import Passes, pass_disagreement, sigmas
from forge_perception.holes.result import Hole
from forge_perception.holes.settings import InspectorSettings

MIN_COVERAGE = 0.6  # of the rim; with less, a hole cannot be told from a notch
MIN_CONFIDENCE = 0.8


@dataclass(frozen=True)
class Rim:
    """A hole's edge. `Hole` says what the figures mean."""

    opening: Opening
    boundary: Array  # rows of the scan
    radius_sigma: float
    center_sigma: float
    contour_sigma: float  # of the contour's radius in one direction
    raggedness: Array
    roundness: float
    coverage: float
    confidence: float
    disagreement: float
    deviations: Array
    unseen: float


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


def boundary_rows(region: Region, edge: Edge, probability: Array, accepted: Array) -> Array:
    near = np.flatnonzero(abs(region.outside) < 4 * region.gap)
    angle = region.angle[near]
    ends = np.interp(angle, edge.angles[accepted], edge.outside[accepted], period=2 * np.pi)
    kept = np.interp(angle, edge.angles, probability, period=2 * np.pi) > 0.5
    return np.asarray(region.index[near[kept & region.beside(ends, near)]])


def measure_rim(
    region: Region, edge: Edge, probability: Array, settings: InspectorSettings, passes: Passes
) -> Rim | None:
    """None if, by each sector's boundary probability, this is no round hole."""
    accepted = (probability > 0.5) & np.isfinite(edge.outside)
    if accepted.mean() < MIN_COVERAGE or probability[accepted].mean() < MIN_CONFIDENCE:
        return None
    if not (fit := fit_rim(edge, region.gap, accepted)):
        return None
    radius_sigma, center_sigma = sigmas(fit, edge, region, settings)
    disagreement = pass_disagreement(region, accepted, passes)
    # The circle rests on the accepted sectors, but the others are evidence of the hole's form.
    deviations = edge.outside - fit.offset @ harmonics(edge.angles)
    centred = region.about(shifted(region.circle, fit.offset))
    contour = fit_contour(centred, edge, deviations)
    ragged = raggedness(centred, contour)
    noise = edge_noise(centred, ragged[0])
    # The circle's residuals hold the hole's form, which is no error of the contour.
    own = max(radius_sigma**2 - fit.covariance[2, 2], 0) + contour.sigma**2
    return Rim(
        Opening(region.heights, region.face, centred.circle, contour, noise),
        boundary_rows(region, edge, probability, accepted),
        radius_sigma,
        float(np.hypot(center_sigma, disagreement / 4)),
        float(np.sqrt(own)) if contour.sigma else radius_sigma,
        ragged,
        float(np.ptp(fit.residuals[accepted])),
        float(accepted.mean()),
        float(probability[accepted].mean()),
        disagreement,
        deviations,
        unseen_rim(centred, contour, deviations),
    )


def measure_holes(rims: list[Rim], edge_offset: float) -> list[Hole]:
    """Looks inside each rim. It takes them all, so that no hole's floor passes for a support."""
    if not rims:
        return []
    circles = [rim.opening.circle for rim in rims]
    maps = {id(rim.opening.heights): rim.opening.heights for rim in rims}
    surroundings = {key: Surroundings(heights, circles) for key, heights in maps.items()}
    holes = []
    noise = np.array([rim.opening.face.noise for rim in rims])
    hidden = hidden_form_sigmas(np.array([rim.raggedness for rim in rims]), noise)
    for rim, circle, form_sigma in zip(rims, circles, hidden, strict=True):
        interior = look_inside(rim.opening, surroundings[id(rim.opening.heights)])
        pitch = rim.opening.heights.cell / GAP_PER_PITCH
        sizes = gauge_sizes(circle.radius, rim.opening.contour, interior.tabs, pitch)
        tab_sigma = pitch / np.sqrt(12) if len(interior.tabs) else 0.0
        pin, min_size, max_size = (max(size + 2 * edge_offset, 0.0) for size in sizes)
        holes.append(
            Hole(
                center=circle.center,
                normal=circle.normal,
                radius=circle.radius + edge_offset,
                radius_sigma=rim.radius_sigma,
                center_sigma=rim.center_sigma,
                roundness=rim.roundness,
                coverage=rim.coverage,
                confidence=rim.confidence,
                disagreement=rim.disagreement,
                deviations=rim.deviations,
                pin=pin,
                min_size=min_size,
                max_size=max_size,
                size_sigma=math.hypot(2 * rim.contour_sigma, 2 * form_sigma, tab_sigma),
                unseen=rim.unseen,
                mouth_slope=rim.opening.face.slope,
                inside=interior.inside,
                floor_depth=interior.depth,
                floor_share=interior.share,
                support_plane=interior.support_plane,
            )
        )
    return holes
