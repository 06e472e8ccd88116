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
from forge_perception.forging.plan import Plan, clusters, face_pitch
from forge_perception.storage import replacing

FORMAT_VERSION = 1
CELL = 0.001
SIGHT_CELL = 0.004
NEW_HEIGHT = 0.004
MIN_ISLAND = 5e-5  # m2 of die face inside an impression; less is a stray label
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
    def shallowest(self) -> Array:
        """The least depth within 3 mm, so that a point on a wall is not above it."""
        return np.asarray(ndimage.minimum_filter(self.depth, 7))

    @cached_property
    def maps(self) -> Array:
        """Distance and depth, each with its gradient, in mm about the box's centre and axes."""
        centre, yaw, size = self.box
        u, v = (np.arange(-half, half + 1) for half in np.ceil((size / 2 + 0.035) * 1e3))
        places = (u[:, None] + 1j * v) * 1e-3 * np.exp(1j * yaw) + complex(*centre)
        layers = []
        for values in (self.distance, self.depth):
            layer = self.plan.sample(values, np.stack([places.real, places.imag], -1)) * 1e3
            layers += [layer, *np.gradient(ndimage.gaussian_filter(layer, 1))]
        return np.stack(layers, -1).astype(np.float32)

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

    @cached_property
    def volume(self) -> float:
        return float(self.depth.sum() * self.plan.cell**2)


def symmetry_of(impression: Impression) -> int:
    """The most turns that each put the outline and the floor back on themselves, near enough."""
    plan = impression.plan
    edge = plan.places(abs(impression.distance) < plan.cell)
    # A wall that the camera could not see has no true depth in the map.
    floor = plan.places(impression.distance < max(impression.distance.min() / 2, -0.008))

    def change(values: Array, places: Array, angle: float) -> Array:
        arms = seen_from(places, impression.centroid, angle)
        turned = impression.centroid + np.column_stack([arms.real, arms.imag])
        return np.asarray(abs(plan.sample(values, turned) - plan.sample(values, places)))

    def unchanged(angle: float) -> bool:
        depth = impression.depth
        return bool(
            np.percentile(change(impression.distance, edge, angle), 95) < 0.0026
            and np.percentile(change(depth, floor, angle), 85) < 0.0005 + 0.1 * depth.max()
        )

    if unchanged(0.5) and unchanged(0.6):
        return ROUND
    return next((order for order in range(12, 1, -1) if unchanged(2 * np.pi / order)), 1)


def impression_of(plan: Plan, depth: Array) -> Impression:
    return Impression(plan, depth, symmetry_of(Impression(plan, depth, 1)))


def map_impression(cavity: Array, background: Array, pitch: float) -> Impression:
    plan = Plan.around(cavity, CELL, MARGIN)
    cells = plan.locate(cavity)[0]
    sums, counts = np.zeros(plan.shape), np.zeros(plan.shape)
    np.add.at(sums, cells, -cavity[:, 2])
    np.add.at(counts, cells, 1)
    to_cavity, nearest = ndimage.distance_transform_edt(counts == 0, return_indices=True)
    # What its own wall hides from the camera is impression too: the face around it is in sight.
    to_face = plan.clearance(background[background[:, 2] > -0.0025])
    inside = (to_face > np.minimum(to_cavity * CELL, pitch)) & (to_cavity * CELL < 0.03)
    inside = ndimage.gaussian_filter(inside.astype(float), max(1, pitch / CELL / 2)) > 0.5
    pieces = ndimage.label(inside)[0]
    held = np.bincount(pieces[cells], minlength=pieces.max() + 1) > 0.03 * len(cavity)
    islands = ndimage.label(~(inside & held[pieces]))[0]
    inside = np.bincount(islands.ravel())[islands] * CELL**2 * (islands > 0) < MIN_ISLAND
    depth = ndimage.gaussian_filter((sums / np.maximum(counts, 1))[tuple(nearest)], 1)
    depth = np.where(inside, np.maximum(depth, 0.001), 0)
    if not inside.any():
        raise CloudError("the impression's points are too scattered to give its outline")
    return impression_of(plan, depth)


@dataclass(frozen=True)
class Die:
    impressions: list[Impression]
    plan: Plan
    heights: Array  # the highest point in or beside each cell; inf where the camera saw nothing

    @cached_property
    def sight(self) -> Array:
        return np.asarray(np.isfinite(self.heights))

    @cached_property
    def fringe(self) -> Array:
        """The cells beside anywhere out of sight that is wide enough to hide a workpiece."""
        wide = ndimage.binary_erosion(~self.sight, iterations=4, border_value=True)
        return np.asarray(ndimage.binary_dilation(wide, iterations=6, border_value=True))

    @classmethod
    def of(cls, points: Array, labels: Array) -> "Die":
        """From the labelled points (N, 3) of the empty die, levelled on its face."""
        cavity, background = points[labels == Label.CAVITY], points[labels == Label.BACKGROUND]
        pitch = face_pitch(points)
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

    def nearest(self, points: Array) -> Impression:
        middle = points[:, :2].mean(0)
        return min(self.impressions, key=lambda each: float(np.hypot(*each.centroid - middle)))

    def is_over_impression(self, points: Array) -> Array:
        depths = [each.plan.read(each.depth, points, 0) for each in self.impressions]
        return np.asarray(np.any(depths, 0))

    def is_new(self, points: Array) -> Array:
        """Which points stand above the empty die and its fixtures."""
        return np.asarray(points[:, 2] > self.plan.read(self.heights, points, np.inf) + NEW_HEIGHT)

    def is_fixture(self, points: Array) -> bool:
        """Whether a body off the impressions was there when the die was empty."""
        over = self.is_over_impression(points).any()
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
            depths = [file[f"depth_{k}"].astype(float) for k in range(len(file["origins"]))]
            if not depths or not all((depth > 0).any() for depth in depths):
                raise ValueError("it has no impression")
            # The stored symmetries are not read: the first release judged them by outline alone.
            impressions = [
                impression_of(Plan(origin, CELL, depth.shape), depth)
                for origin, depth in zip(file["origins"], depths, strict=True)
            ]
            heights = file["heights"]
            return Die(
                impressions, Plan(file["heights_origin"], SIGHT_CELL, heights.shape), heights
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise SettingsError(f"{path}: cannot be read as a die file ({error})") from error
