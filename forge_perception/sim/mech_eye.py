"""A structured-light camera in the manner of the Mech-Eye LSR L."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, rigid
from forge_perception.jit import njit
from forge_perception.sim.meshes import Mesh, z_buffer
from forge_perception.sim.noise import smooth_noise

FULL_FRAME = 2048 * 1536


@njit(cache=True, nogil=True)
def project(points: Array, pose: Array, focal: float, centre: tuple[float, float]) -> Array:
    pixels = np.empty((len(points), 3))
    for i in range(len(points)):
        a, b, c = points[i, 0] - pose[0, 3], points[i, 1] - pose[1, 3], points[i, 2] - pose[2, 3]
        pixels[i, 2] = 1 / max(a * pose[0, 2] + b * pose[1, 2] + c * pose[2, 2], 0.05)
        for k in range(2):
            across = a * pose[0, k] + b * pose[1, k] + c * pose[2, k]
            pixels[i, k] = across * pixels[i, 2] * focal + centre[k]
    return pixels


@dataclass(frozen=True)
class MechEye:
    pose: Array  # (4, 4) of the optical frame: z forward, x along a row
    distance: float  # m to the point it is aimed at
    view: float  # m of the image's width at that distance
    points: int
    noise: float = 0.0005  # m along the ray, one sigma
    glare: float = 0.0  # share of the image lost in patches
    flying: float = 0.5  # share of full-resolution pixels at a depth edge that float between sides
    baseline: float = 0.2  # m to the projector, which casts the shadows

    @property
    def shape(self) -> tuple[int, int]:
        columns = round(np.sqrt(self.points * 4 / 3))
        return -(-self.points // columns), columns

    def pixels(self, points: Array, shift: float = 0.0) -> Array:
        """World points as (column, row, 1 / depth)."""
        rows, columns = self.shape
        centre = (columns - 1) / 2 + shift, (rows - 1) / 2
        return project(points, self.pose, columns * self.distance / self.view, centre)

    def shadowed(self, mesh: Mesh, surface: Array) -> Array:
        pose = self.pose @ rigid(translation=[self.baseline, 0, 0])
        detail = int(np.clip(4 * self.points, 100_000, FULL_FRAME))
        projector = replace(self, pose=pose, points=detail)
        rows, columns = projector.shape
        # Its image is shifted, not turned, so that it covers what the camera sees.
        shift = columns * self.baseline / self.view
        nearness = z_buffer(projector.pixels(mesh.vertices, shift), mesh.faces, rows, columns)[0]
        u, v, own = projector.pixels(surface, shift).T
        column, row = np.clip(u, 0, columns - 2).astype(int), np.clip(v, 0, rows - 2).astype(int)
        blocker = np.minimum(nearness[row, column], nearness[row + 1, column + 1])
        return np.asarray((blocker > own / (1 - 0.004 * own)) & (u >= 0) & (u < columns))

    def capture(self, rng: Generator, mesh: Mesh) -> tuple[Array, Array, Array]:
        """Per pixel: the measured point in the camera's frame (NaN where there is none), the true
        surface point in the world, and the face it lies on (-1 for none, and for a flying pixel).
        """
        rows, columns = self.shape
        nearness, face = z_buffer(self.pixels(mesh.vertices), mesh.faces, rows, columns)
        depth = np.where(face >= 0, 1 / nearness, 0)
        pitch = self.view / columns
        v, u = np.indices((rows, columns)) - (np.array([rows, columns])[:, None, None] - 1) / 2
        rays = np.stack([u * pitch / self.distance, v * pitch / self.distance, u * 0 + 1], -1)
        surface = apply(self.pose, (rays * depth[..., None]).reshape(-1, 3))

        lost = face < 0
        if self.baseline:
            lost |= self.shadowed(mesh, surface).reshape(lost.shape)
        if self.glare:
            patches = smooth_noise(rng, lost.shape, max(1.0, rng.uniform(0.005, 0.04) / pitch))
            patches += rng.normal(0, 0.3, lost.shape)
            lost |= patches > np.quantile(patches[::3, ::3], 1 - self.glare)
        beside = np.roll(depth, rng.choice([-1, 1]), rng.integers(2))
        step = np.where(beside > 0, beside - depth, 0)
        chance = self.flying * min(1.0, 0.001 / pitch)
        flying = (abs(step) > max(0.006, 2 * pitch)) & (rng.random(lost.shape) < chance)
        drift = flying * step * rng.random(lost.shape)
        face[abs(drift) > 0.003] = -1
        depth += drift + rng.normal(0, self.noise, lost.shape)
        depth[lost] = np.nan
        return (rays * depth[..., None]).astype(np.float32), surface, face.ravel()
