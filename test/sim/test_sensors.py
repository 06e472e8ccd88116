import numpy as np
import pytest
import trimesh

from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.sim.forge import CONDITIONS, random_station
from forge_perception.sim.gocator import Gocator
from forge_perception.sim.mech_eye import MechEye
from forge_perception.sim.meshes import Mesh, box, join, z_buffer
from forge_perception.sim.parts import FAMILIES, part_from_mesh
from forge_perception.sim.workpieces import place_workpiece

STEP = join([box(0, 0, 0.3, 0.3, -0.01, 0), box(0, 0, 0.1, 0.1, 0, 0.05)])


def test_the_camera_sees_a_ball_where_it_is():
    ball = trimesh.creation.icosphere(5, 0.1)
    camera = MechEye(
        rigid(turn(x=np.pi + 0.2), [0, -0.3, 1.5]), 1.5, 0.4, 20_000, noise=0, flying=0, baseline=0
    )
    cloud = camera.capture(np.random.default_rng(0), Mesh(ball.vertices, ball.faces))[0].reshape(
        -1, 3
    )
    points = apply(camera.pose, cloud[np.isfinite(cloud[:, 2])])
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 0.1, atol=5e-5)
    assert (points @ camera.pose[:3, 3] > 0).all()
    assert len(points) == pytest.approx(np.pi * (0.1 / 1.53 * 1.5 / 0.4 * 163) ** 2, rel=0.02)


def test_a_step_casts_the_lasers_shadow_on_one_side():
    points = (
        Gocator(0.0005, 0.0005, 0, shadows=True)
        .sweep(np.random.default_rng(0), STEP, rigid())
        .points()
    )
    y = np.sort(points[(abs(points[..., 0]) < 0.002), 1])
    gaps = np.sort(np.diff(y))
    assert gaps[-1] == pytest.approx(0.05 * np.tan(np.radians(25)), abs=0.0015)
    assert gaps[-2] < 0.0006


def test_a_part_from_a_mesh_keeps_its_volume_whichever_way_it_stands():
    bar = trimesh.creation.capsule(0.12, 0.02)
    part = part_from_mesh(Mesh(bar.vertices @ turn(0.3, 0.5, 0.1), bar.faces))
    assert (part.upper + part.lower).sum() * part.cell**2 == pytest.approx(bar.volume, rel=0.02)
    assert part.lower.max() == pytest.approx(0.02, abs=0.001)


@pytest.mark.parametrize("seed", range(12))
def test_a_workpiece_beside_the_seat_rests_on_something_and_sinks_into_nothing(seed):
    rng = np.random.default_rng(seed)
    die = random_station(rng, FAMILIES["ring"](rng, 0.15)).die
    piece = place_workpiece(rng, die, "beside", "preform").mesh
    body = piece.vertices[np.unique(piece.faces)]  # its top, then its underside
    under = join([die.mesh, die.surroundings])
    heights = z_buffer(
        under.vertices[:, [1, 0, 2]] * [1e3, 1e3, 1] + [500, 500, 0], under.faces, 1000, 1000
    )[0]
    clearance = body[:, 2] - heights[tuple(np.rint(body[:, :2].T * 1e3 + 500).astype(int))]
    assert np.percentile(clearance[: len(body) // 2], 3) > -0.002
    assert clearance.min() < 0.004


@pytest.mark.parametrize("family", FAMILIES)
def test_cavity_labels_lie_more_than_a_millimetre_below_the_face(family):
    rng = np.random.default_rng(0)
    frame = random_station(rng, FAMILIES[family](rng, 0.2), 30_000, CONDITIONS["lab"]).frame(
        rng, "offset"
    )
    heights = apply(np.linalg.inv(frame.die_pose), frame.points)[:, 2]
    assert heights[frame.labels == 2].max(initial=-1) < -0.0003
    assert (frame.state, np.count_nonzero(frame.labels == 1) > 100) == ("misplaced", True)
