import numpy as np
import pytest
import trimesh
from presses import CAMERA, at, billet, block, forging, frame, moved, pose, slug, taught_die

from forge_perception import Segmenter, calibrate_die
from forge_perception.errors import CloudError, FrameError, SettingsError

PART = at("left", forging())


@pytest.fixture(scope="module")
def empty():
    return calibrate_die([frame(seed=50)])


def in_press(die):
    """The work frame's pose in the press's."""
    return CAMERA @ np.linalg.inv(die.sensor_pose)


@pytest.mark.parametrize("holder", [-0.045, -0.012, 0.0, 0.018])
def test_the_work_frame_lies_on_the_face_whatever_the_holder_and_repeats(holder):
    def teach(seed, flash, **more):
        die = calibrate_die([frame(holder=holder, seed=seed, **more)])
        return die.teach(
            "a", [frame(at("left", forging(flash)), holder=holder, seed=seed + 1, **more)]
        )

    first, second = teach(0, 0.006), teach(2, 0.016, columns=240)
    np.testing.assert_allclose(in_press(first)[2], [0, 0, 1, 0], atol=5e-4)
    np.testing.assert_allclose(in_press(first)[:3, 3], in_press(second)[:3, 3], atol=1e-3)
    np.testing.assert_allclose(in_press(first)[:3, :3], in_press(second)[:3, :3], atol=0.005)
    (impression,) = first.top_view.impressions
    np.testing.assert_allclose(
        [*impression.box[2], impression.deepest], [0.135, 0.056, 0.018], atol=0.005
    )


def test_a_flat_station_in_a_raised_holder_says_where_the_face_is():
    die = calibrate_die([frame(holder=0.018)]).teach(
        "a", [frame(at("right", slug()), holder=0.018)]
    )
    np.testing.assert_allclose(in_press(die)[:3, 3], [0.09, 0, 0], atol=0.002)
    assert in_press(die)[2, 3] == pytest.approx(0, abs=5e-4)


def test_symmetries_and_flash_are_learnt():
    stages = [stage for station in taught_die().stations for stage in station.stages]
    assert [(each.name, each.symmetry, len(each.flash) > 0) for each in stages] == [
        ("part", 1, True),
        ("slug", 0, False),
        ("billet", 2, False),
    ]
    np.testing.assert_allclose(stages[2].extent[:2], [0.1, 0.032], atol=0.005)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ([], "nothing that the empty die lacks"),
        ([at("left", forging(), x=0.012, z=0.005)], "out of the others' seat"),
        ([at("left", forging(), yaw=180, z=0.018)], "unlike the other frames"),
        ([at("left", forging(scale=1.12))], "unlike the other frames"),
        ([PART, at("left", block(0.02, 0.02, 0.02), y=0.04, z=0.018)], "that the others lack"),
        ([PART, at("right", slug())], "must hold one part"),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_a_teaching_frame_that_disagrees_is_named(empty, wrong, cause, place):
    frames = [frame(PART, seed=seed) for seed in (1, 2)]
    frames.insert(place, frame(*wrong))
    with pytest.raises(FrameError, match=f"frame {place + 1} .*{cause}") as caught:
        empty.teach("a", frames)
    assert list(caught.value.problems) == [place]


@pytest.mark.parametrize("wrong", [frame(PART), frame(drift=pose(z=0.02))])
def test_an_empty_frame_that_disagrees_is_named_and_the_ram_may_move(wrong):
    with pytest.raises(FrameError) as caught:
        calibrate_die([wrong, frame(ram=0.2, seed=1), frame(ram=0.4, seed=2)])
    assert list(caught.value.problems) == [0]


def test_a_die_that_was_calibrated_with_a_workpiece_in_it_is_never_empty():
    thing = at("left", slug(0.05, 0.012), y=0.04, z=-0.018)
    die = calibrate_die([frame(thing)])
    assert Segmenter(die=die).segment(frame(thing, seed=1)).state == "unknown"
    with pytest.raises(FrameError, match="nothing that the empty die lacks"):
        die.teach("a", [frame(thing, seed=1)])


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "1 to 50 frames"),
        ([frame() * 1000], "probably mm"),
        ([moved(CAMERA, frame())], "not in a camera's frame"),
        ([frame()[:100]], "only"),
        ([frame(), np.zeros((5, 2))], "frame 2"),
    ],
)
def test_frames_that_cannot_be_used_are_refused_with_the_cause(frames, cause):
    with pytest.raises(CloudError, match=cause):
        calibrate_die(frames)


@pytest.mark.parametrize("name", ["", "a/b", "../a", "a b", "x" * 41, 3])
def test_a_name_that_could_not_be_a_file_or_a_frame_is_refused(empty, name):
    with pytest.raises(SettingsError, match="a name has"):
        empty.teach(name, [frame(PART)])


def test_what_glare_hid_at_calibration_is_taken_from_the_teaching_frames():
    points = frame()
    points[np.hypot(*(moved(CAMERA, points)[:, :2] - [0.05, -0.06]).T) < 0.03] = np.nan
    before = calibrate_die([points])
    after = before.teach("a", [frame(PART, seed=1)])
    assert after.empty.fill[1].sum() > before.empty.fill[1].sum() + 400


@pytest.mark.parametrize("grasp", [np.zeros(7), np.diag([1, 1, -1, 1]), np.eye(4) * 1000])
def test_a_grasp_that_is_no_pose_is_refused(empty, grasp):
    with pytest.raises(SettingsError, match="grasp must be"):
        empty.teach("a", [frame(PART)], grasp=grasp)


def test_a_taught_grasp_frame_moves_with_the_part(empty):
    grasp = np.linalg.inv(CAMERA) @ pose(-0.09, 0.04, 0.02, roll=180)
    segmenter = Segmenter(die=empty.teach("a", [frame(PART)], grasp=grasp))
    given = (
        segmenter.segment(frame(at("left", forging(), z=0.02, yaw=90), seed=1)).stations["a"].pose
    )
    np.testing.assert_allclose(CAMERA @ given, pose(-0.13, 0, 0.04, roll=180, yaw=90), atol=0.006)
    np.testing.assert_allclose((CAMERA @ given)[:3, 3], [-0.13, 0, 0.04], atol=5e-4)


BOXES = [((0.09, 0.03, 0.02), (0, 0, 0)), ((0.03, 0.06, 0.04), (0.03, 0.015, 0))]


def bracket(x, y, z):
    return np.any([block(*size)(x - a, y - b, z) for size, (a, b, _) in BOXES], 0)


def test_a_mesh_gives_poses_in_its_own_frame_and_the_sides_that_were_never_seen(empty, tmp_path):
    cad = pose(0.2, -0.1, 0.05, roll=90)  # the bracket's frame in the mesh's
    boxes = [trimesh.creation.box(size, cad @ pose(a, b, size[2] / 2)) for size, (a, b, _) in BOXES]
    trimesh.util.concatenate(boxes).apply_scale(1000).export(tmp_path / "part.stl")
    die = empty.teach("a", [frame(at("right", bracket))], mesh=tmp_path / "part.stl")
    segmenter = Segmenter(die=die)
    for state, displacement in ("seated", {}), ("misplaced", {"roll": 180, "z": 0.04, "yaw": 30}):
        thing = at("right", bracket, **displacement)
        station = segmenter.segment(frame(thing, seed=1)).stations["a"]
        assert station.state == state
        np.testing.assert_allclose(
            (CAMERA @ station.pose @ cad)[:3, 3], thing[1][:3, 3], atol=0.001
        )
        np.testing.assert_allclose(CAMERA @ station.pose @ cad, thing[1], atol=0.02)
    with pytest.raises(CloudError, match="is it this part"):
        empty.teach("a", [frame(at("right", billet()))], mesh=tmp_path / "part.stl")
