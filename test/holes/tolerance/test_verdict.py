import numpy as np
import pytest
import shapes
from shapes import HOLES

from forge_perception.cloud.transforms import apply, rigid, to_pose, turn
from forge_perception.errors import SettingsError
from forge_perception.holes.tolerance.statistics import capability

POSE = rigid(turn(x=0.2) @ turn(z=2.0), [0.4, -0.1, 0.2])
SQUARE = [(x, y, 0.004) for x in (0.02, 0.08) for y in (0.02, 0.06)]


@pytest.fixture
def judge(inspector, tmp_path):
    def run(points, text=None, **settings):
        (tmp_path / "n.csv").write_text(text or shapes.nominals_text())
        result = inspector.inspect(apply(POSE, points), nominals=tmp_path / "n.csv", **settings)
        return result, [check.verdict for check in result.checks]

    return run


def changed(dx=0.0, dr=0.0):
    x, y, radius = HOLES[2]
    return shapes.plate([*HOLES[:2], (x + dx, y, radius + dr), HOLES[3]])


def test_a_good_part_passes_with_its_pose_and_an_extra_hole_listed(judge):
    result, verdicts = judge(shapes.plate([*HOLES, (0.055, 0.04, 0.003)]))
    assert (result.verdict, verdicts) == ("pass", ["pass"] * 4)
    assert result.reason == "4 pass, 1 extra; by best fit, with no datum"
    np.testing.assert_allclose(result.part_pose, POSE, atol=5e-4)


@pytest.mark.parametrize(
    ("dx", "dr", "verdict"),
    [
        (0, 1.3e-4, "fail"),
        (0, -1.3e-4, "fail"),
        (0, 1e-4, "undecided"),
        (0.0008, 0, "fail"),
        (0.00046, 0, "undecided"),
    ],
)
def test_a_hole_past_or_near_a_limit_decides_the_part(judge, dx, dr, verdict):
    result, verdicts = judge(changed(dx, dr))
    assert (result.verdict, verdicts[2]) == (verdict, verdict)
    assert "fail" not in verdicts[:2] + verdicts[3:]


@pytest.mark.parametrize(("mmc", "verdict", "limit"), [("yes", "pass", 1.4), ("no", "fail", 0.5)])
def test_true_position_on_datums_with_the_maximum_material_bonus(judge, mmc, verdict, limit):
    text = (
        shapes.nominals_text(tolerance=0.5, position=0.5)
        .replace("position", "position,mmc")
        .replace("0.5\n", f"0.5,{mmc}\n")
    )
    result, verdicts = judge(
        changed(0.0004, 0.0002), text, datums="H0,H1", robot_sigma=1e-5, timing_sigma=0
    )
    assert verdicts[2] == verdict
    assert (
        result.checks[2].position * 1e3,
        result.checks[2].position_limit * 1e3,
    ) == pytest.approx((0.8, limit), abs=0.06)
    assert "on datums H0 and H1" in result.reason


def test_missing_is_told_from_not_scanned(judge):
    result, verdicts = judge(shapes.plate(HOLES[:3]))
    assert (result.verdict, verdicts[3]) == ("fail", "missing")
    result, verdicts = judge(shapes.plate(cut=lambda x, y: (x > 0.075) & (y > 0.05)))
    assert (result.verdict, verdicts[3]) == ("undecided", "not scanned")


def test_a_symmetric_pattern_is_refused_until_its_rough_pose_is_given(judge):
    result, _ = judge(shapes.plate(SQUARE), shapes.nominals_text(SQUARE))
    assert (result.verdict, result.checks) == ("undecided", [])
    assert "2 ways" in result.reason
    result, _ = judge(
        shapes.plate(SQUARE),
        shapes.nominals_text(SQUARE),
        part_pose=to_pose(POSE @ rigid(turn(z=0.1), [0.005, 0, 0])),
    )
    assert result.verdict == "pass"
    np.testing.assert_allclose(result.part_pose, POSE, atol=5e-4)


@pytest.mark.parametrize(
    "points",
    [shapes.plate() * [-1, 1, 1], shapes.plate([]), shapes.plate(SQUARE)],
    ids=["mirrored", "blank", "other"],
)
def test_the_wrong_part_never_passes(judge, points):
    assert judge(points)[0].verdict == "undecided"


@pytest.mark.parametrize(("shift", "verdict"), [(0.00003, "pass"), (0.0004, "undecided")])
def test_overlapping_passes_must_agree(judge, shift, verdict):
    first, second = shapes.plate(), shapes.plate(seed=1) + np.array([shift, 0, 0])
    result, verdicts = judge(np.vstack([first, second]), passes=[len(first), len(second)])
    assert verdicts == [verdict] * 4
    assert result.holes[0].disagreement == pytest.approx(shift, abs=6e-5)


def test_the_cells_errors_are_in_every_centre_by_default(inspector):
    own, cell = (
        inspector.inspect(shapes.plate(), **given).holes[0]
        for given in ({"robot_sigma": 0, "hand_eye_sigma": 0, "timing_sigma": 0}, {})
    )
    assert np.sqrt(cell.center_sigma**2 - own.center_sigma**2) == pytest.approx(6e-5)


def test_unknown_datums_are_refused(judge):
    with pytest.raises(SettingsError, match="datums"):
        judge(shapes.plate(), datums="H0,Z")


def test_capability_indices_of_a_worked_example():
    result = capability("A", [10.002, 10.000, 10.004, 10.001, 10.003], 10.0, 0.2)
    assert (result.bias, result.repeatability, result.cg, result.cgk) == pytest.approx(
        (0.002, 0.0015811, 4.2164, 3.7947), rel=1e-4
    )
