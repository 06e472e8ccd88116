"""A frame against the empty die: each point agrees, is nearer or is farther, or is missing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply
from forge_perception.forging.preprocess.depth_image import DepthImage, block_sums
from forge_perception.forging.preprocess.voxels import euclidean_clusters, in_large_clusters
from forge_perception.forging.reference.empty_die import EmptyDie
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.registration import Scene

MIN_POINTS = 4  # of a body, however sparse the frame; fewer may be stray returns
MIN_RISE = 0.0005  # m
SIGMAS = 3


@dataclass(frozen=True)
class Residual:
    empty: EmptyDie
    settings: SegmenterSettings
    image: DepthImage
    drift: Array  # (4, 4) from the frame to the calibrated camera
    excess: Array  # (M,) m above the empty die's band; negative below it
    cells: Array  # (M,) flat indices into the empty die's grid

    @classmethod
    def of(cls, empty: EmptyDie, cloud: Array, settings: SegmenterSettings) -> "Residual":
        image = DepthImage.of(cloud, empty.image.grid)
        drift = empty.drift_of(image, settings.max_drift)
        return cls(empty, settings, image, drift, *empty.band.compare(image.points, drift))

    @cached_property
    def to_work(self) -> Array:
        return np.asarray(self.empty.sensor_pose @ self.drift)

    @cached_property
    def pitch(self) -> float:
        return self.image.pitch_at(self.empty.distance)

    @cached_property
    def link(self) -> float:
        """The voxel size at which one surface's points hang together, but not its strays."""
        return max(2 * self.pitch, SIGMAS * self.empty.noise)

    @cached_property
    def tolerance(self) -> float:
        return max(self.settings.scale_height, SIGMAS * self.empty.noise)

    @cached_property
    def body_points(self) -> float:
        """How many points the smallest body has."""
        return max(MIN_POINTS, self.settings.min_area / self.pitch**2)

    @cached_property
    def nearer(self) -> Array:
        return self.without_strays(np.flatnonzero(self.excess > self.tolerance))

    @property
    def least_rise(self) -> float:
        """m above the empty die that are more than its noise."""
        return max(SIGMAS * self.empty.noise / 2, MIN_RISE)

    @cached_property
    def raised(self) -> Array:
        """The rows that are above the empty die at all, such as those on thin flash or scale."""
        return np.flatnonzero(self.excess > self.least_rise)

    @cached_property
    def thin(self) -> Array:
        """Those of them that are no higher than scale may be."""
        return np.asarray(self.raised[self.excess[self.raised] <= self.tolerance])

    @cached_property
    def farther(self) -> Array:
        return self.without_strays(np.flatnonzero(self.excess < -self.tolerance))

    @cached_property
    def agrees(self) -> Array:
        return np.asarray(abs(self.excess) <= self.tolerance)

    @cached_property
    def scene(self) -> Scene:
        return Scene.of(self.image, self.empty.distance)

    def with_limits(self, limits: dict[str, Any]) -> "Residual":
        """As a station with seat limits of its own sees it."""
        if not limits:
            return self
        own = replace(self, settings=replace(self.settings, **limits))
        vars(own).update(vars(self) | vars(own))  # nothing that is cached depends on those
        return own

    def scene_of(self, rows: Array) -> Scene:
        """With those points alone."""
        pixels = np.full(self.image.grid.shape, -1, np.int32)
        pixels.ravel()[self.image.cells[rows]] = rows
        return self.scene._replace(pixels=pixels)

    def in_work_frame(self, rows: Array) -> Array:
        return apply(self.to_work, self.image.points[rows])

    def without_strays(self, rows: Array) -> Array:
        least = max(MIN_POINTS, self.body_points / 3)
        return rows[in_large_clusters(self.image.points[rows], self.link, least)]

    def bodies(self, rows: Array, link: float = 0.0) -> list[Array]:
        """The groups among those rows that are large enough to count, the largest first."""
        rows = self.without_strays(rows)
        link = max(link, self.settings.min_object / 2, self.link)
        groups = euclidean_clusters(self.image.points[rows], link, self.body_points)
        return [rows[group] for group in groups]

    def share_seen(self, cells: Array, behind: Array) -> float:
        """How much of the empty die agrees with this frame, within a mask (H, W) of its cells.

        The rows `behind` count too: the camera saw them through the place in question.
        """
        expected = np.count_nonzero(cells) / self.image.spacing**2
        if expected < self.body_points:
            return 0.0
        agrees = self.agrees.copy()
        agrees[behind] = True
        return count_share(cells.ravel()[self.cells] & agrees, expected)

    def largest_blank(self, watched: Array, least: float, overhead: float) -> Array:
        """The cells (H, W) of a patch of `least` m2 or more that is `watched` and has lost its
        points; or none. A shadow, of something new or of something above that height, is no such.
        """
        spacing, cells = self.image.spacing, least / self.empty.cell**2
        present, none = np.zeros((2, *watched.shape), bool)
        present.ravel()[self.cells] = True
        # Blocks show quickly that most frames have no patch near that size.
        side = int(np.ceil(2 * spacing))
        blank = (block_sums(present, side) == 0) & (block_sums(watched, side) > side**2 / 2)
        if largest_patch(blank).sum() * side**2 < cells / 4:
            return none
        high = self.image.points @ self.to_work[2, :3] + self.to_work[2, 3] > overhead
        casters = np.union1d(self.nearer, self.without_strays(np.flatnonzero(high)))
        lit = ~self.shadows(casters, side)
        if largest_patch(blank & lit).sum() * side**2 < cells / 4:
            return none
        # An opening, since a shadow's edge that has moved by a pixel leaves a long, thin blank.
        core = ndimage.distance_transform_edt(~present) > 1.5 * spacing
        opened = (ndimage.distance_transform_edt(~core) <= spacing) & core.any()
        lit = lit.repeat(side, 0).repeat(side, 1)[: watched.shape[0], : watched.shape[1]]
        patch = largest_patch(opened & watched & lit)
        return patch if patch.sum() >= cells else none

    def shadows(self, casters: Array, side: int) -> Array:
        """The blocks of the empty die that those points could hide from the projector.

        The projector is beside the camera, on either side, so shadows fall along the rows.
        """
        nearness = 1 / self.empty.image.points[self.empty.fill[0][::side, ::side], 2]
        rows, columns = np.divmod(self.image.cells[casters], self.image.grid.shape[1])
        nearest = np.full(nearness.shape, -np.inf)
        np.maximum.at(nearest, (rows // side, columns // side), 1 / self.image.points[casters, 2])
        nearest = ndimage.maximum_filter(nearest, 3)
        baseline = self.settings.projector_baseline / (side * self.image.grid.cell) + 1e-9
        shaded, steps = np.zeros(nearness.shape, bool), np.arange(nearness.shape[1])
        for way in (1, -1):
            reach = np.maximum.accumulate(steps + baseline * nearest[:, ::way], 1)
            shaded[:, ::way] |= reach > steps + baseline * nearness[:, ::way]
        return shaded


def largest_patch(mask: Array) -> Array:
    patches = ndimage.label(mask)[0]
    return np.asarray(mask & (patches == np.bincount(patches[mask], minlength=1).argmax()))


def count_share(found: Array, expected: float) -> float:
    """With the benefit of one sigma, as few points vary much by chance."""
    count = int(np.count_nonzero(found))
    return float(min((count + np.sqrt(count)) / expected, 1))
