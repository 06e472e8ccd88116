import json

import numpy as np
import pytest
from PIL import Image

from forge_perception import read_cloud
from forge_perception.errors import CloudError

PITCH = 0.0003, 0.0004
X, Y = np.meshgrid(np.arange(90) * PITCH[0], np.arange(60) * PITCH[1])
Z = np.random.default_rng(4).integers(2495, 2505, X.shape) * 1e-6
Z[np.hypot(X - 0.015, Y - 0.011) < 0.005] = Z[2] = np.nan
PLATE = np.stack([X, Y, Z], 2)[np.isfinite(Z)]
INFO = ["Info", "CSV Version,Sensor Count", "2,1", "End", ""]


def cells(values, invalid=""):
    return [invalid if np.isnan(value) else f"{value * 1e3:.4f}" for value in np.ravel(values)]


def write(path, lines):
    path.write_text("".join(f"{n if isinstance(n, str) else ','.join(n)}\n" for n in lines))
    return path


def check(cloud):
    assert cloud.may_be_mirrored
    np.testing.assert_allclose(cloud.points[np.isfinite(cloud.points).all(1)], PLATE, 0, 1e-8)


def check_grid(path, step):
    with pytest.raises(CloudError, match=r"grid of 90 x 60 heights, with no x or y.*--grid-pitch"):
        read_cloud(path, "mm")
    check(read_cloud(path, grid_pitch=(*PITCH, step)))


@pytest.mark.parametrize(
    ("delimiter", "invalid"), [(",", ""), (",", "-99.9999"), (" ", "NaN"), (";", "-32.768")]
)
def test_a_text_grid_needs_its_pitches(tmp_path, delimiter, invalid):
    lines = [delimiter.join(cells(row, invalid)) for row in Z]
    lines = [line.replace(".", ",") for line in lines] if delimiter == ";" else lines
    check_grid(write(tmp_path / "a.csv", ["Height data", "# 90 x 60", *lines]), 1e-3)


def test_the_numbers_of_rows_and_columns_are_no_heights(tmp_path):
    lines = [["", *map(str, range(90))], *([str(k), *cells(row)] for k, row in enumerate(Z))]
    check_grid(write(tmp_path / "a.csv", lines), 1e-3)


@pytest.mark.parametrize(
    ("name", "dtype", "invalid"),
    [
        ("a.png", "u2", 0),
        ("a.png", "u2", 65535),
        ("a.tif", "u2", 0),
        ("a.tiff", "i4", -32768),
        ("a.tif", "f4", np.nan),
        ("a.npy", "u2", 0),
    ],
)
def test_an_image_or_array_needs_its_pitches(tmp_path, name, dtype, invalid):
    values = np.nan_to_num(np.rint(Z * 1e6), nan=invalid).astype(dtype)
    path = tmp_path / name
    np.save(path, values) if name == "a.npy" else Image.fromarray(values).save(path)
    check_grid(path, 1e-6)


def test_a_picture_and_a_pitch_in_mm_are_named(tmp_path):
    Image.new("RGB", (90, 60)).save(tmp_path / "a.png")
    with pytest.raises(CloudError, match="colour or 8-bit picture"):
        read_cloud(tmp_path / "a.png", grid_pitch=(*PITCH, 1e-6))
    np.save(tmp_path / "a.npy", Z)
    with pytest.raises(CloudError, match="in metres, not in mm"):
        read_cloud(tmp_path / "a.npy", grid_pitch=(0.3, 0.4, 1))


def test_a_folders_images_count_only_with_a_pitch(cli, tmp_path):
    Image.fromarray(np.nan_to_num(np.rint(Z * 1e6)).astype("u2")).save(tmp_path / "a.png")
    assert "holds no cloud files" in cli("inspect", tmp_path)[2]
    out = cli("inspect", tmp_path, "--grid-pitch", *PITCH, 1e-6, "--json")[1]
    (hole,) = json.loads(out)["results"][0]["holes"]
    np.testing.assert_allclose(
        [*hole["center"], hole["radius"]], [0.015, 0.011, 0.0025, 0.005], 0, 5e-5
    )


def gocator_section(kind, y=Y[:, 0]):
    """As LMI's manual lays them out."""
    stamp = "Frame,Source,Time,Encoder,Z Encoder,Inputs"
    surface = [kind, f"{stamp},Row Count,Column Count,X Offset", "1,0,5,0,0,0,60,90,0.0"]
    if kind == "Part":
        rows = (cells([at, *row]) for at, row in zip(y, Z, strict=True))
        return [*surface, ["Y\\X", *cells(X[0])], *rows, "End"]
    if kind == "SurfacePointCloud":
        return [*surface, list(map(str, range(270))), *map(cells, np.stack([X, Y, Z], 2)), "End"]
    heading = cells(X[0]) if kind == "Profile" else map(str, range(90))
    lines = [kind, "Frame Count,Column Count,X Offset", "60,90,0.0"]
    lines.append([f"{stamp},Exposure,Y,Axis", *heading])
    for k, (at, row) in enumerate(zip(y, Z, strict=True)):
        axes = {"X": X[0], "Z": row, "I": X[0] * 7}
        lines += [
            [f"{k},0,5,0,0,0,100", *cells(at), axis, *cells(values)]
            for axis, values in axes.items()
            if axis != "X" or kind == "RawProfile"
        ]
    return [*lines, "End"]


@pytest.mark.parametrize("kind", ["Part", "SurfacePointCloud", "Profile", "RawProfile"])
def test_each_kind_of_gocator_export(tmp_path, kind):
    section = gocator_section(kind)
    for lines in (INFO + section, section):
        check(read_cloud(write(tmp_path / "a.csv", lines)))
    for lines, cause in ((section[:-3], "truncated"), (section * 2, "more than one surface")):
        with pytest.raises(CloudError, match=cause):
            read_cloud(write(tmp_path / "a.csv", INFO + lines))


def test_a_gocator_export_that_is_no_surface_is_named(tmp_path):
    for lines, cause in (
        (gocator_section("Profile", np.zeros(60)), "Gocator Profile export with all profiles at"),
        (["Ranges", "1,0,5.5,2.5", "End"], "Gocator export with no surface"),
    ):
        with pytest.raises(CloudError, match=cause):
            read_cloud(write(tmp_path / "a.csv", INFO + lines))
