import numpy as np
import pytest
from recordings import nanoseconds, transform
from scipy.spatial.transform import Rotation, Slerp

from forge_perception.cloud.frames import STATIC, RecordedFrames
from forge_perception.cloud.timeline import SECOND, PoseTimeline
from forge_perception.cloud.transforms import align, apply, axes_about, rigid, turn
from forge_perception.errors import PoseError


@pytest.mark.parametrize("seed", range(10))
def test_interpolation_is_scipys_whatever_the_order_of_arrival(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(8) * 1000
    places, rotations = rng.normal(size=(8, 3)), Rotation.from_quat(rng.normal(size=(8, 4)))
    timeline, epoch = PoseTimeline(), 1_800_000_000 * SECOND
    for k in rng.permutation(8):
        timeline.add(epoch + int(times[k]), [*places[k], *rotations[int(k)].as_quat()])
    asked = np.append(rng.integers(0, 7000, 20), [0, 7000])
    poses, known = timeline.at(epoch + asked, 1000)
    assert known.all()
    np.testing.assert_allclose(poses[:, 0], np.interp(asked, times, places[:, 0]))
    assert (
        Slerp(times, rotations)(asked).inv() * Rotation.from_quat(poses[:, 3:])
    ).magnitude().max() < 1e-7


def test_a_turn_is_scipys_rotation_vector():
    for vector in [np.zeros(3), *np.random.default_rng(0).normal(size=(20, 3)) * 2]:
        np.testing.assert_allclose(
            turn(*vector), Rotation.from_rotvec(vector).as_matrix(), atol=1e-14
        )


def test_no_pose_is_invented_beyond_the_ends_in_a_gap_or_across_a_clock_jump():
    timeline = PoseTimeline()
    for stamp in (10, 20, 100):
        timeline.add(5 * SECOND + stamp, [0, 0, 0, 0, 0, 0, 1])
    asked = 5 * SECOND + np.array([9, 15, 50, 100, 101])
    assert timeline.at(asked, 30)[1].tolist() == [False, True, False, True, False]
    timeline.add(SECOND, [0, 0, 0, 0, 0, 0, 1])
    assert not timeline.at(asked, 10 * SECOND)[1].any()


def test_a_bags_transforms_chain_through_a_common_ancestor():
    frames, base, mount = RecordedFrames(), rigid(turn(z=np.pi)), rigid(turn(x=0.3), [0, 0.1, 0])
    frames.add(transform(base, 0, "link", "base").transforms, True)
    frames.add(transform(mount, 0, "tool", "sensor").transforms, True)
    for time in (0, 1):
        frames.add(
            transform(rigid(translation=[time, 0, 0]), time, "link", "tool").transforms, False
        )
    expected = np.linalg.inv(base) @ rigid(translation=[0.25, 0, 0]) @ mount
    np.testing.assert_allclose(
        frames.pose("base", "sensor", nanoseconds(0.25)), expected, atol=1e-12
    )
    assert frames.lookup("base", "sensor", None)[0] == nanoseconds(1)
    assert frames.lookup("tool", "sensor", None)[0] == STATIC
    for target, time in (("base", 1.1), ("moon", 0.5)):
        with pytest.raises(PoseError):
            frames.pose(target, "sensor", nanoseconds(time))


@pytest.mark.parametrize("seed", range(10))
def test_alignment_recovers_a_motion_of_flat_points_without_mirroring(seed):
    rng = np.random.default_rng(seed)
    motion = rigid(axes_about(rng.normal(size=3)) @ turn(z=seed), rng.normal(size=3))
    points = rng.normal(size=(5, 3)) * [1, 1, 0]
    np.testing.assert_allclose(align(points, apply(motion, points)), motion, atol=1e-9)
