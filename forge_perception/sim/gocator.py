"""A laser line profiler in the manner of the Gocator 2450, carried along a straight pass."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.sim.meshes import Mesh, z_buffer

RAYS = 1800
RAY_ANGLE = 0.000253  # rad between rays: 0.1 mm at 0.4 m from the fan's apex, 0.25 mm at 1 m
TRIANGULATION = np.radians(25)


@dataclass(frozen=True)
class Pass:
    start: Array  # (4, 4), the sensor at the first profile; it travels along its own y
    step: float  # m between profiles, negative for a pass backwards
    profiles: Array  # (rows, columns, 3) in the sensor's frame, where y is 0; NaN for no return
    faces: Array  # (rows, columns), the triangle that each ray met

    def pose(self, row: float) -> Array:
        return np.asarray(self.start @ rigid(translation=[0, row * self.step, 0]))

    def points(self) -> Array:
        """(rows, columns, 3) in the world."""
        travel = np.arange(len(self.profiles))[:, None, None] * self.step * self.start[:3, 1]
        return np.asarray(apply(self.start, self.profiles) + travel)


@dataclass(frozen=True)
class Gocator:
    pitch: float = 0.00025  # m along the line, at the frame's origin
    step: float = 0.00025
    noise: float = 0.00002  # m along the ray, one sigma
    shadows: bool = False
    curl: float = 0.0  # m of false height where an edge cuts the laser line lengthwise
    spikes: float = 0.0  # share of points

    def hidden(self, mesh: Mesh, points: Array) -> Array:
        """Points that the laser lights and the camera, which looks from along y, cannot see."""
        view = turn(x=TRIANGULATION) / max(self.pitch, self.step)
        seen = points @ view
        low = seen.min(0) - 1
        u, v, own = (seen - low).T
        shape = int(v.max()) + 2, int(u.max()) + 2
        nearness = z_buffer(mesh.vertices @ view - low, mesh.faces, *shape)[0]
        nearness = np.minimum(nearness[1:], nearness[:-1])
        nearness = np.minimum(nearness[:, 1:], nearness[:, :-1])
        return np.asarray(nearness[v.astype(int), u.astype(int)] > own + 0.5)

    def sweep(self, rng: Generator, mesh: Mesh, over: Array, backwards: bool = False) -> Pass:
        """Scans the whole of a mesh along the y axis of the pose `over`, whose z points up."""
        local = mesh.moved(np.linalg.inv(over))
        apex = float(np.clip(self.pitch / RAY_ANGLE, 0.4, 1.0))
        x, y, z = local.vertices.T
        depth, first = apex - z, y.min() - rng.uniform(2, 3) * self.step
        rays = x / depth * apex / self.pitch
        left = max(np.floor(rays.min()), -RAYS / 2) - rng.random()
        rows, columns = (
            int((y.max() - first) / self.step) + 3,
            int(min(rays.max() - left + 1, RAYS)),
        )
        vertices = np.column_stack([(rays - left) * depth, (y - first) / self.step, depth])
        nearness, faces = z_buffer(vertices, mesh.faces, rows, max(columns, 1), True)
        lit = faces >= 0
        ranges = np.where(lit, 1 / nearness, np.nan)
        slopes = (np.arange(ranges.shape[1]) + left) * self.pitch / apex
        if self.shadows and lit.any():
            row, column = np.nonzero(lit)
            met = ranges[lit]
            points = np.column_stack([slopes[column] * met, first + row * self.step, apex - met])
            ranges[lit] = np.where(self.hidden(local, points), np.nan, met)
        if self.curl:
            error = np.zeros(ranges.shape)
            for shift in range(1, int(0.0004 / self.step) + 2):
                for side in (-1, 1):
                    ends = ~(np.roll(ranges, side * shift, 0) - ranges < 0.002)
                    error += side * ends / (int(0.0004 / self.step) + 1)
            ranges += self.curl * error * rng.uniform(0.3, 1, ranges.shape)
        ranges += self.noise * rng.standard_normal(ranges.shape, np.float32)
        spiked = rng.integers(0, ranges.size, int(self.spikes * ranges.size))
        ranges.flat[spiked] += rng.normal(0, 0.002, len(spiked))
        profiles = np.stack([slopes * ranges, 0 * ranges, apex - ranges], -1)
        if backwards:
            start = over @ rigid(translation=[0, first + (rows - 1) * self.step, 0])
            return Pass(start, -self.step, profiles[::-1], faces[::-1])
        return Pass(over @ rigid(translation=[0, first, 0]), self.step, profiles, faces)
