"""What `teach` keeps of a station and of the parts that may sit in it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.reference.height_band import HeightBand
from forge_perception.forging.state.search import PoseSearch
from forge_perception.forging.state.self_overlap import SelfOverlap
from forge_perception.forging.state.surface import Surface


@dataclass(frozen=True)
class Stage:
    """One kind of part in its seat. The model's frame is that of the box around what was seen."""

    name: str
    surface: Surface  # what the camera saw of it
    hull: HeightBand  # of the teaching frames: above it, the camera saw free space
    seat: Array  # (4, 4) of the model in the calibrated camera's frame
    taught_pose: Array  # (4, 4) the same in the teaching frames, which may have drifted
    extent: Array  # (3,) m
    area: float  # m2 across the rays, without flash
    flash: Array  # (F, 3) points on its flash
    grasp: Array = field(default_factory=lambda: np.eye(4))  # in the model's frame
    symmetry: int = 1  # turns about z that leave it unchanged, or ROUND
    axis: Array | None = None  # (6,) the twist of a body of revolution
    stretch_sigma: Array = field(default_factory=lambda: np.zeros(2))  # among the taught parts
    height_sigma: float = 0.0  # m, likewise
    thickness: float = 0.0  # m by which a second part would lie higher on the first
    misfit: float = 0.0  # the most that a taught part had
    whole: Surface | None = None  # with the sides that only its mesh shows

    @property
    def is_bar(self) -> bool:
        """Whether it is round about its length, and lies."""
        return self.axis is not None and bool(abs(self.axis[0]) > 0.9)

    @property
    def stands(self) -> bool:
        """Whether it is a billet on its end."""
        is_tall = self.extent[2] > self.extent[0] / 2
        return bool(self.symmetry == ROUND and is_tall and not len(self.flash))

    @cached_property
    def search(self) -> PoseSearch:
        return PoseSearch(self.whole or self.surface)

    @cached_property
    def with_foot(self) -> Surface:
        """Its surface, whose core takes in the next points of the flash. That is where a low
        part's body ends, which tells its size.
        """
        own = self.surface
        distance = cKDTree(own.points[own.core, :2]).query(own.points[:, :2])[0]
        return replace(own, core=distance < 1.5 * own.pitch)

    @cached_property
    def reversed(self) -> SelfOverlap:
        return SelfOverlap.reversed(self.surface, self.seat)

    @cached_property
    def flash_tree(self) -> cKDTree:
        return cKDTree(self.flash[:, :2])

    @cached_property
    def xy_tree(self) -> cKDTree:
        """Of all its points, seen from above."""
        return cKDTree(self.surface.points[:, :2])

    def covers(self, points: Array, reach: float) -> Array:
        """Which points, seen from above, are within reach of its own."""
        return np.asarray(self.xy_tree.query(points[:, :2], distance_upper_bound=reach)[0] < reach)


@dataclass(frozen=True)
class Station:
    name: str
    stages: tuple[Stage, ...]
    limits: dict[str, float] = field(default_factory=dict)  # in place of the settings so named
