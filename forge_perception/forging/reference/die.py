"""A calibrated die: its impressions, and what the camera sees of it when it is empty."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.errors import CloudError, SettingsError
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.grid import Grid2D, clusters, face_pitch
from forge_perception.forging.reference.impression import (
    CELL,
    Impression,
    is_enclosed,
    map_impression,
)
from forge_perception.storage import replacing

FORMAT_VERSION = 2
READABLE = (1, 2)  # 1 has no `pitch`, and is taken to be dense
SIGHT_CELL = 0.004
NEW_HEIGHT = 0.004


def spacing_gap(pitch: float) -> float:
    """How far a cell can be from any point, and that be no sign of a shadow or of glare."""
    return max(0.85 * pitch, min(1.2 * pitch, 1.5 * SIGHT_CELL))


@dataclass(frozen=True)
class Die:
    impressions: list[Impression]
    grid: Grid2D
    heights: Array  # the highest point in or beside each cell; inf where the camera saw nothing

    @cached_property
    def sight(self) -> Array:
        return np.asarray(np.isfinite(self.heights))

    @cached_property
    def fringe(self) -> Array:
        """The cells beside anywhere out of sight that is wide enough to hide a workpiece."""
        wide = ndimage.binary_erosion(~self.sight, iterations=4, border_value=True)
        return np.asarray(ndimage.binary_dilation(wide, iterations=6, border_value=True))

    @cached_property
    def seats(self) -> Array:
        return self.grid.cover(np.concatenate([each.cell_centers for each in self.impressions]))

    @cached_property
    def block(self) -> Array:
        """The cells within the outline of the face that holds the impressions."""
        near = ndimage.binary_dilation(self.seats, iterations=3)
        level = (abs(self.heights) < NEW_HEIGHT) | near
        face = level | ndimage.binary_closing(level, iterations=3)
        return self.grid.hull(self.grid.cell_centers(ndimage.binary_propagation(near, mask=face)))

    @cached_property
    def to_block(self) -> Array:
        return np.asarray(ndimage.distance_transform_edt(~self.block) * self.grid.cell)

    @cached_property
    def flat(self) -> Array:
        """The cells of that face that have nothing else near them."""
        level = self.block & (abs(self.heights) < NEW_HEIGHT) & ~self.seats
        return np.asarray(ndimage.binary_erosion(level, np.ones((7, 7))))

    def is_beyond_face(self, points: Array) -> Array:
        return np.asarray(self.grid.read(self.to_block, points, np.inf) > 0.02)

    @cached_property
    def surface(self) -> tuple[Grid2D, Array]:
        """On a finer grid (X, Y, 3): the empty die's top, the way to its sight, and its depth."""
        grid = Grid2D.around(self.grid.cell_centers(self.sight), SIGHT_CELL / 2, 0.06)
        places = grid.cell_centers(np.ones(grid.shape, bool))
        tops = self.grid.read(self.heights, places, np.inf).reshape(grid.shape)
        unseen, nearest = ndimage.distance_transform_edt(np.isinf(tops), return_indices=True)
        tops, depths = tops[tuple(nearest)].ravel(), np.zeros(len(places))
        for each in self.impressions:
            floor = each.grid.read(each.shallowest, places, 0)
            tops = np.where(floor > 0, np.minimum(tops, -floor), tops)
            depths += each.grid.read(each.depth, places, 0)
        layers = np.column_stack([tops, unseen.ravel() * grid.cell, depths])
        return grid, layers.astype(np.float32).reshape(*grid.shape, 3)

    def compared(self, points: Array) -> Array:
        """The points (N, 7), with a one, their rise over the empty die, their distance from what
        was in sight of it, and the depth of the impression under them.
        """
        grid, surface = self.surface
        joined = np.ones((len(points), 7), np.float32)
        joined[:, :3], joined[:, 4:] = points, grid.nearest(surface, points)
        joined[:, 4] = np.maximum(points[:, 2] - joined[:, 4], 0)
        return joined

    @classmethod
    def of(cls, points: Array, labels: Array, eye: Array | None = None) -> "Die":
        """From the labelled points (N, 3) of the empty die, levelled on its face.

        `eye` is the camera's place.
        """
        cavity, background = points[labels == Label.CAVITY], points[labels == Label.BACKGROUND]
        pitch = face_pitch(points)
        groups = clusters(cavity, max(0.012, 2.5 * pitch))
        groups = [rows for rows in groups if len(rows) > max(len(groups[0]) / 6, 2e-4 / pitch**2)]
        face = background[abs(background[:, 2]) < 0.0025]
        hollows = [map_impression(cavity[rows], background, pitch, eye) for rows in groups]
        if not (impressions := [each for each in hollows if is_enclosed(each, face, pitch)]):
            raise CloudError(
                "no impression is in sight: is the die empty, and in the camera's view?"
            )
        grid = Grid2D.around(points, SIGHT_CELL, 0)
        hidden = grid.distance_transform(points) > spacing_gap(pitch)
        heights = np.full(grid.shape, -np.inf, np.float32)
        np.maximum.at(heights, grid.locate(points)[0], points[:, 2])
        heights = ndimage.maximum_filter(heights, 3 + 2 * int(pitch / SIGHT_CELL))
        sight = ~ndimage.binary_dilation(hidden, border_value=True)
        return cls(impressions, grid, np.where(sight, heights, np.inf))

    def nearest(self, points: Array) -> Impression:
        middle = points[:, :2].mean(0)
        return min(self.impressions, key=lambda each: float(np.hypot(*each.centroid - middle)))

    def is_over_impression(self, points: Array) -> Array:
        depths = [each.grid.read(each.depth, points, 0) for each in self.impressions]
        return np.asarray(np.any(depths, 0))

    def is_new(self, points: Array) -> Array:
        """Which points stand above the empty die and its fixtures."""
        return np.asarray(points[:, 2] > self.grid.read(self.heights, points, np.inf) + NEW_HEIGHT)

    def is_fixture(self, points: Array) -> bool:
        """Whether a body off the impressions was there when the die was empty."""
        heights = self.grid.read(self.heights, points, np.inf)
        # A thin forging on the bare face rises too little to count as new.
        on_bare_face = self.grid.read(self.block, points, False) & (abs(heights) < NEW_HEIGHT)
        if self.is_over_impression(points).any() or on_bare_face.mean() > 0.5:
            return False
        return bool(self.is_new(points).sum() < 0.2 * np.isfinite(heights).sum())

    def write(self, path: Path) -> None:
        depths = {f"depth_{k}": each.depth.astype("f4") for k, each in enumerate(self.impressions)}
        with replacing(path) as scratch:
            np.savez_compressed(
                scratch,
                format_version=FORMAT_VERSION,
                heights=self.heights,
                heights_origin=self.grid.origin,
                pitch=self.impressions[0].pitch,
                origins=[each.grid.origin for each in self.impressions],
                **depths,  # type: ignore[arg-type]
            )


def read_die(path: Path) -> Die:
    try:
        with np.load(path) as file:
            if file["format_version"] not in READABLE:
                raise ValueError(f"its format is {file['format_version']}, not {FORMAT_VERSION}")
            depths = [file[f"depth_{k}"].astype(float) for k in range(len(file["origins"]))]
            if not depths or not all((depth > 0).any() for depth in depths):
                raise ValueError("it has no impression")
            pitch = float(file.get("pitch", CELL))
            impressions = [
                Impression(Grid2D(origin, CELL, depth.shape), depth, pitch)
                for origin, depth in zip(file["origins"], depths, strict=True)
            ]
            if not np.isfinite(heights := file["heights"]).any():
                raise ValueError("it has no heights")
            return Die(
                impressions, Grid2D(file["heights_origin"], SIGHT_CELL, heights.shape), heights
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise SettingsError(f"{path}: cannot be read as a die file ({error})") from error
