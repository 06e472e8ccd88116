import numpy as np
import pytest
import recordings
import shapes
import trimesh
from scipy.spatial.transform import Rotation

from forge_perception.cloud.transforms import from_pose, rigid, to_pose, turn
from forge_perception.params.file import write_params
from forge_perception.params.values import read_params
from forge_perception.sim.cell import HAND_EYE
from forge_perception.sim.meshes import Mesh

PLACE = np.array([0.5, 0.1, 0.05])
RING = trimesh.creation.annulus(0.015, 0.028, 0.002, sections=256)
GAUGE = Mesh(RING.vertices + PLACE, RING.faces)


def calibrate(cli, tmp_path, what, timed, hand_eye):
    bag = recordings.write_bag(tmp_path / "bag", timed)
    write_params(
        tmp_path / "in.yaml",
        {
            "hole_inspector": {
                "unit": "mm",
                "pose_source": "topic",
                "hand_eye": to_pose(hand_eye).tolist(),
            }
        },
    )
    code, out, err = cli(
        "calibrate", what, bag, "--params", tmp_path / "in.yaml", "--out", tmp_path / "out.yaml"
    )
    print(out)
    return read_params(tmp_path / "out.yaml", "hole_inspector") if code == 0 else err


def test_the_edge_offset_of_a_sensor_that_sees_holes_too_small(cli, inspector, tmp_path):
    for seed in range(3):
        np.save(
            tmp_path / f"{seed}.npy",
            shapes.plate([(x, y, r - 7e-5) for x, y, r in shapes.HOLES], seed=seed),
        )
    assert (
        cli("calibrate", "edge", tmp_path, "--diameter", 0.022, "--out", tmp_path / "edge.yaml")[0]
        == 0
    )
    found = read_params(tmp_path / "edge.yaml", "hole_inspector")
    assert (found["edge_offset"], found["edge_sigma"] > 0) == (pytest.approx(7e-5, abs=1e-5), True)
    assert shapes.errors(inspector.inspect(np.load(tmp_path / "0.npy"), **found).holes)[1] < 0.02


@pytest.mark.parametrize("late", [0.0123, -0.03])
def test_the_time_offset_from_a_forward_and_a_backward_pass(cli, tmp_path, late):
    motion = recordings.sweeps(GAUGE, [rigid(translation=PLACE)] * 2)
    found = calibrate(
        cli, tmp_path, "time-offset", recordings.events(motion, stamp_error=late), HAND_EYE
    )
    print(f"error {(found['time_offset'] + late) * 1e3:.3f} ms")
    assert (found["time_offset"], found["unit"]) == (pytest.approx(-late, abs=5e-4), "mm")


def orientations(tilt):
    rng = np.random.default_rng(0)
    poses = []
    for k in range(10):
        rotation = turn(z=1.9 * k) @ turn(*tilt * np.array([np.cos(2.4 * k), np.sin(2.4 * k)]))
        poses.append(
            rigid(
                rotation, PLACE - rotation @ [rng.uniform(-0.13, 0.13), 0, rng.uniform(-0.1, 0.1)]
            )
        )
    return poses


def test_the_hand_eye_pose_from_a_guess_that_is_millimetres_off(cli, tmp_path):
    guess = HAND_EYE @ rigid(turn(0.008, -0.01, 0.007), [0.003, -0.002, 0.004])
    found = calibrate(
        cli,
        tmp_path,
        "hand-eye",
        recordings.events(recordings.sweeps(GAUGE, orientations(0.4))),
        guess,
    )
    error = np.linalg.inv(HAND_EYE) @ from_pose(found["hand_eye"])
    shift, angle = (
        np.linalg.norm(error[:3, 3]) * 1e3,
        np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()),
    )
    print(f"error {shift:.4f} mm, {angle:.4f} degrees")
    assert (shift < 0.1, angle < 0.05) == (True, True)


def test_orientations_that_do_not_fix_the_hand_eye_are_refused(cli, tmp_path):
    timed = recordings.events(recordings.sweeps(GAUGE, orientations(0.0)[:6]))
    assert "too alike" in calibrate(cli, tmp_path, "hand-eye", timed, HAND_EYE)
    assert not (tmp_path / "out.yaml").exists()
