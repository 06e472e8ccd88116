"""Triangle meshes in files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud import ply
from forge_perception.cloud.files import reading
from forge_perception.cloud.transforms import apply
from forge_perception.cloud.transforms import unit as unit_vectors
from forge_perception.cloud.units import LENGTH_UNITS, unit_by_scale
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

    with reading(path):
        if path.suffix.lower() == ".ply":
            mesh = trimesh.Trimesh(*ply.read_triangles(path))
        elif path.suffix[1:].lower() in trimesh.available_formats():
            mesh = trimesh.load_mesh(path)
        else:
            raise CloudError("is no known kind of mesh; save it as STL")
        if not len(mesh.faces):
            raise CloudError("cannot be used as a mesh: it holds no triangles")
        vertices = np.asarray(mesh.vertices)
        scale = (
            length / np.ptp(vertices, axis=0).max() or LENGTH_UNITS[unit or unit_by_scale(vertices)]
        )
    return Mesh(vertices * scale, np.asarray(mesh.faces))


def has_faces(path: Path) -> bool:
    """Whether it is a PLY file that holds a mesh, and not only points."""
    with reading(path):
        return path.suffix.lower() == ".ply" and ply.count_faces(path) > 0
