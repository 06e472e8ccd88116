import itertools
import tracemalloc

import numpy as np
import pytest

from forge_perception import read_cloud
from forge_perception.cloud import tables
from forge_perception.errors import CloudError

POINTS = np.random.default_rng(3).uniform(-40, 40, (50, 3)).round(3)


def rows(delimiter=",", points=POINTS, before=(), after=()):
    return [delimiter.join(map(str, [*before, *point, *after])) for point in points.tolist()]


def read(tmp_path, lines, unit="mm", name="a.csv"):
    (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    return read_cloud(tmp_path / name, unit)


def check(cloud, expected=POINTS):
    np.testing.assert_allclose(cloud.points * 1000, expected)


@pytest.mark.parametrize("delimiter", [",", " ", ";", "\t"])
def test_comment_header_title_and_count_lines_come_in_any_order(tmp_path, delimiter):
    parts = ["# X and Y are in the plane, Z is up", delimiter.join("zyx"), "50", "Points: 50", ""]
    for lines in itertools.permutations(parts):
        check(read(tmp_path, [*lines, *rows(delimiter, POINTS[:, ::-1])]))


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize("after", [(), (0.5,), (0.5, 0.5, 0.5)])
@pytest.mark.parametrize(
    "line",
    [
        "# Columns are: X Position [mm], Y Position [mm], Z Range [mm]",
        "# The scanner gives X Y Z for each valid pixel",
        "// Columns: x y z",
        "# x y z",
        "# Z up, X Y in plane",
        "Table of all the X Y Z values",
        "Origin 0 0 12.5",
        "Pitch,0.1,0.1",
        "# X 0.1 Y 0.1 Z 0.01",
        "X,0.1,Y,0.1,Z,0.01",
        "10 5",
        "50,,",
    ],
)
def test_prose_and_sizes_above_the_rows_move_no_column(tmp_path, line, delimiter, after):
    check(read(tmp_path, [line, *rows(delimiter, after=after)]))


def test_a_comment_that_fits_the_rows_names_their_columns(tmp_path):
    check(read(tmp_path, ["# time x y z", *rows(" ", before=[0.25])]))
    check(read(tmp_path, ["# gain,x,y,z", *rows(",", before=[0.25])]))
    check(read(tmp_path, ["# Order: z y x", *rows(" ", POINTS[:, ::-1])]))
    check(read(tmp_path, ["% y x height", *rows(" ", POINTS[:, [1, 0, 2]]), "% end"]))
    for doubtful in ("# exported x y z", "# Y X Z rotation order"):
        with pytest.raises(CloudError, match="line 1: this comment may name the columns"):
            read(tmp_path, [doubtful, *rows(" ", after=[0.25])])


def test_joined_files_and_totals_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", 300)
    part = ["# a scan", "name,x,y,z", "50", *rows(before=["P"])]
    check(read(tmp_path, [*part, *part, "Total,1.5,2.5,3.5", "100"]), np.tile(POINTS, (2, 1)))
    with pytest.raises(CloudError, match="line 56 promises 50 points, and 49 follow"):
        read(tmp_path, [*part, *part[:-1]])
    for fault, cause in {"P,1.0,two,3.0": "two", "P,1.0,2": "cut", "P,1,5,2,3": "more"}.items():
        with pytest.raises(CloudError, match=f"line 54: .*{cause}"):
            read(tmp_path, [*part, fault, *part])


@pytest.mark.parametrize(
    ("line", "scale"), [("# Units: inches", 25.4), ("x (µm),y (µm),z (µm)", 1e-3)]
)
def test_a_stated_unit_counts_in_any_encoding(tmp_path, line, scale):
    (tmp_path / "a.csv").write_text("\n".join([line, *rows()]), "cp1252")
    check(read_cloud(tmp_path / "a.csv"), POINTS * scale)


@pytest.mark.parametrize(
    "marker",
    [-99999.9999, -100000, -99.9999, -999, -9999, 99999, -32.768, -32768, 65.535, -3.4028235e38],
)
@pytest.mark.parametrize("count", [1, 45])
def test_a_marker_for_an_invalid_height_is_no_point(tmp_path, marker, count):
    points = POINTS / [1, 1, 2]
    points[:count, 2] = marker
    np.save(tmp_path / "a.npy", points.astype("f4"))
    for cloud in read(tmp_path, rows(points=points)), read_cloud(tmp_path / "a.npy", "mm"):
        assert np.isnan(cloud.points[:count]).all()
        np.testing.assert_allclose(cloud.points[count:] * 1000, points[count:], 1e-6)


@pytest.mark.parametrize(
    "heights",
    [
        [0, -10],
        [0, 1000],
        [0, 32.768],
        [0, -100],
        [0.5, 0.9999],
        [990, 999],
        [-32.7, -32.768],
        [-50, -32.768, 0],
    ],
)
def test_a_real_height_is_no_marker(tmp_path, heights):
    points = np.column_stack([POINTS[:, :2], np.resize(heights, 50)])
    check(read(tmp_path, rows(points=points)), points)


def test_memory_follows_the_points_and_not_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", 1 << 15)
    read(tmp_path, rows() * 2000)
    tracemalloc.start()
    points = read_cloud(tmp_path / "a.csv").points
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(points) == 100_000
    assert peak < 1.6 * points.nbytes
