"""Triangle meshes in files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.files import unit_by_scale
from forge_perception.cloud.tables import LENGTH_UNITS
from forge_perception.cloud.transforms import apply
from forge_perception.cloud.transforms import unit as unit_vectors
from forge_perception.errors import CloudError


@dataclass(frozen=True)
class Mesh:
    vertices: Array  # (V, 3), m
    faces: Array  # (F, 3)

    def moved(self, matrix: Array) -> "Mesh":
        return Mesh(apply(matrix, self.vertices), self.faces)

    def sample(self, pitch: float, most: int) -> tuple[Array, Array]:
        """Points about that far apart, at random but repeatably, and their outward normals."""
        corners = self.vertices[self.faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals *= np.sign((normals * (corners[:, 0] - corners.mean((0, 1)))).sum()) or 1
        areas, rng = np.linalg.norm(normals, axis=1) / 2, np.random.default_rng(0)
        if not areas.sum() > 0:
            raise CloudError("the mesh has no area")
        count = int(np.clip(areas.sum() / pitch**2, 100, most))
        faces = rng.choice(len(areas), count, p=areas / areas.sum())
        points = (rng.dirichlet(np.ones(3), count)[..., None] * corners[faces]).sum(1)
        return points, unit_vectors(normals[faces])


def read_mesh(path: Path, unit: str = "", length: float = 0.0) -> Mesh:
    """Any mesh that trimesh reads, in that unit or scaled to that length in metres."""
    import trimesh

    try:
        mesh = trimesh.load_mesh(path)
        if not len(mesh.faces):
            raise CloudError("it holds no triangles")
        vertices = np.asarray(mesh.vertices)
        scale = (
            length / np.ptp(vertices, axis=0).max() or LENGTH_UNITS[unit or unit_by_scale(vertices)]
        )
    except Exception as error:  # trimesh passes on whatever its many parsers raise
        raise CloudError(f"{path}: cannot be used as a mesh: {error}") from error
    return Mesh(vertices * scale, np.asarray(mesh.faces))


def has_faces(path: Path) -> bool:
    """Whether it is a PLY file that holds a mesh, and not only points."""
    if path.suffix.lower() != ".ply":
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"element +face +0*[1-9]", file.read(65536).split(b"end_header")[0]))
