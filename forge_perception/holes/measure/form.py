"""A hole's size as gauges find it: between two points, and by the largest pin that enters.

The extremes of a noisy edge would fail every good hole. So the edge's harmonics count as far as
they stand out from its noise, and a local fault counts where single points prove it.
"""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.holes.measure.edge import Edge
from forge_perception.holes.measure.region import BURR_HEIGHT, FACE_DEPTH, Region
from forge_perception.holes.measure.regression import robust_fit, robust_sigma
from forge_perception.holes.measure.support import ON_PLANE
from forge_perception.holes.measure.uncertainty import NEIGHBOUR_OVERLAP, lattice_sigma

MAX_ORDER = 8
SIGNIFICANT = 3.0  # sigmas of noise below which a harmonic is taken to be noise
CERTAIN = 7.0  # and from which it counts even if no point confirms it
SECTOR_NOISE = 0.08  # gaps by which a lattice alone moves a sector's edge
STYLUS = 1.5  # gaps of rim within which the edge must have a point
ANGLES = np.linspace(-np.pi, np.pi, 180, endpoint=False)
GRID = (np.mgrid[-2:3, -2:3].reshape(2, -1).T @ np.array([1, 1j]))[:, None] / 2


@dataclass(frozen=True)
class Contour:
    """The edge without its noise, about the hole's circle."""

    outside: Array  # m, at ANGLES
    sigma: float  # m, of one harmonic; 0 for a hole that is round within its noise
    scatter: float  # m, of one sector about the contour

    def at(self, angles: Array) -> Array:
        return np.interp(angles, ANGLES, self.outside, period=2 * np.pi)


def level_tolerance(noise: float) -> float:
    """Metres within which points are on one level."""
    return max(ON_PLANE / 2, 3 * noise)


def down_to(region: Region, depth: float) -> Array:
    return np.asarray((region.depth < depth) & (region.depth > -BURR_HEIGHT))


def rim_depth(region: Region) -> float:
    """Down to which points are on the rim, which may be rolled. Deeper ones are on the wall."""
    own = region.depth[down_to(region, FACE_DEPTH) & (abs(region.outside) < region.gap / 2)]
    return float(np.median(own) if len(own) else 0) + level_tolerance(region.face.noise)


def circle_fits(region: Region, narrowing: float) -> bool:
    """Whether the points let a pin of about the circle's size in, and not only one whose radius is
    less by `narrowing`.

    A lattice can make a round hole's counts look lobed, but it puts no point inside the edge.
    """
    near = down_to(region, rim_depth(region)) & (abs(region.outside) < region.gap)
    places = (region.circle.radius + region.outside[near]) * np.exp(1j * region.angle[near])
    least = 2 * (region.circle.radius - max(5 * lattice_sigma(region), 0.55 * narrowing))
    return not near.any() or largest_pin(places, region.gap) > least


def fit_contour(region: Region, edge: Edge, deviations: Array) -> Contour:
    """`deviations` are the edge's from the region's circle, in every sector that shows it."""
    seen = np.isfinite(deviations)
    orders = np.arange(min(int(seen.sum()) // 4, MAX_ORDER) + 1)
    waves = np.exp(1j * orders[:, None] * edge.angles[seen])
    design, measured = np.array([*waves.real, *waves.imag]), deviations[seen]
    # The ridge keeps the contour from swinging where no sector was seen.
    solved, residuals, _ = robust_fit(design, measured, np.inf, 0.15 * region.gap, 0.1, 3)
    scatter = robust_sigma(residuals) / np.sqrt(1 - (2 * len(orders) - 1) / len(measured))
    # A small hole has too few sectors to show that its noise is less than a lattice's.
    noise = max(scatter, SECTOR_NOISE * region.gap) * NEIGHBOUR_OVERLAP / np.sqrt(len(measured))
    sigma = float(np.sqrt(2) * np.hypot(noise, lattice_sigma(region)))
    harmonics = solved[: len(orders)] - 1j * solved[len(orders) :]
    harmonics *= np.maximum(1 - (SIGNIFICANT * sigma / (abs(harmonics) + 1e-12)) ** 4, 0)
    outside = (harmonics @ np.exp(1j * orders[:, None] * ANGLES)).real
    unsure = abs(harmonics).max() < CERTAIN * sigma
    if not harmonics.any() or (unsure and circle_fits(region, -outside.min())):
        return Contour(np.zeros(len(ANGLES)), 0.0, scatter)
    return Contour(outside, sigma, scatter)


def innermost_material(region: Region, contour: Contour, depth: float) -> Array:
    """At even angles from -pi, how far outside the contour a stylus meets a point above `depth`."""
    count = int(3 * 2 * np.pi * region.circle.radius / (STYLUS * region.gap))
    near = down_to(region, depth) & (
        abs(region.outside) < 4 * region.gap + abs(contour.outside).max()
    )
    angle, first = region.angle[near], np.full(count, np.inf)
    column = np.rint((angle / (2 * np.pi) + 0.5) * count).astype(int) % count
    np.minimum.at(first, column, region.outside[near] - contour.at(angle))
    return np.asarray(np.minimum(first, np.minimum(np.roll(first, 1), np.roll(first, -1))))


def raggedness(region: Region, contour: Contour) -> Array:
    """How far the face reaches past the contour along a fifth, and a twentieth, of the rim."""
    innermost = np.sort(innermost_material(region, contour, rim_depth(region)))
    return np.asarray(np.maximum(-innermost[[len(innermost) // 5, len(innermost) // 20]], 0))


def hidden_form_sigmas(ragged: Array, noise: Array) -> Array:
    """For each hole's `raggedness` (K, 2), its radius's sigma from lobes that the contour misses.

    A ragged edge may be the sensor's doing, but not where it is worse than the scan's other holes.
    """
    usual = np.maximum(
        1.5 * noise, np.sort(ragged[:, 1])[(len(ragged) - 1) // 2] * (len(ragged) > 1)
    )
    return np.asarray(0.7 * np.maximum(ragged[:, 0], ragged[:, 1] - usual))


def edge_noise(region: Region, ragged: float) -> float:
    """How far inside the contour this sensor's noise puts a point of a true edge, in metres."""
    least = max(0.2 * region.gap, 3 * region.face.noise)
    return min(least + 7 * ragged, max(0.75 * region.gap, 4 * region.face.noise))


def unseen_rim(region: Region, contour: Contour, deviations: Array) -> float:
    """The length of rim where the material is not at the contour."""
    innermost = innermost_material(region, contour, FACE_DEPTH)
    angles = np.linspace(-np.pi, np.pi, len(innermost), endpoint=False)
    sector = np.rint(np.arange(len(angles)) * len(deviations) / len(angles)).astype(int)
    counted = deviations[sector % len(deviations)] - contour.at(angles)
    # The lattice alone moves a count by half a gap, and a first point by a whole one.
    limit = np.clip(4 * contour.scatter, 0.7 * region.gap, region.gap)
    recedes = (counted > limit) & (innermost > limit) | (innermost > limit + 0.4 * region.gap)
    recedes |= np.isnan(counted) & (innermost > region.gap)
    # One stylus width alone may be a point or two that dropped out, unless it is deep.
    recedes &= np.roll(recedes, 1) | np.roll(recedes, -1) | (innermost > limit + 1.3 * region.gap)
    return float(recedes.mean() * 2 * np.pi * region.circle.radius)


def largest_pin(material: Array, reach: float) -> float:
    """The widest circle that holds none of those complex places, about a centre within `reach`."""
    center, step = 0j, reach / 2
    while step > 2e-6:
        centers = center + step * GRID
        radii = np.where(abs(centers[:, 0]) < reach, abs(material - centers).min(1), 0)
        center, step = centers[radii.argmax(), 0], 0.65 * step
    return 2 * float(radii.max())


def gauge_sizes(
    radius: float, contour: Contour, tabs: Array, pitch: float
) -> tuple[float, float, float]:
    """The pin, and the least and greatest two-point size. `tabs` are complex places of material."""
    if not (len(tabs) or contour.outside.any()):
        return 2 * radius, 2 * radius, 2 * radius
    # A tab ends anywhere up to a pitch past its last point.
    tabs = np.maximum(abs(tabs) - pitch / 2, 0) * np.exp(1j * np.angle(tabs))
    radii = radius + contour.outside
    across = radii + np.roll(radii, len(ANGLES) // 2)
    least = (abs(tabs) + radius + contour.at(np.angle(-tabs))).min(initial=across.min())
    tabs = tabs[np.argsort(abs(tabs))[:: len(tabs) // 300 + 1]]
    pin = largest_pin(np.concatenate([radii * np.exp(1j * ANGLES), tabs]), 0.9 * radii.min())
    return min(pin, float(across.min())), float(least), float(across.max())
