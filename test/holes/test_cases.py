"""Scans from another generator, which the public reference data holds."""

import numpy as np
import pytest

from forge_perception import read_cloud


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [
        ("good", "pass", "ok"),
        ("oval", "fail", "size"),
        ("blind", "undecided", "unexplained_floor"),
        ("slug", "undecided", "unexplained_floor"),
        ("extra", "undecided", "extra_hole"),
        ("moved", "fail", "position"),
        ("mirrored", "fail", "mirrored"),
    ],
)
def test_verdicts(inspector, reference, name, verdict, code):
    folder = reference / "cases/holes"
    points = read_cloud(folder / f"{name}.npz").points
    result = inspector.inspect(points, nominals=folder / "nominals.csv", datums="B,C")
    assert (result.verdict, result.code) == (verdict, code)


@pytest.mark.parametrize("name", ["countersunk", "counterbored"])
def test_a_mouth_that_is_on_no_drawing_does_not_pass(inspector, reference, name):
    folder = reference / "cases/holes"
    points = read_cloud(folder / f"{name}.npz").points
    result = inspector.inspect(points, nominals=folder / "nominals.csv")
    assert result.verdict in ("fail", "undecided")


@pytest.mark.parametrize(
    ("name", "diameter", "count"),
    [("perforated_4.42.npz", 0.00442, 30), ("narrow_face_10.18.csv", 0.01018, 1)],
)
def test_narrow_faces(inspector, reference, name, diameter, count):
    holes = inspector.inspect(read_cloud(reference / "cases/holes" / name).points).holes
    assert len(holes) == count
    assert np.mean([hole.diameter for hole in holes]) == pytest.approx(diameter, abs=2e-5)
