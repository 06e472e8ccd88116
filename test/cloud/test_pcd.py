import struct

import lzf
import numpy as np
import pytest

from forge_perception import read_cloud
from forge_perception.errors import CloudError

POINTS = np.random.default_rng(2).integers(-400, 400, (60, 3)).astype("f4") / 8
HEADER = {
    "VERSION": "0.7",
    "FIELDS": "x y z",
    "SIZE": "4 4 4",
    "TYPE": "F F F",
    "COUNT": "1 1 1",
    "WIDTH": "20",
    "HEIGHT": "3",
    "VIEWPOINT": "0 0 0 1 0 0 0",
    "POINTS": "60",
}
every_encoding = pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])


def pcd(encoding, columns=tuple(POINTS.T), newline="\n", **changes):
    lines = [f"{key} {value}" for key, value in (HEADER | changes).items() if value is not None]
    head = newline.join(["# Pr\xfcfteil: DATA binary", *lines, f"DATA {encoding}", ""])
    rows = list(zip(*columns, strict=True))
    if encoding == "ascii":
        cells = ([str(value) for each in row for value in np.ravel(each)] for row in rows)
        body = "".join(" \t".join(row) + " " + newline for row in cells).encode()
    elif encoding == "binary":
        body = b"".join(each.tobytes() for row in rows for each in row)
    else:
        plain = b"".join(each.tobytes() for each in columns)
        packed = lzf.compress(plain, 2 * len(plain))
        body = struct.pack("<II", len(packed), len(plain)) + packed
    return head.encode("latin-1") + body


def read(tmp_path, content):
    (tmp_path / "a.pcd").write_bytes(content)
    return read_cloud(tmp_path / "a.pcd", "m")


@every_encoding
@pytest.mark.parametrize(
    "changes",
    [
        {"TYPE": "f f f", "VERSION": ".5"},
        {"newline": "\r\n"},
        {"VERSION": None, "COUNT": None, "VIEWPOINT": None},
        {"SIZE": None, "TYPE": None, "COUNT": None, "WIDTH": None, "HEIGHT": None},
        {"POINTS": None},
        {"POINTS": "\t60 ", "WIDTH": "0", "VIEWPOINT": "0,5 0 0", "AUTHOR": "a scanner"},
        {"FIELDS": None, "COLUMNS": "X  Y\tZ"},
    ],
)
def test_a_header_that_pcl_or_open3d_takes(tmp_path, encoding, changes):
    content = pcd(encoding, **changes) + b"\n\0\0"
    np.testing.assert_array_equal(read(tmp_path, content).points, POINTS)


@every_encoding
def test_padding_arrays_and_twins_do_not_shift_the_fields(tmp_path, encoding):
    x, y, z = POINTS.T
    padding, labels = np.zeros((60, 3), "u1"), np.arange(60, dtype="u8")
    content = pcd(
        encoding,
        [padding, x, np.ones((60, 2), "f4"), y.astype("f8"), z, z + 1, labels],
        FIELDS="_ x hist _ y z z label",
        SIZE="1 4 4 1 8 4 4 8",
        TYPE="U F F U F F F U",
        COUNT="3 1 2 0 1 1 1 1",
    )
    cloud = read(tmp_path, content)
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert {name: each.tolist() for name, each in cloud.fields.items()} == {"label": [*range(60)]}


def test_compressed_data_may_leave_out_the_padding(tmp_path):
    changes = {"FIELDS": "x _ y z", "SIZE": "4 1 4 4", "TYPE": "F U F F", "COUNT": "1 4 1 1"}
    content = pcd("binary_compressed", **changes)
    np.testing.assert_array_equal(read(tmp_path, content).points, POINTS)


def test_a_short_line_is_an_invalid_point_as_in_pcl(tmp_path):
    lines = pcd("ascii").split(b"\n")
    lines[-3] = b"1.0"
    points = read(tmp_path, b"\n".join(lines)).points
    np.testing.assert_array_equal(points, np.where(np.arange(60)[:, None] == 58, np.nan, POINTS))


@every_encoding
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"SIZE": "4 4"}, "SIZE line needs 3"),
        ({"TYPE": "F"}, "TYPE line has 1"),
        ({"POINTS": "many"}, "POINTS line"),
        ({"POINTS": "61"}, "61 points"),
        ({"FIELDS": "a b c"}, "no x, y and z; its fields are a, b, c"),
        ({"FIELDS": None}, "no FIELDS"),
    ],
)
def test_a_wrong_header_is_named(tmp_path, encoding, changes, cause):
    with pytest.raises(CloudError, match=cause):
        read(tmp_path, pcd(encoding, **changes))


@every_encoding
def test_no_cut_passes(tmp_path, encoding):
    content = pcd(encoding)
    for length in range(1, len(content) - 12, 13):
        with pytest.raises(CloudError, match=r"truncated|damaged"):
            read(tmp_path, content[:length])
