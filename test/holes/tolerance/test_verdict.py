import numpy as np
import pytest
import shapes
from shapes import HOLES

from forge_perception.cloud.transforms import apply, rigid, to_pose, turn
from forge_perception.errors import CloudError, SettingsError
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


def test_a_good_part_passes_with_its_pose(judge):
    result, verdicts = judge(shapes.plate())
    assert (result.verdict, result.code, verdicts) == ("pass", "ok", ["pass"] * 4)
    assert result.reason == "4 pass; by best fit, with no datum"
    np.testing.assert_allclose(result.part_pose, POSE, atol=5e-4)


def test_a_hole_on_no_drawing_withholds_pass_unless_the_nominals_are_partial(judge):
    points = shapes.plate([*HOLES, (0.055, 0.04, 0.003)])
    result, verdicts = judge(points)
    assert (result.verdict, result.code, verdicts) == ("undecided", "extra_hole", ["pass"] * 4)
    result, _ = judge(points, shapes.nominals_text(partial="yes"))
    assert (result.verdict, result.reason[:15]) == ("pass", "4 pass, 1 extra")


def test_an_opening_that_the_network_is_unsure_of_withholds_pass(judge, inspector, monkeypatch):
    network = inspector.probabilities

    def unsure_of_the_smallest(regions):
        found = network(regions)
        found[np.argmin([features[0, -1] for features in regions])] *= 0.3
        return found

    monkeypatch.setattr(inspector, "probabilities", unsure_of_the_smallest)
    result, verdicts = judge(shapes.plate(), shapes.nominals_text(HOLES[:3]))
    assert (result.code, verdicts, len(result.holes)) == ("extra_hole", ["pass"] * 3, 3)


def test_a_pin_in_place_of_a_hole_is_a_missing_hole(judge):
    points = shapes.plate(HOLES[1:])
    points[np.hypot(*(points[:, :2] - HOLES[0][:2]).T) < HOLES[0][2], 2] += 0.004
    assert judge(points)[1][0] == "missing"


def test_an_uncalibrated_edge_is_allowed_half_a_pitch(judge):
    """The holes are 0.25 mm too large, and the sensor sees each edge 0.12 mm too far in."""
    points = shapes.plate([(x, y, r + 0.000125 - 0.00012) for x, y, r in HOLES])
    result, _ = judge(points, edge_sigma=0)
    assert (result.verdict, "calibrate edge" in result.reason) == ("undecided", True)
    assert result.holes[0].radius_sigma == pytest.approx(0.00025 / 12**0.5, rel=0.05)
    assert judge(points, edge_offset=0.00012)[0].verdict == "fail"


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


def test_a_symmetric_pattern_needs_a_pose_only_where_its_placements_differ(judge):
    text = shapes.nominals_text(SQUARE)
    assert judge(shapes.plate(SQUARE), text)[0].verdict == "pass"
    wide = shapes.plate([(*SQUARE[0][:2], 0.0042), *SQUARE[1:]])
    assert judge(wide, text)[0].verdict == "fail"
    loose = text.replace("8,0.2,", "8,0.6,", 1)
    result, _ = judge(wide, loose)
    assert (result.verdict, result.code, result.checks) == ("undecided", "ambiguous_place", [])
    assert "2 ways" in result.reason
    result, _ = judge(wide, loose, part_pose=to_pose(POSE @ rigid(turn(z=0.1), [0.005, 0, 0])))
    assert result.verdict == "pass"
    np.testing.assert_allclose(result.part_pose, POSE, atol=5e-4)


@pytest.mark.parametrize("floor", [None, 0.002])
@pytest.mark.parametrize(
    ("holes", "code"),
    [
        ([(0.1 - x, y, r) for x, y, r in HOLES], "mirrored"),
        ([], "wrong_part"),
        (HOLES[:1], "wrong_part"),
        (HOLES[:2], "missing"),
        ([(x, y, 0.006) for x, y in ((0.02, 0.02), (0.05, 0.06), (0.08, 0.04))], "wrong_part"),
    ],
)
def test_the_wrong_part_fails_with_its_cause(judge, holes, code, floor):
    result, _ = judge(shapes.plate(holes, floor=floor))
    assert (result.verdict, result.code) == ("fail", code)


def test_a_corner_of_a_part_is_not_a_blank(judge):
    result, _ = judge(shapes.plate(size=(0.04, 0.035)))
    assert (result.verdict, result.code) == ("undecided", "not_scanned")


@pytest.mark.parametrize("datums", ["", "H0,H1", "H2,H0"])
@pytest.mark.parametrize("shift", [0.002, 0.004, 0.009])
def test_a_hole_far_out_of_place_fails_on_position(judge, shift, datums):
    result, _ = judge(changed(shift), datums=datums)
    assert (result.verdict, result.code) == ("fail", "position")
    if "H2" not in datums:
        assert result.checks[2].position == pytest.approx(2 * shift, abs=1e-4)


def test_a_datum_hole_that_is_missing_fails_the_part(judge):
    result, verdicts = judge(shapes.plate(HOLES[1:]), datums="H0,H1")
    assert (result.verdict, verdicts[0]) == ("fail", "missing")


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("fault", ["wide", "missing", "blank"])
@pytest.mark.parametrize("partial", ["no", "yes"])
def test_a_good_copy_of_the_pattern_never_answers_for_a_bad_one(judge, count, fault, partial):
    drawn, (x, y, r) = HOLES[:count], HOLES[0]
    own = {"wide": [(x, y, r + 0.0003), *drawn[1:]], "missing": drawn[1:], "blank": []}[fault]
    points = shapes.plate([*own, *((x + 0.1, y, r) for x, y, r in drawn)], size=(0.2, 0.08))
    text = shapes.nominals_text(drawn, partial=partial)
    assert judge(points, text, part_pose=to_pose(POSE))[0].verdict == "fail"
    twin = judge(points, text, part_pose=to_pose(POSE @ rigid(translation=[0.095, 0.004, 0])))[0]
    assert twin.verdict == ("pass" if partial == "yes" or not own else "undecided")
    assert not own or judge(points, text)[0].verdict == "undecided"


def test_an_exact_pose_is_not_traded_for_the_next_holes_of_a_row(judge):
    row = [(0.02 + 0.012 * k, 0.04, 0.003) for k in range(5)]
    text = shapes.nominals_text(row[:4], partial="yes")
    result, verdicts = judge(shapes.plate(row[1:]), text, part_pose=to_pose(POSE))
    assert (result.verdict, verdicts[0]) == ("fail", "missing")


def test_a_single_hole_is_judged_without_its_position(judge):
    result, _ = judge(shapes.plate(HOLES[:1]), "x,y,diameter,tolerance\n0,0,8,0.1\n")
    assert (result.verdict, "position not judged" in result.reason) == ("pass", True)
    assert np.isnan(result.checks[0].position)


def test_a_nominal_outside_the_diameter_range_is_searched_for(judge):
    assert judge(shapes.plate(), min_diameter=0.009, max_diameter=0.016)[0].verdict == "pass"


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_scan_that_may_be_mirrored_needs_its_handedness(judge, mirror):
    points = shapes.plate() * [1, mirror, 1]
    assert judge(points, may_be_mirrored=True)[0].code == "no_handedness"
    verdicts = [
        judge(points, may_be_mirrored=True, handedness=h)[0].verdict for h in ("right", "left")
    ]
    assert verdicts == ["pass", "fail"][::mirror]


def test_the_hand_of_a_part_in_a_cameras_frame_needs_the_side(inspector, tmp_path):
    (tmp_path / "n.csv").write_text(shapes.nominals_text())
    wrong_hand = shapes.plate() + np.array([0, 0, 0.6])  # as a camera at the origin sees it
    with pytest.raises(CloudError, match="toward_sensor"):
        inspector.inspect(wrong_hand, nominals=tmp_path / "n.csv")


def test_holes_that_are_found_only_from_below_name_the_side(judge):
    with pytest.raises(CloudError, match="only from the -z side"):
        judge(shapes.plate(floor=0.003) * [1, -1, -1])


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
