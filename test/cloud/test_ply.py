import struct

import numpy as np
import pytest

from forge_perception import read_cloud
from forge_perception.cloud.meshes import has_faces, read_mesh
from forge_perception.errors import CloudError

POINTS = np.random.default_rng(1).uniform(-50, 50, (300, 3)).astype("f4")
POINTS[0, 0] = np.frombuffer(b"\n\0\x80\x3f", "<f4")[0]  # the body starts with a line feed
XYZ = ["property float x", "property float y", "property float z"]
ENCODINGS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
CAMERA = ["element camera 1", *(f"property float p{k}" for k in range(21))]
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def ply(encoding, header, rows, newline="\n"):
    """Each row is a `struct` format and its values."""
    lines = ["ply", f"format {encoding} 1.0", *header, "end_header"]
    head = "".join(line + newline for line in lines).encode("latin-1")
    if order := ENCODINGS[encoding]:
        return head + b"".join(struct.pack(order + kinds, *values) for kinds, *values in rows)
    return head + "".join(" ".join(map(str, row[1:])) + newline for row in rows).encode()


def vertices(kinds="", *more):
    return [("fff" + kinds, *point, *more) for point in POINTS.tolist()]


def read(tmp_path, content):
    (tmp_path / "a.ply").write_bytes(content)
    return read_cloud(tmp_path / "a.ply", "m")


@every_encoding
@pytest.mark.parametrize(
    ("header", "rows", "end"),
    [
        (["element face 0", *CAMERA], [("21f", *[0] * 21)], b""),
        ([], [], b"\n"),
        ([], [], bytes(range(256)) * 9),
        (["element face 2", "property list uchar int vertex_indices"], [("B3i", 3, 0, 1, 2)], b""),
        (["element edge 1", "property complex weight"], [], b"?"),
        (["element edge many"], [], b""),
    ],
)
def test_whole_vertices_open_whatever_follows_them(tmp_path, encoding, header, rows, end):
    content = ply(encoding, ["element vertex 300", *XYZ, *header], vertices() + rows) + end
    np.testing.assert_array_equal(read(tmp_path, content).points, POINTS)


@every_encoding
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_comments_may_hold_anything_and_lines_end_in_any_way(tmp_path, encoding, newline):
    noise = bytes(set(range(256)) - {10, 13}).decode("latin-1")
    comments = [f"comment {noise}", "comment element vertex 7 end_header", "", "obj_info a"]
    content = ply(encoding, [*comments, "element  vertex\t300 ", *XYZ], vertices(), newline)
    np.testing.assert_array_equal(read(tmp_path, content).points, POINTS)


@every_encoding
@pytest.mark.parametrize("longest", [1, 3])
def test_lists_before_and_within_the_vertices_are_passed_over(tmp_path, encoding, longest):
    header = ["element material 2", "property list uchar float gains", "element vertex 300"]
    header += ["property list int short seen", *XYZ, "property uint8 label"]
    rows = [("Bf", 1, 0.5), ("B2f", 2, 0.5, 0.5)]
    for k, point in enumerate(POINTS.tolist()):
        length = k % longest + 1
        rows.append((f"i{length}hfffB", length, *[7] * length, *point, k % 3))
    cloud = read(tmp_path, ply(encoding, header, rows))
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert {name: each[:4].tolist() for name, each in cloud.fields.items()} == {
        "label": [0, 1, 2, 0]
    }


@every_encoding
def test_pcl_writes_an_integer_rgb_whole_under_three_colours(tmp_path, encoding):
    header = ["comment PCL generated", "element vertex 300", *XYZ]
    header += [f"property uchar {name}" for name in ("red", "green", "blue", "label")]
    for rows in (vertices("IB", 4285295977, 2), vertices("4B", 105, 109, 108, 2)):
        content = ply(encoding, [*header, "element face 0", *CAMERA], [*rows, ("21f", *[0] * 21)])
        cloud = read(tmp_path, content)
        np.testing.assert_array_equal(cloud.points, POINTS)
        assert set(cloud.fields["label"]) == {2}


def test_pcl_writes_padding_unlike_its_header(tmp_path):
    header = ["comment PCL generated", "element vertex 300", *XYZ, "property list uint uchar _"]
    lengths_first = [("", 4, *point, 0, 0, 128, 63) for point in POINTS.tolist()]
    for encoding, rows in {"ascii": lengths_first, "binary_big_endian": vertices("I", 4)}.items():
        np.testing.assert_array_equal(read(tmp_path, ply(encoding, header, rows)).points, POINTS)


def test_windows_spellings_of_nan_and_decimal_commas(tmp_path):
    rows = [("", "1,5", "2", "3"), ("", "-nan(ind)", "1.#QNAN", "nan")]
    points = read(tmp_path, ply("ascii", ["element vertex 2", *XYZ], rows)).points
    np.testing.assert_array_equal(points, [[1.5, 2, 3], [np.nan] * 3])


@every_encoding
def test_no_cut_within_the_vertices_passes(tmp_path, encoding):
    content = ply(encoding, ["element vertex 300", *XYZ], vertices())
    for length in [*range(4, 130, 7), len(content) // 2, len(content) - 25]:
        with pytest.raises(CloudError, match=r"a\.ply: is truncated"):
            read(tmp_path, content[:length])


def test_a_body_that_does_not_fit_its_header_is_not_read_as_points(tmp_path):
    header = ["element vertex 300", *XYZ]
    for content in (
        ply("binary_little_endian", header, vertices()).replace(b"\n", b"\r\n"),
        ply("binary_little_endian", header, vertices("B", 1)),
    ):
        with pytest.raises(CloudError, match="does not fit its header"):
            read(tmp_path, content)


@every_encoding
def test_a_mesh_of_triangles_and_quads_keeps_its_area(tmp_path, encoding):
    header = ["comment Prüfteil", "element vertex 5", *XYZ, "element face 2"]
    rows = [("fff", x, y, 0) for x, y in [(0, 0), (40, 0), (40, 30), (0, 30), (60, 0)]]
    rows += [("B3i", 3, 1, 4, 2), ("B4i", 4, 0, 1, 2, 3)]
    path = tmp_path / "a.ply"
    path.write_bytes(ply(encoding, [*header, "property list uchar int vertex_indices"], rows))
    mesh = read_mesh(path)
    a, b, c = mesh.vertices[mesh.faces].transpose(1, 0, 2)
    assert has_faces(path)
    assert np.cross(b - a, c - a)[:, 2].sum() / 2 == pytest.approx(0.04 * 0.03 + 0.02 * 0.03 / 2)
