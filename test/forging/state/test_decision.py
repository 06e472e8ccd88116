from dataclasses import replace

import numpy as np
import pytest
from presses import (
    BOLSTER,
    CAMERA,
    at,
    billet,
    block,
    forging,
    frame,
    motion_error,
    moved,
    pose,
    slug,
    tongs,
    true_motion,
)

from forge_perception import Segmenter, calibrate_die
from forge_perception.forging.result import Reason

PART = at("left", forging())
DRIFT = pose(0.0006, -0.0008, 0.0005, yaw=0.05)


def states(result):
    return [str(each.state) for each in result.stations.values()]


@pytest.mark.parametrize("left", [[], [PART]])
@pytest.mark.parametrize("right", [None, "slug", "billet"])
def test_every_occupancy_station_by_station_despite_drift_and_the_ram(taught, left, right):
    things = left + ([at("right", {"slug": slug, "billet": billet}[right]())] if right else [])
    result = taught.segment(frame(*things, drift=DRIFT, ram=0.21))
    assert states(result) == ["seated" if each else "empty" for each in (left, right)]
    assert (result.state, result.clear) == ("seated" if things else "empty", True), result.reason
    assert (result.stations["right"].stage, len(result.workpieces)) == (right, len(things))


@pytest.mark.parametrize(
    ("displacement", "state"),
    [
        ({}, "seated"),
        ({"x": 0.002, "y": -0.002, "z": 0.002, "yaw": 1.5}, "seated"),
        ({"x": 0.009, "z": 0.004}, "misplaced"),
        ({"y": -0.009}, "misplaced"),
        ({"z": 0.012}, "misplaced"),
        ({"yaw": 4.5}, "misplaced"),
        ({"roll": 4.5, "z": 0.005}, "misplaced"),
        ({"yaw": 180, "z": 0.018}, "misplaced"),
        ({"x": 0.03, "y": 0.02, "z": 0.02, "yaw": 70, "pitch": 8}, "misplaced"),
    ],
)
def test_the_motion_includes_the_drift_and_the_seat_does_not(taught, displacement, state):
    result = taught.segment(frame(at("left", forging(), **displacement), drift=DRIFT))
    station = result.stations["left"]
    assert (result.state, station.state, result.clear) == (state, state, True), result.reason
    true = true_motion("left", DRIFT, **displacement)
    np.testing.assert_array_less(motion_error(station.motion, true, "left"), [0.3, 0.3])
    assert station.workpiece.seat.lift == pytest.approx(displacement.get("z", 0), abs=1e-3)
    seated = taught.segment(frame(PART)).stations["left"]
    np.testing.assert_allclose(
        station.pose, station.motion @ np.linalg.inv(seated.motion) @ seated.pose, atol=1e-9
    )
    np.testing.assert_allclose(result.workpieces[0].pose, result.sensor_pose @ station.pose)


@pytest.mark.parametrize(
    "things",
    [
        [at("left", forging(flash=0.004))],
        [at("left", forging(flash=0.022))],
        [at("right", billet(0.103))],
        [at("right", slug(0.058), yaw=40)],
        [PART, (block(0.02, 0.015, 0.002), pose(0, 0.05)), (block(0.01, 0.02, 0.002), pose())],
    ],
)
def test_flash_billet_length_and_scale_vary_freely(taught, things):
    result = taught.segment(frame(*things))
    assert result.state == "seated", result.reason


CUBE = block(0.02, 0.02, 0.02)
BAD = {
    "doubled": [PART, at("left", forging(), z=0.036)],
    "upside down": [at("left", forging(), pitch=180, z=0.02)],
    "larger": [at("left", forging(scale=1.1))],
    "smaller": [at("left", forging(scale=0.9))],
    "broken": [at("left", forging(keep=0.045))],
    "short billet": [at("right", billet(0.09))],
    "long billet": [at("right", billet(0.11))],
    "long slug": [at("right", slug(0.066))],
    "short slug": [at("right", slug(0.054))],
    "offcut": [at("right", billet(0.025))],
    "the other station's part": [at("right", forging(), z=0.018)],
    "cube on the part": [PART, at("left", CUBE, y=0.04, z=0.018)],
    "cube on its flash": [PART, at("left", CUBE, x=0.026, z=0.003)],
    "cube in the impression": [at("left", CUBE, y=0.04, z=-0.018)],
}


@pytest.mark.parametrize("name", BAD)
def test_no_bad_station_is_seated_or_empty(taught, name):
    result = taught.segment(frame(*BAD[name]))
    station = result.stations["left" if BAD[name][0][1][0, 3] < 0 else "right"]
    assert {str(result.state), str(station.state)} <= {"misplaced", "unknown"}, result.reason


@pytest.mark.parametrize("label", [0, 1, 2])
@pytest.mark.parametrize(
    "thing", [(CUBE, pose(0, -0.08)), (billet(), pose(0.05, -0.19, BOLSTER, yaw=90))]
)
def test_no_label_makes_a_body_disappear(taught, monkeypatch, thing, label):
    monkeypatch.setattr(taught, "labels_of", lambda cloud, *_: np.full(len(cloud), label, "u1"))
    for things in ([thing], [thing, PART, at("right", slug())]):
        result = taught.segment(frame(*things))
        assert result.state in ("misplaced", "unknown")


def test_a_body_that_registers_is_a_workpiece_whatever_its_label(taught, monkeypatch):
    monkeypatch.setattr(taught, "labels_of", lambda cloud, *_: np.zeros(len(cloud), "u1"))
    result = taught.segment(frame((forging(), pose(-0.05, -0.19, BOLSTER + 0.018, yaw=95))))
    assert (states(result), result.stations["left"].stage) == (["misplaced", "empty"], "part")


@pytest.mark.parametrize("thing", [PART, at("right", slug()), (billet(), pose(0, 0.03))])
def test_a_workpiece_that_glare_has_erased_is_not_empty(taught, thing):
    result = taught.segment(frame(thing, erase=[0]))
    assert (result.state, result.code in (Reason.HIDDEN, Reason.BLANK_PATCH)) == ("unknown", True)


@pytest.mark.parametrize(("things", "own"), [([], "empty"), ([at("right", billet())], "seated")])
def test_tongs_withhold_the_answer_but_not_the_stations_own(taught, things, own):
    result = taught.segment(frame(*things, tongs("right", 0.04)))
    assert (result.state, result.code, result.clear) == ("unknown", Reason.TOOL, False)
    assert (states(result), result.workpieces) == (["empty", own], [])


def test_a_thin_part_on_another_is_not_seated_though_within_seat_lift():
    plate = block(0.05, 0.08, 0.007)
    segmenter = Segmenter(die=calibrate_die([frame()]).teach("a", [frame(at("right", plate))]))
    assert segmenter.segment(frame(at("right", plate, z=0.002), seed=1)).state == "seated"
    result = segmenter.segment(frame(at("right", plate), at("right", plate, z=0.007)))
    assert (result.state, "on another" in result.reason) == ("unknown", True)


@pytest.mark.parametrize("high", ["calibration", "teaching"])
def test_what_the_ram_hid_in_most_taught_frames_is_watched_if_one_showed_it(high):
    rams = {"calibration": (0.3, 0.18), "teaching": (0.18, 0.3)}[high]
    die = calibrate_die([frame(ram=ram, seed=k) for k, ram in enumerate((0.18, 0.18, rams[0]))])
    segmenter = Segmenter(
        die=die.teach("a", [frame(at("right", block(0.05, 0.04, 0.02), y=-0.05), ram=rams[1])])
    )
    assert [segmenter.segment(frame(ram=ram, seed=5)).state for ram in (0.17, 0.3)] == ["empty"] * 2
    assert segmenter.segment(frame((CUBE, pose(0, 0.09)), ram=0.3)).state != "empty"


@pytest.mark.parametrize("length", [0.054, 0.066])
def test_a_small_bar_a_tenth_off_its_length_is_not_seated_though_one_end_fits(length):
    die = calibrate_die([frame()]).teach("a", [frame(at("right", billet(0.06, 0.006), yaw=90))])
    bar = at("right", billet(length, 0.006), x=0.003, yaw=90)
    assert Segmenter(die=die).segment(frame(bar, seed=1)).state != "seated"


def test_a_seat_is_empty_though_the_part_behind_it_fills_its_rays():
    front, back = (
        at("right", slug(0.07, 0.015), y=-0.04),
        at("right", block(0.08, 0.07, 0.015), y=0.03),
    )
    die = calibrate_die([frame()]).teach("front", [frame(front)]).teach("back", [frame(back)])
    assert states(Segmenter(die=die).segment(frame(back, seed=1))) == ["empty", "seated"]


def test_a_cropped_cloud_is_watched_above_its_own_points_too():
    def cropped(*things, seed=0):
        points = frame(*things, ram=1.0, seed=seed)
        return points[(abs(moved(CAMERA, points)[:, :2]) < [0.16, 0.1]).all(1)]

    segmenter = Segmenter(die=calibrate_die([cropped()]).teach("a", [cropped(PART)]))
    assert segmenter.segment(cropped(seed=1)).state == "empty"
    assert segmenter.segment(cropped((CUBE, pose(0.05, 0.08, 0.06)))).state != "empty"


def test_a_gripper_under_the_upper_dies_edge_is_not_the_upper_die(taught):
    result = taught.segment(frame((block(0.08, 0.08, 0.05), pose(0, -0.11, 0.1))))
    assert (result.state, result.clear) == ("unknown", False)


@pytest.mark.parametrize(
    "how",
    [{"shift": 0.008}, {"drift": pose(z=0.008)}, {"drift": pose(y=0.03)}, {"drift": pose(yaw=5)}],
)
def test_a_moved_die_or_camera_is_unknown_and_still_labelled(taught, how):
    result = taught.segment(frame(**how))
    assert (result.code, "calibrate die" in result.reason) == (Reason.DIE_MOVED, True)
    assert (states(result), 0 in result.labels) == (["unknown"] * 2, True)


@pytest.mark.parametrize(("columns", "count"), [(116, None), (280, 10_000), (600, None)])
def test_frames_need_not_be_organized_nor_of_the_taught_resolution(taught, columns, count):
    shifted = at("left", forging(), x=0.01, z=0.005)
    for things, state in ([], "empty"), ([PART], "seated"), ([shifted], "misplaced"):
        points = np.random.default_rng(0).permutation(frame(*things, columns=columns))[:count]
        result = taught.segment(points[np.isfinite(points[:, 0])])
        assert result.state == state, result.reason


def test_a_frame_that_is_too_sparse_for_the_smallest_object_is_unknown(taught):
    assert taught.segment(frame(columns=28)).code == Reason.BAD_FRAME


def test_limits_are_settings_and_a_station_may_have_its_own(taught):
    die = taught.die.teach("right", [frame(at("right", slug()))], "slug", seat_offset=0.02)
    points = frame(at("left", forging(), y=0.01), at("right", slug(), x=0.01))
    assert states(taught.segment(points)) == ["misplaced", "misplaced"]
    segmenter = Segmenter(die=die)
    assert states(result := segmenter.segment(points)) == ["misplaced", "seated"]
    assert [each.limits["seat_offset"] for each in result.stations.values()] == [0.006, 0.02]
    segmenter.settings = replace(segmenter.settings, seat_offset=0.015)
    assert segmenter.segment(points).state == "seated"


def test_the_workspace_leaves_out_what_moves_beside_the_die(taught):
    points = frame((CUBE, pose(0.1, -0.2, BOLSTER)))
    assert taught.segment(points).state != "empty"
    corners = moved(taught.die.sensor_pose @ np.linalg.inv(CAMERA), np.diag([0.2, 0.15, 0.3]))
    half = abs(corners - moved(taught.die.sensor_pose @ np.linalg.inv(CAMERA), np.zeros(3))).max(0)
    narrow = Segmenter(die=taught.die, workspace=[*-half, *half])
    assert narrow.segment(points).state == "empty"


def test_a_pose_for_one_call_moves_the_workpieces_and_not_the_answer(taught):
    result = taught.segment(frame(PART), CAMERA)
    assert result.state == "seated"
    np.testing.assert_allclose(result.workpieces[0].pose[:2, 3], [-0.09, 0], atol=0.012)
    np.testing.assert_allclose(result.cavities[0].pose[:2, 3], [-0.09, 0], atol=0.004)


def test_without_a_station_a_die_is_empty_or_asks_to_be_taught():
    segmenter = Segmenter(die=calibrate_die([frame(seed=1)]))
    assert segmenter.segment(frame()).state == "empty"
    assert segmenter.segment(frame(PART, erase=[0])).state == "unknown"
    result = segmenter.segment(frame(PART))
    assert (result.state, "forge-perception teach" in result.reason) == ("unknown", True)


def test_any_heap_of_blocks_gets_a_state_and_no_exception(taught):
    rng = np.random.default_rng(0)
    for _ in range(12):
        things = [
            (
                block(*rng.uniform(0.02, 0.07, 3)),
                pose(*rng.normal(0, 0.06, 2), 0.01, *rng.normal(0, 20, 3)),
            )
            for _ in range(rng.integers(1, 5))
        ]
        result = taught.segment(frame(*things, columns=rng.integers(60, 200)))
        assert result.state in ("misplaced", "unknown")


@pytest.mark.parametrize(
    ("die", "bad", "figure", "value"),
    [
        ("ring", "raised", "lift", 0.03),
        ("gear", "doubled", None, 0),
        ("locked", "shifted", None, 0),
    ],
)
def test_presses_of_another_simulator(reference, die, bad, figure, value):
    empty, seated, wrong = (
        np.load(reference / f"cases/press/{die}_{name}.npz") for name in ("empty", "seated", bad)
    )
    taught = calibrate_die([empty["points"]]).teach("only", [seated["points"]])
    segmenter = Segmenter(die=taught)
    results = [segmenter.segment(each["points"]) for each in (empty, seated, wrong)]
    assert [each.state for each in results] == ["empty", "seated", "misplaced"]
    if figure:
        assert getattr(results[2].workpieces[0].seat, figure) == pytest.approx(value, abs=5e-4)
    if die == "gear":
        np.testing.assert_allclose(results[0].cavities[0].extent[:2], 0.163, atol=0.004)


def test_two_thin_parts_are_not_one_where_they_overhang_the_die():
    def plates(height, seed=0):
        return frame(at("right", block(0.05, 0.07, height), y=0.085), seed=seed)

    segmenter = Segmenter(die=calibrate_die([frame(seed=1)]).teach("trim", [plates(0.006, 2)]))
    assert segmenter.segment(plates(0.006)).state == "seated"
    assert segmenter.segment(plates(0.012)).state in ("misplaced", "unknown")


def test_a_tenth_of_a_small_slug_counts_though_scale_may_be_as_high():
    def slugs(height, seed=0):
        return frame(at("right", slug(height, 0.015)), seed=seed)

    segmenter = Segmenter(die=calibrate_die([frame(seed=1)]).teach("upset", [slugs(0.025, 2)]))
    assert segmenter.segment(slugs(0.0245)).state == "seated"
    for height in (0.0225, 0.0275):
        assert segmenter.segment(slugs(height)).state in ("misplaced", "unknown")


def test_an_empty_seat_shows_the_place_of_each_of_its_stages():
    small = at("right", block(0.02, 0.03, 0.02))
    die = calibrate_die([frame(seed=1)])
    die = die.teach("right", [frame(at("right", block(0.09, 0.12, 0.01)), seed=2)], stage="large")
    segmenter = Segmenter(die=die.teach("right", [frame(small, seed=3)], stage="small"))
    assert segmenter.segment(frame()).stations["right"].state == "empty"
    glare = block(0.06, 0.08, 0.002), pose(-0.09, 0)  # a larger blank, elsewhere
    assert segmenter.segment(frame(small, glare, erase=(0, 1))).stations["right"].state == "unknown"


@pytest.mark.parametrize("height", [0.005, 0.007])
def test_a_billet_on_a_thin_part_is_not_seated(taught, height):
    raised, under = at("right", billet(), z=height), at("right", block(0.05, 0.09, height))
    assert taught.segment(frame(raised)).state == "seated"
    assert taught.segment(frame(raised, under)).state in ("misplaced", "unknown")


def test_what_lies_under_a_raised_forging_is_not_its_flash(taught):
    raised = at("left", forging(), z=0.006)
    strip = at("left", block(0.11, 0.03, 0.005), y=-0.01)
    assert taught.segment(frame(raised)).state == "seated"
    assert taught.segment(frame(raised, strip)).state in ("misplaced", "unknown")


def test_a_short_slug_is_refused_anywhere_within_its_stations_own_limit(taught):
    die = taught.die.teach("right", [frame(at("right", slug()))], "slug", seat_offset=0.02)
    segmenter = Segmenter(die=die)
    assert segmenter.segment(frame(at("right", slug(), x=0.012))).state == "seated"
    short = segmenter.segment(frame(at("right", slug(0.054), x=0.012)))
    assert short.state in ("misplaced", "unknown")
