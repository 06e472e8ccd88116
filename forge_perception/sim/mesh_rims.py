"""A user's mesh as a sheet to scan, with the round holes that its CAD has."""

import numpy as np
import trimesh
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from forge_perception.cloud.transforms import rigid
from forge_perception.holes.measure.circle import fit_circle
from forge_perception.sim.meshes import Mesh
from forge_perception.sim.sheets import Sheet

MIN_CORNERS = 10  # a loop with fewer is a polygon that was meant as one
MAX_TILT = np.radians(60)


def sheet_from_mesh(mesh: Mesh) -> Sheet:
    """Centres the mesh, to be scanned from +z. Rims are its sharp, round, inner loops."""
    middle = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
    mesh = mesh.moved(rigid(translation=-middle))
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    sharp = solid.face_adjacency_angles > np.radians(50)
    edges, sides = solid.face_adjacency_edges[sharp], solid.face_adjacency[sharp]
    links = coo_matrix((np.ones(len(edges)), edges.T), shape=(len(solid.vertices),) * 2)
    loops = connected_components(links, directed=False)[1][edges[:, 0]]
    rims = []
    for loop in np.flatnonzero(np.bincount(loops, minlength=1) >= MIN_CORNERS):
        corners = solid.vertices[np.unique(edges[loops == loop])]
        circle = fit_circle(corners, steps=5)
        outside, _, height = circle.cylindrical(corners)
        faces = sides[loops == loop].ravel()
        level = faces[abs(solid.face_normals[faces] @ circle.normal) > 0.9]
        if np.hypot(outside, height).max() > 0.01 * circle.radius or not len(level):
            continue
        upward = solid.face_normals[level, 2].mean() > np.cos(MAX_TILT)
        around = np.median(circle.cylindrical(solid.triangles_center[level])[0]) > 0
        if upward and around:
            rims.append(circle.points(np.linspace(-np.pi, np.pi, 120, endpoint=False)))
    return Sheet(mesh, rims, [])
