"""A taught stage registered to a frame, and the evidence for and against it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid
from forge_perception.forging.preprocess.bounding_box import wrap
from forge_perception.forging.preprocess.voxels import subsample, voxel_ids
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.result import Seat
from forge_perception.forging.state.registration import (
    FARTHER,
    MISSING,
    Fit,
    Scene,
    outline_offsets,
    ray_test,
)
from forge_perception.forging.state.residual import MIN_POINTS, SIGMAS, Residual, count_share
from forge_perception.forging.state.surface import Surface

RAY_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Match:
    stage: Stage
    surface: Surface  # the stage's, or its whole one
    fit: Fit
    residual: Residual
    rows: Array  # the frame's nearer points around it
    size_sigma: float = np.inf  # of its length or width, whichever the fit measured better

    @cached_property
    def points(self) -> Array:
        """Those, in the model's frame."""
        return apply(self.fit.to_model, self.residual.image.points[self.rows])

    @cached_property
    def scene(self) -> Scene:
        return self.residual.scene_of(self.rows)

    @cached_property
    def offsets(self) -> tuple[Array, Array, Array]:
        return self.surface.offsets(self.points)

    @cached_property
    def tolerance(self) -> float:
        return max(self.residual.settings.shape_tolerance, SIGMAS * self.residual.empty.noise)

    def tolerances(self, nearest: Array) -> Array:
        """At those of the model's points: between them, a curved one is only roughly known."""
        return np.asarray(np.hypot(self.tolerance, SIGMAS * self.surface.errors[nearest]))

    @cached_property
    def misses(self) -> Array:
        """Each point's distance from the surface, in tolerances."""
        return np.asarray(abs(self.offsets[1]) / self.tolerances(self.offsets[0]))

    @property
    def depth_tolerance(self) -> float:
        return max(self.residual.tolerance, self.tolerance)

    @property
    def stretch_sigma(self) -> Array:
        """An edge along a row of pixels is off by the same amount all the way."""
        lattice = self.residual.pitch / 2 / self.stage.extent[:2]
        return np.asarray(np.sqrt(np.diag(self.fit.covariance)[6:] + lattice**2))

    @cached_property
    def over_core(self) -> Array:
        nearest, _, across = self.offsets
        return np.asarray(self.surface.core[nearest] & (across < 1.5 * self.surface.pitch))

    @cached_property
    def inliers(self) -> Array:
        return np.asarray(self.over_core & (self.misses < 1))

    @cached_property
    def area(self) -> float:
        return self.residual.image.area_of(self.rows[self.inliers])

    @cached_property
    def seen(self) -> float:
        count = int(self.inliers.sum())
        return count_share(self.inliers, count * self.stage.area / self.area) if count else 0.0

    @cached_property
    def misfit(self) -> float:
        """The share of its surface that is in sight, but a little off. More off is another body."""
        close = self.inliers | self.over_core & (abs(self.offsets[1]) < 3 * self.depth_tolerance)
        return float(1 - self.inliers[close].mean()) if close.any() else 1.0

    @cached_property
    def rays(self) -> tuple[Array, Array]:
        """Some of the model's rows, and what the frame shows where each should be."""
        surface, scene = self.surface, self.residual.scene
        rows = subsample(np.flatnonzero(surface.core), RAY_POINTS)
        own = surface.points[rows], surface.normals[rows]
        return rows, ray_test(*own, scene, self.fit.to_camera, self.depth_tolerance)

    @property
    def seen_past(self) -> float:
        """The share of its surface that the camera sees past."""
        return float(np.mean(self.rays[1] == FARTHER))

    @cached_property
    def gap(self) -> Array:
        """The model's points in a patch that this part lacks, and no good one does; or none."""
        surface, (rows, found), residual = self.surface, self.rays, self.residual
        each = self.stage.area / len(rows) * surface.core.sum() / self.stage.surface.core.sum()
        area = min(
            residual.settings.min_area, self.stage.area * residual.settings.size_tolerance / 2
        )
        least = max(area, MIN_POINTS * residual.pitch**2, 2 * MIN_POINTS * each) / each
        # Through a gap over a trimming hole, the camera sees the hole's rim and otherwise nothing.
        lacking = np.isin(found, (FARTHER, MISSING)) & ~surface.optional[rows]
        points, past = surface.points[rows[lacking]], found[lacking] == FARTHER
        patches = voxel_ids(points, 1.5 * max(surface.pitch, np.sqrt(each)), join=True)
        enough = max(least / 2, 2 * MIN_POINTS)
        is_gap = (np.bincount(patches) >= least) & (np.bincount(patches, past) >= enough)
        return np.asarray(points[past & is_gap[patches]])

    @cached_property
    def seat(self) -> Seat:
        motion = np.linalg.inv(self.stage.seat) @ self.residual.drift @ self.fit.pose
        yaw = np.arctan2(motion[1, 0] - motion[0, 1], motion[0, 0] + motion[1, 1])
        variances = np.diag(self.fit.covariance)
        spread = np.sqrt([variances[3:5].max(), variances[5], variances[2], variances[:2].max()])
        return Seat(
            float(np.hypot(*motion[:2, 3])),
            float(motion[2, 3]),
            wrap(float(yaw), self.stage.symmetry),
            float(np.arccos(np.clip(motion[2, 2], -1, 1))),
            tuple(spread.tolist()),
        )

    @property
    def is_over_seat(self) -> bool:
        """Within the limits on offset and tilt, whatever its lift and yaw."""
        seat, limits = self.seat, self.residual.settings
        return bool(
            seat.offset < limits.seat_offset and np.degrees(seat.tilt) < limits.seat_angle_deg
        )

    @cached_property
    def pose(self) -> Array:
        """The fit's. A standing billet that is longer seems lifted, but its middle only half so."""
        stage, settings, seat = self.stage, self.residual.settings, self.seat
        longer = abs(seat.lift) < min(settings.size_tolerance * stage.extent[2], settings.seat_lift)
        if stage.stands and self.is_over_seat and longer:
            return np.asarray(self.fit.pose @ rigid(translation=[0, 0, -seat.lift / 2]))
        return self.fit.pose

    @property
    def pose_sigma(self) -> float:
        """m at its rim. Out of its seat, a part's top does not tell how tall it is."""
        offset, _, yaw, tilt = self.seat.spread
        return float(
            np.linalg.norm(
                [offset, max(yaw, tilt) * self.surface.radius, self.stage.height_sigma / 3]
            )
        )

    @property
    def size_limit(self) -> Array:
        """The shares by which its length and width may differ."""
        return np.maximum(self.residual.settings.size_tolerance, 2.5 * self.stage.stretch_sigma)

    @cached_property
    def has_taught_size(self) -> bool:
        settings, stage, limit = self.residual.settings, self.stage, self.size_limit
        # A part that seems to have sunk into its seat is not as tall as the taught one.
        sunk = -self.seat.lift * (self.seat.offset < settings.seat_offset)
        slack = self.tolerance + stage.height_sigma if stage.stands else self.depth_tolerance
        tall = sunk < max(settings.size_tolerance * stage.extent[2], slack)
        # Only a change that the points could not have shown gets the benefit of the doubt.
        limit = np.clip(SIGMAS * self.stretch_sigma, limit, limit + self.stretch_sigma)
        return bool(tall and (abs(self.fit.stretch - 1) < limit).all())

    @property
    def is_too_high(self) -> bool:
        """Within `seat_lift`, a thin part could lie on another, or a billet stand too tall."""
        stage, lift = self.stage, self.seat.lift
        if stage.stands:
            varies = stage.extent[2] * self.residual.settings.size_tolerance
            return bool(lift > np.hypot(varies, self.tolerance) + stage.height_sigma)
        return bool(lift > stage.thickness / 2)  # nearer to two parts than to one

    @property
    def runs_on(self) -> bool:
        """Whether it is a stretch of some longer bar, such as a tool's. In its seat, tongs may be
        what goes on from its end.
        """
        if not self.stage.is_bar or self.seat.offset < self.residual.settings.seat_offset:
            return False
        offsets = outline_offsets(
            self.surface, self.residual.scene_of(self.residual.nearer), self.fit
        )
        ends = (self.surface.outward[:, 0] * way > 0.9 for way in (1, -1))
        return any(np.isinf(offsets[end]).sum() > np.isfinite(offsets[end]).sum() for end in ends)

    @cached_property
    def is_part(self) -> bool:
        """Whether this is the taught part, in this pose."""
        settings = self.residual.settings
        return (
            self.seen > settings.min_seen / 2
            and self.misfit < settings.max_misfit + self.stage.misfit
            and self.has_taught_size
            and self.seen_past < settings.max_misfit
            and not len(self.gap)
            and not self.runs_on
        )

    @cached_property
    def explained(self) -> Array:
        """Which of its rows are the part: no nearer than the taught frames allow, or flash."""
        stage, residual, tolerance = self.stage, self.residual, self.residual.tolerance
        own = stage.hull.compare(self.points, stage.seat)[0] <= tolerance
        on_surface = self.over_core & (abs(self.offsets[1]) < tolerance)
        # The hull holds the die around the taught part too, which does not move with this one.
        # What would be in the die if the part were back in its seat is not the part.
        over_die = residual.empty.band.compare(self.points, stage.seat)[0]
        low = np.flatnonzero(own & ~on_surface & (over_die <= tolerance))
        own[low] = stage.covers(self.points[low], tolerance + self.surface.pitch)
        own |= on_surface
        rest = np.flatnonzero(~(own | (over_die <= residual.least_rise)))
        if len(stage.flash) and len(rest):
            points, width = self.points[rest], self.residual.settings.flash_width
            # The nearest may be low on the flash's edge, so the highest of a few gives its level.
            beyond, nearest = stage.flash_tree.query(points[:, :2], [*range(1, MIN_POINTS + 1)])
            curl = tolerance * np.minimum(2 * beyond[:, 0] / width, 1)
            rise = points[:, 2] - stage.flash[nearest, 2].max(1)
            level = (rise < 1.5 * tolerance + curl) & (rise > -3 * tolerance)
            own[rest] = level & stage.covers(points, width)
        return np.asarray(own)

    @cached_property
    def score(self) -> float:
        """m2 that agree, flash too, by how closely they do; less those nearer than it allows."""
        nearest, along, across = self.offsets
        width = np.hypot(self.tolerance / 2, SIGMAS * self.surface.errors[nearest])
        close = np.maximum(1 - np.square(along / width), 0) * (across < 1.5 * self.surface.pitch)
        return float((close.sum() - np.count_nonzero(~self.explained)) * self.residual.pitch**2)
