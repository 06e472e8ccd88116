"""One impression of a die, as a map of its depth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import unit
from forge_perception.forging.preprocess.bounding_box import ROUND, oriented_box, seen_from
from forge_perception.forging.preprocess.grid import Grid2D

CELL = 0.001
MIN_ISLAND = 5e-5  # m2 of die face inside an impression; less is a stray label
SLANT, PROJECTOR = 0.6, 0.35  # tangents: of a camera of unknown place, and more for its projector
MARGIN = 0.05  # m of map around an impression


@dataclass(frozen=True)
class Impression:
    grid: Grid2D
    depth: Array  # m below the face; 0 outside the impression
    pitch: float = CELL  # m between the points that it was mapped from

    @cached_property
    def symmetry(self) -> int:
        """Turns about z that leave it unchanged, or ROUND."""
        return symmetry_of(self)

    @cached_property
    def distance(self) -> Array:
        """To the outline, negative inside."""
        inside = self.depth > 0
        cells = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
        return np.asarray(ndimage.gaussian_filter(cells, 1) * self.grid.cell)

    @cached_property
    def shallowest(self) -> Array:
        """The least depth within 3 mm, so that a point on a wall is not above it."""
        return np.asarray(ndimage.minimum_filter(self.depth, 7))

    @cached_property
    def deepest(self) -> float:
        return float(self.depth.max())

    @cached_property
    def cell_centers(self) -> Array:
        return self.grid.cell_centers(self.depth > 0)

    @cached_property
    def centroid(self) -> Array:
        return np.asarray(self.cell_centers.mean(0))

    @cached_property
    def box(self) -> tuple[Array, float, Array]:
        return oriented_box(self.cell_centers, self.symmetry)

    @property
    def area(self) -> float:
        return len(self.cell_centers) * self.grid.cell**2


def symmetry_of(impression: Impression) -> int:
    """The most turns that each put the outline and the floor back on themselves, near enough."""
    grid = impression.grid
    edge = grid.cell_centers(abs(impression.distance) < grid.cell)
    # A wall that the camera could not see has no true depth in the map.
    floor = grid.cell_centers(impression.distance < max(impression.distance.min() / 2, -0.008))

    def change(values: Array, places: Array, angle: float) -> Array:
        arms = seen_from(places, impression.centroid, angle)
        turned = impression.centroid + np.column_stack([arms.real, arms.imag])
        return np.asarray(abs(grid.sample(values, turned) - grid.sample(values, places)))

    def unchanged(angle: float) -> bool:
        depth, coarse = impression.depth, np.clip(impression.pitch - 0.003, 0, 0.005)
        return bool(
            np.percentile(change(impression.distance, edge, angle), 95) < 0.0026 + 0.8 * coarse
            and np.percentile(change(depth, floor, angle), 85)
            < 0.0005 + 0.1 * impression.deepest + 0.5 * coarse
        )

    if unchanged(0.5) and unchanged(0.6):
        return ROUND
    return next((order for order in range(12, 1, -1) if unchanged(2 * np.pi / order)), 1)


def shadow_reach(grid: Grid2D, cavity: Array, nearest: Array, eye: Array | None) -> Array:
    """How far from the `nearest` cell of cavity each cell could lie in the shadow of its wall."""
    deepest = np.zeros(grid.shape)
    np.maximum.at(deepest, grid.locate(cavity)[0], -cavity[:, 2])
    slant = np.full(grid.shape, SLANT)
    if eye is not None:
        away = np.moveaxis(np.indices(grid.shape) - nearest, 0, -1)
        slant = np.maximum(unit(away + 1e-9) @ (eye[:2] - cavity[:, :2].mean(0)) / eye[2], 0)
    return np.asarray(ndimage.maximum_filter(deepest, 11)[tuple(nearest)] * (slant + PROJECTOR))


def map_impression(cavity: Array, background: Array, pitch: float, eye: Array | None) -> Impression:
    grid = Grid2D.around(cavity, CELL, MARGIN)
    cells = grid.locate(cavity)[0]
    sums, counts = np.zeros(grid.shape), np.zeros(grid.shape)
    np.add.at(sums, cells, -cavity[:, 2])
    np.add.at(counts, cells, 1)
    to_cavity, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
    to_cavity *= CELL
    to_face = grid.distance_transform(background[background[:, 2] > -0.0025])
    # What its own wall hides is impression too. Any other blank goes to whichever is nearer.
    shaded = (to_face > pitch) & (to_cavity < shadow_reach(grid, cavity, nearest, eye) + pitch)
    inside = (shaded | (to_face > to_cavity)) & (to_cavity < 0.03)
    inside = ndimage.gaussian_filter(inside.astype(float), max(1, pitch / CELL / 2)) > 0.5
    pieces = ndimage.label(inside)[0]
    held = np.bincount(pieces[cells], minlength=pieces.max() + 1) > 0.03 * len(cavity)
    islands = ndimage.label(~(inside & held[pieces]))[0]
    inside = np.bincount(islands.ravel())[islands] * CELL**2 * (islands > 0) < MIN_ISLAND
    depth = ndimage.gaussian_filter((sums / np.maximum(counts, 1))[tuple(nearest)], 1)
    depth = np.where(inside, np.maximum(depth, 0.001), 0)
    return Impression(grid, depth, pitch)
