"""Triangle meshes, and the z-buffer that both simulated sensors look through."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.meshes import Mesh as Mesh
from forge_perception.jit import njit


def join(meshes: list[Mesh]) -> Mesh:
    faces, first, start = np.concatenate([mesh.faces for mesh in meshes]), 0, 0
    for mesh in meshes:
        if start:
            faces[first : first + len(mesh.faces)] += start
        first, start = first + len(mesh.faces), start + len(mesh.vertices)
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), faces)


def band(first: Array, second: Array) -> Mesh:
    """The strip between two closed rings (N, 3)."""
    here = np.arange(len(first))
    after = np.roll(here, -1)
    faces = [[here, after, here + len(here)], [after, after + len(here), here + len(here)]]
    return Mesh(np.concatenate([first, second]), np.concatenate(faces, 1).T)


def prism(outline: Array, bottom: float, top: float) -> Mesh:
    """A convex outline (N, 2) extruded along z, with both ends closed."""
    count = len(outline)
    sides = band(*(np.column_stack([outline, np.full(count, z)]) for z in (top, bottom)))
    fan = np.arange(1, count - 1)
    cap = np.column_stack([np.zeros_like(fan), fan, fan + 1])
    return Mesh(sides.vertices, np.concatenate([sides.faces, cap, cap + count]))


def box(x: float, y: float, length: float, width: float, bottom: float, top: float) -> Mesh:
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [length / 2, width / 2]
    return prism(corners + np.array([x, y]), bottom, top)


def circle(count: int) -> Array:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def cylinder(x: float, y: float, radius: float, bottom: float, top: float) -> Mesh:
    return prism(circle(24) * radius + [x, y], bottom, top)


def height_field(x: Array, y: Array, z: Array, solid: Array | None = None) -> Mesh:
    """The surface over a grid; with `solid`, only the cells that have a corner in it."""
    index = np.arange(z.size).reshape(z.shape)[:-1, :-1]
    if solid is not None:
        index = index[solid[:-1, :-1] | solid[1:, :-1] | solid[:-1, 1:] | solid[1:, 1:]]
    row = z.shape[1]
    faces = index.reshape(-1, 1) + np.array([0, row, 1, row, row + 1, 1])
    return Mesh(np.stack(np.broadcast_arrays(x, y, z), -1).reshape(-1, 3), faces.reshape(-1, 3))


@njit(cache=True, nogil=True)
def z_buffer(
    vertices: Array, faces: Array, rows: int, columns: int, fan: bool = False
) -> tuple[Array, Array]:
    """The greatest nearness at each pixel (-inf for none), and the face that has it.

    A vertex is (column, row, nearness), with nearness linear over the image. With `fan`, each row
    is a perspective view of its own, as a laser line is: a vertex is (column * depth, row, depth)
    and nearness comes out as 1 / depth.
    """
    nearness = np.full((rows, columns), -np.inf)
    seen = np.full((rows, columns), -1, np.int32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if vertices[a, 1] > vertices[b, 1]:
            a, b = b, a
        if vertices[b, 1] > vertices[c, 1]:
            b, c = c, b
        if vertices[a, 1] > vertices[b, 1]:
            a, b = b, a
        top, middle, bottom = vertices[a, 1], vertices[b, 1], vertices[c, 1]
        for row in range(max(0, int(np.ceil(top))), min(rows, int(np.ceil(bottom)))):
            start, end = (a, b) if row < middle else (b, c)
            long = (row - top) / (bottom - top)
            short = (row - vertices[start, 1]) / (vertices[end, 1] - vertices[start, 1])
            u0 = vertices[a, 0] + long * (vertices[c, 0] - vertices[a, 0])
            w0 = vertices[a, 2] + long * (vertices[c, 2] - vertices[a, 2])
            u1 = vertices[start, 0] + short * (vertices[end, 0] - vertices[start, 0])
            w1 = vertices[start, 2] + short * (vertices[end, 2] - vertices[start, 2])
            if fan:
                u0, w0, u1, w1 = u0 / w0, 1 / w0, u1 / w1, 1 / w1
            if u0 > u1:
                u0, w0, u1, w1 = u1, w1, u0, w0
            for column in range(max(0, int(np.ceil(u0))), min(columns, int(np.ceil(u1)))):
                w = w0 + (w1 - w0) * (column - u0) / (u1 - u0)
                if w > nearness[row, column]:
                    nearness[row, column] = w
                    seen[row, column] = face
    return nearness, seen
