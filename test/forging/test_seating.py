"""The geometry that follows the network, on scenes from formulas with their true labels."""

from pathlib import Path

import numpy as np
import pytest

from forge_perception.cloud.transforms import rigid, turn
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.preprocess.die_plane import Face
from forge_perception.forging.reference.die import Die, read_die
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.scene import judge

ABOVE = rigid(turn(x=np.pi), [0, 0, 2.0])


def key(x, y):
    """A bar with a round head."""
    bar = (abs(x) < 0.09) * 0.008 * np.sqrt(np.maximum(1 - (y / 0.014) ** 2, 0))
    return np.maximum(bar, 0.015 * np.sqrt(np.maximum(1 - ((x + 0.07) ** 2 + y**2) / 0.03**2, 0)))


def stepped_oval(x, y):
    """Its outline is the same turned round, and its floor is not."""
    return (np.hypot(x / 0.08, y / 0.03) < 1) * np.where(x > 0, 0.014, 0.006)


def bar(x, y):
    return (abs(x) < 0.07) * np.sqrt(np.maximum(0.013**2 - y**2, 0))


def scene(depth, top=None, pose=(0, 0, 0), slope=(0, 0), pitch=0.003, seed=0):
    """A die of that depth, under a workpiece of that top at x, y and yaw."""
    rng = np.random.default_rng(seed)
    x, y = np.mgrid[-0.18:0.18:pitch, -0.16:0.16:pitch].reshape(2, -1)
    x, y = np.array([x, y]) + rng.uniform(-0.3, 0.3, (2, len(x))) * pitch
    z = -depth(x, y)
    labels = np.where(z < -0.001, 2, 0)
    if top:
        own = (x - pose[0] + 1j * (y - pose[1])) * np.exp(-1j * pose[2])
        height = top(own.real, own.imag)
        lean = slope[0] * own.real + slope[1] * own.imag
        z, labels[height > 0] = np.where(height > 0, height + lean + 0.15 * np.hypot(*slope), z), 1
    return np.column_stack([x, y, z + rng.normal(0, 2e-4, len(z))]).astype("f4"), labels


def die_of(depth):
    return Die.of(*scene(depth, pitch=0.001))


def judged(die, points, labels, **limits):
    face, settings = Face(rigid(), 2e-4), SegmenterSettings(die="given" if die else "", **limits)
    return judge(points, labels, np.ones(len(labels)), face, ABOVE, die, settings)


@pytest.fixture(scope="module")
def keyed():
    return die_of(key)


@pytest.mark.parametrize("top", [key, bar])
@pytest.mark.parametrize("seed", range(8))
def test_any_pose_of_a_forging_or_a_billet_is_measured(keyed, top, seed):
    rng = np.random.default_rng(seed)
    shift, yaw, slope = rng.uniform(-0.04, 0.04, 2), rng.uniform(-3, 3), rng.uniform(-0.15, 0.15)
    (body,) = judged(keyed, *scene(key, top, (*shift, yaw), (slope, 0), seed=seed)).workpieces
    heading = np.array([np.cos(yaw), np.sin(yaw)])
    middle = shift - 0.005 * heading * (top is key)  # the key runs from -100 to 90 mm
    np.testing.assert_allclose(body.pose[:2, 3], middle, atol=0.0015)
    along = body.pose[:2, 0] @ heading / np.linalg.norm(body.pose[:2, 0])
    assert (along if top is key else abs(along)) > np.cos(np.radians(1))
    assert body.seat.tilt == pytest.approx(abs(np.arctan(slope)), abs=np.radians(0.7))


def test_a_preform_that_has_not_filled_the_head_is_seated_until_it_is_moved(keyed):
    def preform(x, y):
        return np.maximum(key(x, y) * (abs(y) < 0.022) * (x > -0.092), 0.8 * bar(x + 0.005, y))

    assert judged(keyed, *scene(key, preform)).state == "seated"
    assert judged(keyed, *scene(key, preform, (0.011, 0, 0))).state == "misplaced"


def test_a_part_whose_outline_alone_is_symmetric_is_not_seated_when_reversed():
    die = die_of(stepped_oval)
    states = [
        judged(die, *scene(stepped_oval, stepped_oval, (0, 0, yaw))).state for yaw in (0, np.pi)
    ]
    assert states == ["seated", "misplaced"]


@pytest.mark.parametrize("lobes", [ROUND, 2, 3, 5, 6])
def test_an_impressions_symmetry_despite_stray_labels_in_it(lobes):
    def flower(x, y):
        return 0.01 * (np.hypot(x, y) < 0.06 + 0.015 * np.cos(lobes * np.arctan2(y, x)))

    points, labels = scene(flower, pitch=0.001)
    strays = np.hypot(points[:, 0] - 0.02, points[:, 1]) < 0.003
    points[strays, 2], labels[strays] = 0, 0
    assert Die.of(points, labels).impressions[0].symmetry == lobes


def test_a_die_file_of_format_1_opens_whole_and_its_floor_counts_for_its_symmetry():
    die = read_die(Path(__file__).parents[1] / "stored/stepped_oval_format_1.npz")
    (oval,) = die.impressions
    np.testing.assert_allclose([*oval.box[2], oval.depth.max()], [0.1, 0.04, 0.012], rtol=0.11)
    assert (oval.symmetry, die.sight.any()) == (1, True)


@pytest.mark.parametrize("shift", [0.0, 0.012])
def test_a_billet_with_one_end_lost_in_glare_is_neither_seated_nor_misplaced(keyed, shift):
    points, labels = scene(key, bar, (shift - 0.005, 0, 0))
    kept = (points[:, 0] < 0.052) | (points[:, 0] > 0.095) | (abs(points[:, 1]) > 0.02)
    result = judged(keyed, points[kept], labels[kept])
    assert (result.state, "too little" in result.reason) == ("unknown", True)


def test_the_tips_of_tongs_taken_for_its_end_do_not_make_a_shifted_billet_seated(keyed):
    def held(x, y):
        tips = (x > 0.06) & (x < 0.092) & (abs(abs(y) - 0.01) < 0.005)
        return np.maximum(bar(x, y), 0.022 * tips)

    assert judged(keyed, *scene(key, held, (-0.016, 0, 0))).state != "seated"


def test_a_billet_that_glare_cuts_in_two_is_one_seated_workpiece(keyed):
    points, labels = scene(key, bar, (-0.005, 0, 0))
    kept = (labels != 1) | (abs(points[:, 0]) > 0.02)
    result = judged(keyed, points[kept], labels[kept])
    assert (result.state, len(result.workpieces)) == ("seated", 1)


def test_what_lies_in_the_cavity_keeps_it_from_being_empty_whatever_its_label(keyed):
    points, labels = scene(key)
    assert judged(keyed, points, labels).state == "empty"
    points[np.hypot(points[:, 0] + 0.07, points[:, 1]) < 0.015, 2] = -0.005
    assert "lies in the cavity" in judged(keyed, points, labels).reason


def test_a_billet_far_to_one_side_is_misplaced_even_with_an_end_lost_in_glare(keyed):
    points, labels = scene(key, bar, (-0.005, 0.03, 0))
    result = judged(keyed, points[points[:, 0] < 0.04], labels[points[:, 0] < 0.04])
    assert result.state == "misplaced"


@pytest.mark.parametrize("side", [0, 1.2, 3])
def test_the_wall_of_a_standing_billet_neither_tilts_nor_shifts_it(side):
    def dish(x, y):
        return 0.01 * (np.hypot(x, y) < 0.09)

    points, labels = scene(dish, lambda x, y: 0.08 * (np.hypot(x, y) < 0.04), pitch=0.005)
    angles, heights = np.mgrid[side - 1.2 : side + 1.2 : 16j, 0.005:0.075:8j].reshape(2, -1)
    wall = np.column_stack([0.04 * np.cos(angles), 0.04 * np.sin(angles), heights])
    result = judged(die_of(dish), np.vstack([points, wall]), np.append(labels, [1] * len(wall)))
    assert result.state == "seated", result.reason
    assert result.workpieces[0].seat.offset < 0.003
    assert result.workpieces[0].seat.tilt < np.radians(0.5)


def test_a_hollow_that_the_face_does_not_surround_is_no_impression():
    points, labels = scene(key, pitch=0.001)
    notch = (points[:, 0] > 0.15) & (abs(points[:, 1]) < 0.04)
    points[notch, 2], labels[notch] = -0.01, 2
    assert len(Die.of(points, labels).impressions) == 1


def with_arm(points, labels, reach, baseline, width=0.016, height=0.08):
    """A level bar over the die from x = 0.05 to `reach`, with its two shadows."""

    def behind(source_x):
        share = 1 - height / 2
        x, y = source_x + (points[:, 0] - source_x) * share, points[:, 1] * share
        return (x > 0.05) & (x < reach) & (abs(y - 0.7 * (x - 0.05)) < width)

    kept = ~behind(0) & ~behind(baseline)
    x, y = np.mgrid[0.05:reach:0.003, -width:width:0.003].reshape(2, -1)
    arm = np.column_stack([x, y + 0.7 * (x - 0.05), np.full(len(x), height)])
    return np.vstack([points[kept], arm]), np.append(labels[kept], np.zeros(len(arm), int))


@pytest.mark.parametrize("baseline", [0, 0.2, -0.38])
def test_a_tool_and_its_shadows_leave_a_die_empty_and_another_blank_does_not(keyed, baseline):
    points, labels = with_arm(*scene(key), 0.3, baseline)
    result = judged(keyed, points, labels)
    assert result.state == "empty", result.reason
    kept = bar(points[:, 0], points[:, 1] + 0.08) == 0
    assert "glare" in judged(keyed, points[kept], labels[kept]).reason


def test_a_tool_in_which_the_network_sees_some_workpiece_keeps_a_die_from_being_empty(keyed):
    points, labels = with_arm(*scene(key), 0.3, 0.2)
    labels[[-300, -500]] = 1
    assert judged(keyed, points, labels).state == "unknown"


def test_what_does_not_come_from_beyond_the_die_is_no_tool(keyed):
    assert judged(keyed, *with_arm(*scene(key), 0.15, 0.2)).state == "unknown"


@pytest.mark.parametrize("pose", [(0, 0, 0), (0, 0.1, 0), (0.17, 0.1, 0), (0, 0.16, 1.5)])
def test_a_workpiece_that_the_network_misses_does_not_pass_for_a_tool(keyed, pose):
    points, labels = scene(key, lambda x, y: (bar(x, y) > 0) * 0.03, pose)
    assert judged(keyed, points, np.where(labels == 1, 0, labels)).state == "unknown"


@pytest.mark.parametrize("eye", [None, np.array([0, 0, 2.0]), np.array([0.5, 0.6, 1.5])])
def test_glare_beside_an_impression_does_not_become_part_of_it(eye):
    points, labels = scene(key, pitch=0.001)
    kept = np.hypot(points[:, 0] - 0.04, points[:, 1] - 0.025) > 0.016
    (impression,) = Die.of(points[kept], labels[kept], eye).impressions
    assert impression.area == pytest.approx(np.sum(labels == 2) * 1e-6, rel=0.035)


def test_what_its_own_wall_hides_is_part_of_an_impression():
    points, labels = scene(lambda x, y: 0.03 * ((abs(x) < 0.06) & (abs(y) < 0.03)), pitch=0.001)
    kept = (labels != 2) | (points[:, 1] < 0.015)
    (impression,) = Die.of(points[kept], labels[kept], np.array([0, 1.0, 2.0])).impressions
    np.testing.assert_allclose(impression.box[2], [0.12, 0.06], atol=0.004)


@pytest.mark.parametrize("pitch", [0.0045, 0.006, 0.008])
def test_a_sparse_calibration_keeps_its_symmetry_and_its_sight_through_a_file(pitch, tmp_path):
    def dish(x, y):
        return 0.02 * np.sqrt(np.maximum(1 - (x * x + y * y) / 0.08**2, 0))

    for depth, symmetry in ((dish, ROUND), (key, 1)):
        Die.of(*scene(depth, pitch=pitch)).write(tmp_path / "die.npz")
        die = read_die(tmp_path / "die.npz")
        assert die.impressions[0].symmetry == symmetry
        assert die.sight[4:-4, 4:-4].mean() > 0.95


def test_a_body_where_calibration_saw_nothing_keeps_a_die_from_being_empty_whatever_its_label(
    keyed,
):
    points, labels = scene(key)
    x, y = np.mgrid[0.22:0.28:0.003, 0:0.04:0.003].reshape(2, -1)
    for body, state in (((x, y, x * 0 - 0.1), "unknown"), ((x, y * 0, y - 0.1), "empty")):
        both = np.vstack([points, np.column_stack(body)]), np.append(labels, np.zeros(len(x), int))
        assert judged(keyed, *both).state == state


def test_a_thin_forging_on_the_face_is_no_fixture(keyed):
    def thin(x, y):
        return 0.003 * (key(x, y) > 0)

    assert judged(keyed, *scene(key, thin, (0, 0.09, 0))).state == "misplaced"


def test_a_missed_workpiece_that_glare_has_thinned_does_not_pass_for_a_slender_tool(keyed):
    points, labels = scene(key)
    x, y = np.mgrid[0.1:0.28:0.003, 0.06:0.11:0.003].reshape(2, -1)
    body = np.column_stack([x, y, x * 0 + 0.05])[np.random.default_rng(0).random(len(x)) < 0.3]
    under = (points[:, 0] > 0.1) & (abs(points[:, 1] - 0.085) < 0.025)
    both = np.vstack([points[~under], body]), np.append(labels[~under], np.zeros(len(body), int))
    assert judged(keyed, *both).state == "unknown"


def test_a_missed_workpiece_held_across_a_tool_is_no_part_of_it(keyed):
    points, labels = with_arm(*scene(key), 0.4, 0.2)
    x, y = np.mgrid[0.05:0.07:0.003, -0.15:0:0.003].reshape(2, -1)
    both = np.vstack([points, np.column_stack([x, y, x * 0 + 0.07])]), np.pad(labels, (0, len(x)))
    assert judged(keyed, *both).state == "unknown"


@pytest.mark.parametrize("roll", [-15, -7, 7, 15])
def test_a_tall_narrow_forging_that_has_rolled_is_measured_as_rolled(roll):
    def tall(x, y):
        return 2.5 * key(x, y)

    points, labels = scene(tall, lambda x, y: tall(x, y) + 0.002 * (key(x, y / 1.3) > 0))
    points[labels == 1] = points[labels == 1] @ turn(x=np.radians(roll)).T + [0, 0, 0.01]
    (body,) = judged(die_of(tall), points, labels).workpieces
    assert np.degrees(body.seat.tilt) == pytest.approx(abs(roll), rel=0.1)
    assert body.seat.offset < 0.003


def test_without_calibration_only_a_billet_can_be_seated_as_anything_else_may_be_reversed():
    def trough(x, y):
        return 0.01 * ((abs(x + 0.005) < 0.12) & (abs(y) < 0.05))

    states = [judged(None, *scene(trough, top)).state for top in (bar, key)]
    assert states == ["seated", "unknown"]


def flashed(x, y):
    return key(x, y) + 0.003 * ((abs(x + 0.005) < 0.11) & (abs(y) < 0.04))


def dish(x, y):
    return 0.015 * (np.hypot(x, y) < 0.08)


def slug(radius, height):
    return lambda x, y: height * (np.hypot(x, y) < radius)


@pytest.mark.parametrize("lift", [0.025, 0.12])
@pytest.mark.parametrize("top", [flashed, key, bar])
def test_a_workpiece_above_its_seat_is_not_seated(keyed, top, lift):
    points, labels = scene(key, top, (-0.005 * (top is bar), 0, 0))
    points[labels == 1, 2] += 0.013 * (top is bar)  # which then rests on the face
    assert judged(keyed, points, labels).state == "seated"
    points[labels == 1, 2] += lift
    result = judged(keyed, points, labels)
    assert result.state != "seated"
    assert "mm above its seat" in result.reason or "seat_lift" in result.reason
    if top is bar:
        assert result.workpieces[0].seat.height.shown == pytest.approx(lift, abs=0.003)


def test_a_billet_on_a_seated_forging_is_not_seated(keyed):
    def both(x, y):
        return np.maximum(flashed(x, y), (bar(x, y) > 0) * (0.031 + bar(x, y)))

    assert judged(keyed, *scene(key, both)).state != "seated"


def test_a_part_that_is_mostly_in_the_upper_die_is_seated_once_seat_lift_allows_it():
    die, tall = die_of(dish), scene(dish, slug(0.08, 0.07))
    result = judged(die, *tall)
    assert (result.state, "seat_lift" in result.reason) == ("unknown", True)
    assert judged(die, *tall, seat_lift=0.05).state == "seated"


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_billet_is_seated_only_the_right_way_up_and_large_enough(calibrated):
    def toppled(x, y):
        return (abs(x) < 0.06) * (abs(y) < 0.035) * (0.02 + np.sqrt(abs(0.035**2 - y**2)))

    def trough(x, y):
        return 0.015 * ((abs(x) < 0.1) & (abs(y) < 0.04))

    def result(depth, top):
        return judged(die_of(depth) if calibrated else None, *scene(depth, top))

    assert result(dish, slug(0.035, 0.125)).state == "seated"
    assert "on its side" in result(dish, toppled).reason
    assert "too small" in result(dish, slug(0.02, 0.01)).reason
    assert "on its end" in result(trough, slug(0.03, 0.1)).reason
