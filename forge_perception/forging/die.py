"""A calibrated die: its impressions, and what the camera sees of it when it is empty."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.errors import CloudError, SettingsError
from forge_perception.forging.architecture import Label
from forge_perception.forging.outline import ROUND, oriented_box, seen_from
from forge_perception.forging.plan import Plan, clusters, pitch_of
from forge_perception.storage import replacing

FORMAT_VERSION = 1
CELL = 0.001
SIGHT_CELL = 0.004
NEW_HEIGHT = 0.004
MARGIN = 0.05  # m of map around an impression


@dataclass(frozen=True)
class Impression:
    plan: Plan
    depth: Array  # m below the face; 0 outside the impression
    symmetry: int  # turns about z that leave it unchanged, or ROUND

    @cached_property
    def distance(self) -> Array:
        """To the outline, negative inside."""
        inside = self.depth > 0
        cells = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
        return np.asarray(ndimage.gaussian_filter(cells, 1) * self.plan.cell)

    @cached_property
    def maps(self) -> Array:
        return np.stack([self.distance, self.depth], -1).astype(np.float32)

    @cached_property
    def places(self) -> Array:
        return self.plan.places(self.depth > 0)

    @cached_property
    def centroid(self) -> Array:
        return np.asarray(self.places.mean(0))

    @cached_property
    def box(self) -> tuple[Array, float, Array]:
        return oriented_box(self.places, self.symmetry)

    @property
    def area(self) -> float:
        return len(self.places) * self.plan.cell**2


def symmetry_of(impression: Impression) -> int:
    """The most turns that each put the outline back on itself, to within a few millimetres."""
    edge = impression.plan.places(abs(impression.distance) < impression.plan.cell)
    arms = seen_from(edge, impression.centroid)

    def unchanged(angle: float) -> bool:
        turned = arms * np.exp(1j * angle)
        places = impression.centroid + np.column_stack([turned.real, turned.imag])
        misses = abs(impression.plan.read(impression.distance, places, MARGIN))
        return bool(np.percentile(misses, 95) < 0.0028)

    if unchanged(0.45) and unchanged(1.0):
        return ROUND
    return next((order for order in range(12, 1, -1) if unchanged(2 * np.pi / order)), 1)


def map_impression(cavity: Array, background: Array, pitch: float) -> Impression:
    plan = Plan.around(cavity, CELL, MARGIN)
    cells = plan.locate(cavity)[0]
    sums, counts = np.zeros(plan.shape), np.zeros(plan.shape)
    np.add.at(sums, cells, -cavity[:, 2])
    np.add.at(counts, cells, 1)
    to_cavity, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
    # What its own wall hides from the camera is impression too: the face around it is in sight.
    to_face = plan.clearance(background[background[:, 2] > -0.008])
    inside = (to_face > np.minimum(to_cavity * CELL, pitch)) & (to_cavity * CELL < 0.03)
    inside = ndimage.gaussian_filter(inside.astype(float), max(1, pitch / CELL / 2)) > 0.5
    pieces = ndimage.label(inside)[0]
    held = np.bincount(pieces[cells], minlength=pieces.max() + 1) > 0.03 * len(cavity)
    inside &= held[pieces]
    depth = ndimage.gaussian_filter((sums / np.maximum(counts, 1))[tuple(nearest)], 1)
    depth = np.where(inside, np.maximum(depth, 0.001), 0)
    if not inside.any():
        raise CloudError("the impression's points are too scattered to give its outline")
    return Impression(plan, depth, symmetry_of(Impression(plan, depth, 1)))


@dataclass(frozen=True)
class Die:
    impressions: list[Impression]
    plan: Plan
    heights: Array  # the highest point in or beside each cell; inf where the camera saw nothing

    @cached_property
    def sight(self) -> Array:
        return np.asarray(np.isfinite(self.heights))

    @classmethod
    def of(cls, points: Array, labels: Array) -> "Die":
        """From the labelled points (N, 3) of the empty die, levelled on its face."""
        cavity, background = points[labels == Label.CAVITY], points[labels == Label.BACKGROUND]
        pitch = pitch_of(points[abs(points[:, 2]) < 0.002])
        groups = clusters(cavity, max(0.012, 2.5 * pitch))
        groups = [rows for rows in groups if len(rows) > max(len(groups[0]) / 6, 2e-4 / pitch**2)]
        if not groups:
            raise CloudError(
                "no impression is in sight: is the die empty, and in the camera's view?"
            )
        plan = Plan.around(points, SIGHT_CELL, 0)
        hidden = plan.clearance(points) > 0.8 * pitch
        impressions = [map_impression(cavity[rows], background, pitch) for rows in groups]
        heights = np.full(plan.shape, -np.inf, np.float32)
        np.maximum.at(heights, plan.locate(points)[0], points[:, 2])
        heights = ndimage.maximum_filter(heights, 3 + 2 * int(pitch / SIGHT_CELL))
        sight = ~ndimage.binary_dilation(hidden, border_value=True)
        return cls(impressions, plan, np.where(sight, heights, np.inf))

    def is_new(self, points: Array) -> Array:
        """Which points stand above the empty die and its fixtures."""
        return np.asarray(points[:, 2] > self.plan.read(self.heights, points, np.inf) + NEW_HEIGHT)

    def is_fixture(self, points: Array) -> bool:
        """Whether a body off the impressions was there when the die was empty."""
        over = any((each.plan.read(each.depth, points, 0) > 0).any() for each in self.impressions)
        known = np.isfinite(self.plan.read(self.heights, points, np.inf))
        return bool(not over and self.is_new(points).sum() < 0.2 * known.sum())

    def write(self, path: Path) -> None:
        depths = {f"depth_{k}": each.depth.astype("f4") for k, each in enumerate(self.impressions)}
        with replacing(path) as scratch:
            np.savez_compressed(
                scratch,
                format_version=FORMAT_VERSION,
                heights=self.heights,
                heights_origin=self.plan.origin,
                symmetries=[each.symmetry for each in self.impressions],
                origins=[each.plan.origin for each in self.impressions],
                **depths,  # type: ignore[arg-type]
            )


def read_die(path: Path) -> Die:
    try:
        with np.load(path) as file:
            if file["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format is {file['format_version']}, not {FORMAT_VERSION}")
            impressions = [
                Impression(
                    Plan(origin, CELL, file[f"depth_{k}"].shape),
                    file[f"depth_{k}"].astype(float),
                    int(symmetry),
                )
                for k, (origin, symmetry) in enumerate(
                    zip(file["origins"], file["symmetries"], strict=True)
                )
            ]
            if not impressions or not all(each.area for each in impressions):
                raise ValueError("it has no impression")
            heights = file["heights"]
            return Die(
                impressions, Plan(file["heights_origin"], SIGHT_CELL, heights.shape), heights
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise SettingsError(f"{path}: cannot be read as a die file ({error})") from error
