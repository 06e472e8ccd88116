import json
import re

import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

from forge_perception import read_cloud
from forge_perception.cloud.files import READERS, write_labeled
from forge_perception.errors import CloudError

POINTS = np.array([[1.5, -2.25, 30.0], [400.125, 5.0, 6.5], [7.0, 80.5, -9.75]])
ROWS = [["1.5", "-2.25", "30.0"], ["400.125", "5.0", "6.5"], ["7.0", "80.5", "-9.75"]]


def body(separator=",", before="", after="", end="\n"):
    return "".join(before + separator.join(row) + after + end for row in ROWS)


def test_other_programs_files_match_an_independent_reader(reference):
    for name, expected in json.loads((reference / "formats/expected.json").read_text()).items():
        points = read_cloud(reference / "formats" / name, unit="m").points
        finite = points[np.isfinite(points).all(1)].astype(float)
        assert (len(points), len(finite)) == (expected["points"], expected["finite"]), name
        if len(finite):
            np.testing.assert_allclose(
                finite.mean(0), expected["mean_xyz"], 1e-5, 1e-6, err_msg=name
            )


@pytest.mark.parametrize(
    ("name", "count", "unit", "source"),
    [
        ("scans/gocator_surface.csv", 55_246, "mm", "file"),
        ("scans/mecheye_patch.ply", 9_191, "m", "scale"),
        ("scans/sick_plate.ply", 464_786, "mm", "scale"),
        ("mosd/learn0.pcd", 640 * 480, "m", "scale"),
    ],
)
def test_real_scans_open_in_their_own_unit(reference, name, count, unit, source):
    cloud = read_cloud(reference / name)
    assert (len(cloud.points), cloud.unit, cloud.unit_source) == (count, unit, source)


def test_a_ros_1_bag_opens(reference):
    assert len(read_cloud(reference / "ros/luminar_ros1.bag", unit="m").points) > 30_000


@pytest.mark.parametrize(
    "text",
    [
        body(),
        body(" ", before="  "),
        body("\t", end="\r\n"),
        body(", "),
        "x;y;z\n[mm];[mm];[mm]\n" + body(";"),
        body(";").replace(".", ","),
        body(" ").replace(".", ","),
        body('","', '"', '"').replace(".", ","),
        "\ufeffX;Y;Z\r\n" + body(";", end="\r\n") + ";;\r\n",
        "Scan of part 12\n\n# made today\n X (mm) , Y (mm) , Z (mm) \n" + body(end="\n\n"),
        "sep=;\nname;x;y;z;note\n" + body(";", "P1;", ";fine"),
        "//X Y Z Intensity\n" + body(" ", after=" 17"),
        "z,y,x\n" + "".join(",".join(row[::-1]) + "\n" for row in ROWS),
        "3\n" + body(" ", after=" -204 1 2 3"),
        body().replace("-", "\u2212"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_point_list_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "points.csv").write_bytes(
        text.removeprefix("\ufeff" * (encoding != "utf-8")).encode(encoding)
    )
    np.testing.assert_allclose(read_cloud(tmp_path / "points.csv", "mm").points, POINTS / 1000)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", body() + "1.0,2.", "line 4.*cut short"),
        ("a.csv", "x,y,z\n" + body().replace("5.0", "five"), "line 3.*five"),
        ("a.csv", "x,y,z\n" + body().replace(".", ","), "decimal"),
        ("a.csv", body().replace(".", ","), "decimal"),
        ("a.csv", body(";").replace("400.125", "1,400.125"), "decimal"),
        ("a.csv", "1,0.1,0.2,0.3\n2,0.4,0.5,0.6\n", "may be x or a count"),
        ("a.csv", "x (m),y (m),z (m)\n" + body(), "states that it is in m"),
        ("a.csv", "Y\\X,1,2\n0,1,2\n", "truncated"),
        ("a.csv", body() + "#DIV/0!,2.0,3.0", "line 4.*DIV"),
        ("a.pts", "10\n" + body(" "), "truncated"),
        ("a.xyz", "", "is empty"),
        ("a.xyz", "1.5 2.5\n", "no line with three numbers"),
        (
            "a.ply",
            "ply\nformat ascii 1.0\nelement vertex 1000000000\nproperty float x\nend_header\n",
            "limit",
        ),
        (
            "a.ply",
            "ply\nformat ascii 1.0\nelement vertex 9\n"
            + "".join(f"property float {a}\n" for a in "xyz")
            + "end_header\n"
            + body(" "),
            "truncated",
        ),
        ("a.pcd", "FIELDS x y z\nPOINTS 1000000000\nDATA binary\n", "limit"),
        ("a.npy", "not numpy", "damaged"),
        ("a.bag", "not a bag", "bag"),
        ("a.docx", "text", "known kinds"),
    ],
)
def test_a_doubtful_file_is_refused_by_name_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(CloudError, match=f"{name}.*{cause}"):
        read_cloud(tmp_path / name, "mm")


def test_a_scale_that_fits_neither_unit_asks(tmp_path):
    np.save(tmp_path / "a.npy", POINTS / 40)
    with pytest.raises(CloudError, match="--unit"):
        read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize("offset", [0.0, 5e6])
def test_labelled_files_open_elsewhere_and_keep_their_precision(tmp_path, offset):
    points, labels = POINTS / 1000 + offset, np.array([0, 2, 255], np.uint8)
    for name in ("a.ply", "a.pcd"):
        write_labeled(tmp_path / name, points, labels)
        cloud = read_cloud(tmp_path / name)
        np.testing.assert_allclose(cloud.points, points, 0, 1e-7)
        assert (cloud.fields["label"].tolist(), cloud.unit_source) == ([0, 2, 255], "file")
    np.testing.assert_allclose(trimesh.load(tmp_path / "a.ply").vertices, points, 0, 1e-7)
    assert PointCloud.from_path(tmp_path / "a.pcd").pc_data["label"].tolist() == [0, 2, 255]
    for name in ("a.ply", "a.pcd"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-16])
        with pytest.raises(CloudError, match="truncated"):
            read_cloud(tmp_path / name)


def test_files_from_bug_reports_give_their_hole(cli, reference):
    results = json.loads(cli("inspect", reference / "cases/files", "--json")[1])["results"]
    assert len(results) == 13
    for result in results:
        name = result["source"].rsplit("/", 1)[1].removesuffix(" #1")
        if name == "height_grid.csv":
            assert "no x or y" in result["error"]
            continue
        (hole,) = result["holes"]
        center = (3, -2) if "." in name else (500, 100)
        found = np.multiply([*hole["center"][:2], 2 * hole["radius"]], 1000)
        np.testing.assert_allclose(found, [*center, 10], 0, 0.03, err_msg=name)


@pytest.mark.parametrize("suffix", READERS)
def test_noise_is_refused_in_our_own_words(tmp_path, suffix):
    (path := tmp_path / f"a{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(CloudError) as caught:
        read_cloud(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert not re.search("codec|byte 0x|pickle|Error|identify", str(caught.value))


@pytest.mark.parametrize("period", [2, 3, 7, 500])
def test_the_unit_is_found_among_many_invalid_points(tmp_path, period):
    points = np.full((209_999, 3), np.nan, np.float32)
    points[1::period] = np.random.default_rng(0).uniform(0, 300, points[1::period].shape)
    np.save(tmp_path / "a.npy", points)
    assert read_cloud(tmp_path / "a.npy").unit == "mm"
