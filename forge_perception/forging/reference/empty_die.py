"""What the camera sees of the empty die, and how a frame has drifted from that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, exp_twist
from forge_perception.forging.preprocess.depth_image import DepthImage, in_view, pixel_of, rays_of
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.reference.height_band import HeightBand, nearest_fill
from forge_perception.forging.state.registration import add_row, moved, robust
from forge_perception.jit import njit

PLANE_RADIUS = 0.003  # m, at least; a smaller patch's normal would be mostly noise
DRIFT_POINTS = 8000
DRIFT_PRIOR = 10  # points' worth of belief in no drift, for directions that no surface fixes
DRIFT_STEPS = 6


def local_planes(image: DepthImage) -> tuple[Array, Array]:
    """Around each cell the plane m with m . p = 1 (H, W, 3), and the RMS distance from it.

    Over a plane, inverse depth is linear in the ray, so box filters give every fit at once.
    """
    cell = image.grid.cell * np.median(image.points[:, 2])
    side = 2 * round(max(2 * image.spacing, PLANE_RADIUS / cell)) + 1
    (v, u), w = rays_of(image.points).T, 1 / image.points[:, 2]

    def mean(values: Array) -> Array:
        return np.asarray(ndimage.uniform_filter(image.spread(values, 0), side, mode="constant"))

    share = mean(np.ones(len(w)))
    enough = share * side**2 > 7.5
    share[~enough] = np.nan
    means = [mean(each) / share for each in (u, v, w)]
    uu, uv, uw, vv, vw, ww = (
        mean(first * second) / share - means[j] * means[k]
        for j, first in enumerate((u, v, w))
        for k, second in enumerate((u, v, w))
        if j <= k
    )
    determinant = uu * vv - uv**2
    determinant[~(determinant > image.grid.cell**4 / 10)] = np.nan
    a, b = (uw * vv - vw * uv) / determinant, (vw * uu - uw * uv) / determinant
    planes = np.stack([a, b, means[2] - a * means[0] - b * means[1]], -1)
    return planes, np.sqrt(abs(ww - a * uw - b * vw)) / means[2] / np.linalg.norm(planes, axis=-1)


def with_room_above(grid: Grid2D, points: Array, sensor_pose: Array, height: float) -> Grid2D:
    """The grid with the rays of what could come to stand, that high, on the middle of the view.

    A cropped cloud, or one whose background is out of range, has no points on those.
    """
    near = points[np.linalg.norm(apply(sensor_pose, points), axis=1) < 2 * height]
    lifted = near + height * sensor_pose[2, :3]
    cells = (rays_of(lifted[in_view(lifted)]) - grid.origin) / grid.cell
    shape = np.array(grid.shape)
    first = np.maximum(np.floor(cells.min(0, initial=0)), -shape // 2)
    last = np.minimum(np.ceil(cells.max(0, initial=0)), shape * 3 // 2)
    rows, columns = (np.maximum(last, shape) - first).astype(int).tolist()
    return Grid2D(grid.origin + first * grid.cell, grid.cell, (rows, columns))


@njit(cache=True, nogil=True)
def drift_equations(points: Array, drift: Array, lens: Array, planes: Array, scale: float) -> Array:
    system = np.zeros((9, 9))
    for i in range(len(points)):
        x, y, z = moved(drift, points[i, 0], points[i, 1], points[i, 2])
        v, u = pixel_of(x, y, z, lens)
        if 0 <= v < planes.shape[0] and 0 <= u < planes.shape[1]:
            plane = planes[int(v), int(u)]
            a, b, c = np.float64(plane[0]), np.float64(plane[1]), np.float64(plane[2])
            size = np.sqrt(a**2 + b**2 + c**2)
            if size > 0:
                miss = (a * x + b * y + c * z - 1) / size
                normal = a / size, b / size, c / size
                add_row(system, (x, y, z), normal, miss, robust(miss, scale))
    return system


@dataclass(frozen=True)
class EmptyDie:
    image: DepthImage
    sensor_pose: Array  # (4, 4) of the camera in the work frame
    noise: float  # m, one sigma
    blur: float = 0.0  # m that its edges may be off, in a die file of format 1 or 2

    @cached_property
    def points(self) -> Array:
        """In the work frame."""
        return apply(self.sensor_pose, self.image.points)

    @cached_property
    def distance(self) -> float:
        """The depth of the work frame's origin."""
        return float(np.linalg.inv(self.sensor_pose)[2, 3])

    @cached_property
    def cell(self) -> float:
        """The metres across a cell there."""
        return self.image.grid.cell * self.distance

    @property
    def pitch(self) -> float:
        return self.image.pitch_at(self.distance)

    @cached_property
    def band(self) -> HeightBand:
        band = HeightBand.of([self.image], self.sensor_pose[2], self.blur / self.cell)
        # Drift brings things into view at the border, of which the die's frames say nothing.
        band.high[self.border(0)] = np.inf
        return band

    @cached_property
    def view(self) -> Array:
        """(2, 2) the first and the last row and column that have points."""
        return np.array([np.flatnonzero(self.image.filled.any(1 - k))[[0, -1]] for k in (0, 1)]).T

    def border(self, width: float) -> Array:
        """The cells along the edge of the view, and within that many metres of it."""
        cells = 1 + round(self.image.spacing + width / self.cell)
        border = np.zeros(self.image.grid.shape, bool)
        for inward, value in (-cells - 2, True), (cells, False):
            first, last = np.maximum(self.view + np.array([[inward], [1 - inward]]), 0)
            border[first[0] : last[0], first[1] : last[1]] = value
        return border

    @cached_property
    def fill(self) -> tuple[Array, Array]:
        """Each cell's nearest point, and whether the camera saw that cell."""
        return nearest_fill(self.image)

    @cached_property
    def planes(self) -> Array:
        """Those of `local_planes` that are smooth; zero elsewhere."""
        planes, roughness = local_planes(self.image)
        smooth = roughness < max(2 * np.nanmedian(roughness), self.noise)
        return np.where(smooth[..., None], planes, 0).astype(np.float32)

    def drift_of(self, image: DepthImage, limit: float) -> Array:
        """The motion (4, 4) of up to about `limit` that lays a frame's points on this die."""
        points = image.points[:: len(image.points) // DRIFT_POINTS + 1].copy()
        last, twist = max(3 * self.noise, limit / 10), np.zeros(6)
        for scale in np.geomspace(1.5 * limit, last, DRIFT_STEPS):
            system = drift_equations(points, exp_twist(twist), image.lens, self.planes, scale)
            information = system[:6, :6] + np.tril(system[:6, :6], -1).T + DRIFT_PRIOR * np.eye(6)
            twist -= np.linalg.solve(information, system[8, :6] + DRIFT_PRIOR * twist)
        return exp_twist(twist)
