"""The table or fixture that a part stands on: flat surfaces that are seen beyond its outline.

A floor that is seen only through holes proves nothing, because blind holes look the same.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, fit_plane
from forge_perception.holes.detect.height_map import MIN_STEP, VOID, HeightMap
from forge_perception.holes.detect.spacing import random_subset
from forge_perception.holes.measure.circle import Circle
from forge_perception.holes.measure.regression import robust_sigma

MAX_CELLS = 150_000  # of the grid on which the part is told from its surroundings
SAMPLE = 40_000
MIN_POINTS = 30
MAX_PLANES = 6
ON_PLANE = 0.00015  # m from a support within which a point is on it, however quiet the sensor
FLATNESS = 0.001  # m a metre by which a support may bend where it is out of sight


@dataclass(frozen=True)
class Support:
    center: Array
    normal: Array  # toward the sensor's side
    points: Array  # (N, 3) that show it
    noise: float

    @property
    def plane(self) -> Array:
        return np.append(self.normal, -self.normal @ self.center)

    @cached_property
    def inverse_moments(self) -> Array:
        centred = self.points - self.center
        return np.linalg.pinv(centred.T @ centred + np.outer(self.normal, self.normal))

    def tolerance(self, place: Array) -> float:
        """Of a point near that place. Zero where the surface is too small to tell its height."""
        limit, lever = max(ON_PLANE, 4 * self.noise), place - self.center
        if self.noise * np.sqrt(lever @ self.inverse_moments @ lever) > limit / 2:
            return 0.0
        return limit + FLATNESS * float(np.sqrt(np.square(self.points - place).sum(1).min()))


def find_planes(points: Array, view: Array) -> list[Support]:
    """The largest planes that face the view, by RANSAC."""
    rng, found = np.random.default_rng(0), list[Support]()
    while len(points) >= MIN_POINTS and len(found) < MAX_PLANES:
        some = points[:: len(points) // 1000 + 1]
        a, b, c = some[rng.integers(len(some), size=(3, 80))]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        near = abs(some @ normals.T - (a * normals).sum(1)) < ON_PLANE
        best = (near.sum(0) * (abs(normals @ view) > 0.5)).argmax()
        center, normal, noise = a[best], normals[best], 0.0
        for _ in range(2):
            on = abs((points - center) @ normal) < np.clip(4 * noise, ON_PLANE, MIN_STEP)
            if np.count_nonzero(on) < MIN_POINTS or abs(normal @ view) < 0.5:
                return found
            center, normal = fit_plane(points[on])
            noise = robust_sigma((points[on] - center) @ normal)
        shown = points[on][:: np.count_nonzero(on) // 500 + 1]
        found.append(Support(center, normal * np.sign(normal @ view), shown, noise))
        points = points[abs((points - center) @ normal) > MIN_STEP]
    return found


class Surroundings:
    """Finds what lies around each face of one height map. Nothing is computed until it is asked."""

    def __init__(self, heights: HeightMap, holes: list[Circle]) -> None:
        self.heights, self.holes = heights, holes
        self.stride = max(2, int(np.ceil(np.sqrt(heights.top.size / MAX_CELLS))))
        self.known: dict[int, list[Support]] = {}

    @cached_property
    def faces(self) -> Array:
        """A number for each smooth surface, and 0 at steps and voids."""
        top = self.heights.top[:: self.stride, :: self.stride]
        middle, limit = top[1:-1, 1:-1], 0.6 * MIN_STEP / self.heights.cell
        down = abs(top[:-2, 1:-1] + top[2:, 1:-1] - 2 * middle)
        across = abs(top[1:-1, :-2] + top[1:-1, 2:] - 2 * middle)
        smooth = (np.maximum(down, across) < limit) & (middle > VOID)
        return np.asarray(ndimage.label(np.pad(smooth, 1))[0])

    def cells(self, points: Array) -> tuple[Array, ...]:
        places = np.rint((apply(self.heights.to_cells, points)[:, :2] - 0.5) / self.stride)
        return tuple(np.clip(places, 0, np.array(self.faces.shape) - 1).astype(int).T)

    @cached_property
    def sample(self) -> tuple[Array, tuple[Array, ...]]:
        """Some points that are in no hole, and their cells."""
        points = random_subset(self.heights.points, SAMPLE / len(self.heights.points))
        points = points[np.argsort(points @ np.array([1, np.e, np.pi]))]  # no order is an input
        in_hole = np.zeros(self.faces.shape, bool)
        for circle in self.holes:
            row, column = (int(each[0]) for each in self.cells(circle.center[None]))
            reach = int(circle.radius / self.heights.cell / self.stride) + 2
            rows, columns = (slice(max(k - reach, 0), k + reach + 1) for k in (row, column))
            in_hole[rows, columns] = True
        points = points[~in_hole[self.cells(points)]]
        return points, self.cells(points)

    def supports(self, hole: Circle) -> list[Support]:
        """The planes beyond the outline of the face that has this hole."""
        ring = hole.points(np.arange(24) * np.pi / 12, 2.5 * self.stride * self.heights.cell)
        votes = np.bincount(self.faces[self.cells(ring)], minlength=2)
        face = int(votes[1:].argmax()) + 1 if votes[1:].any() else -1
        if face not in self.known:
            # A pocket in the face is the part's own, so only what joins the map's border counts.
            rest = ndimage.label(~ndimage.binary_dilation(np.pad(self.faces == face, 2)))[0]
            points, cells = self.sample
            beyond = points[(rest == rest[0, 0])[2:-2, 2:-2][cells]]
            self.known[face] = find_planes(beyond, self.heights.view)
        return self.known[face]
