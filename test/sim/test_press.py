from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree

from forge_perception.cloud.transforms import apply, turn
from forge_perception.forging.network.architecture import Label
from forge_perception.forging.preprocess.bounding_box import ROUND
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.sim.meshes import height_field, join, z_buffer
from forge_perception.sim.press.bad_frames import BAD_KINDS, bad_frame
from forge_perception.sim.press.camera import CALM
from forge_perception.sim.press.die_set import merged_height_field
from forge_perception.sim.press.placement import Displacement
from forge_perception.sim.press.press import random_press
from forge_perception.sim.press.scene import EXTRA
from forge_perception.sim.press.symmetry import Symmetry

KINDS = ("flat", "impression", "impression", "hole")


def rng(seed=100):
    return np.random.default_rng(seed)


@pytest.fixture(scope="module")
def press():
    return random_press(
        rng(), ("rod",), 80_000, CALM, stations=KINDS, length=0.2, billets=True, stepped=False
    )


def test_stations_are_named_for_their_work(press):
    assert {name: station.stages for name, station in press.stations.items()} == {
        "upset": ("billet",),
        "block": ("forging", "billet"),
        "finish": ("forging", "billet"),
        "trim": ("forging",),
    }


def test_a_standing_billet_is_measured_where_it_was_put(press):
    station = press.stations["upset"]
    piece = press.workpiece(rng(), "upset", move=Displacement(x=0.02))
    frame = press.frame(rng(), {"upset": piece})
    points = apply(np.linalg.inv(station.pose), frame.points[frame.labels == Label.FORGING])
    top = points[:, 2] > points[:, 2].max() - 0.001
    assert points[top, :2].mean(0) == pytest.approx([0.02, 0], abs=0.001)
    assert points[top, 2].mean() == pytest.approx(station.billet.length, rel=0.021)
    radii = np.hypot(points[~top, 0] - 0.02, points[~top, 1])
    np.testing.assert_allclose(radii, station.billet.radius, atol=0.0005)
    assert [truth.state for truth in frame.stations.values()] == ["misplaced", *["empty"] * 3]


def test_the_cavity_is_what_lies_below_the_face(press):
    frame = press.frame(rng())
    depths = -frame.points[frame.labels == Label.CAVITY, 2]
    assert len(depths) > 300
    assert depths.min() > 0.0005
    assert frame.state == "empty"
    assert np.array_equal(frame.labels == Label.INVALID, np.isnan(frame.points[:, 0]))


def test_a_shifted_forging_climbs_out_of_its_impression(press):
    depth = press.stations["finish"].forging.part.lower.max()
    piece = press.workpiece(rng(), "finish", "forging", Displacement(y=0.03))
    assert 0.5 * depth < piece.pose[2, 3] <= depth + 1e-6


@pytest.mark.parametrize(
    ("move", "state"),
    [
        (Displacement(x=0.005), "seated"),
        (Displacement(x=0.007), "misplaced"),
        (Displacement(lift=0.007), "seated"),
        (Displacement(lift=0.009), "misplaced"),
        (Displacement(yaw=0.05), "seated"),
        (Displacement(yaw=0.06), "misplaced"),
    ],
)
def test_the_true_state_follows_the_seats_limits(press, move, state):
    assert press.workpiece(rng(), "finish", "forging", move).state == state


def test_symmetry_undoes_only_the_turns_that_it_should():
    assert Symmetry(1).angle(turn(z=np.pi)) == pytest.approx(np.pi)
    assert Symmetry(3).angle(turn(z=np.radians(125))) == pytest.approx(np.radians(5))
    assert Symmetry(ROUND).angle(turn(x=0.1) @ turn(z=2)) == pytest.approx(0.1)
    assert Symmetry(ROUND, 0, True).angle(turn(z=np.pi + 0.1) @ turn(x=1)) == pytest.approx(0.1)
    assert Symmetry(4, 0, True).angle(turn(z=np.pi) @ turn(x=1.5)) == pytest.approx(np.pi / 2 - 1.5)


def test_billets_vary_in_length_and_hold_the_parts_metal(press):
    station, random = press.stations["upset"], rng()
    meshes = [station.make(random, "billet").mesh for _ in range(30)]
    volumes = np.array([trimesh.Trimesh(m.vertices, m.faces).convex_hull.volume for m in meshes])
    assert 1.025 < volumes.max() / volumes.min() < 1.041
    forging = station.make(random, "forging").mesh
    corners = forging.vertices[forging.faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] / 2
    assert volumes.mean() == pytest.approx(abs(areas * corners[..., 2].mean(1)).sum(), rel=0.35)


def test_merging_flat_cells_leaves_the_surface_as_it_was():
    z = np.maximum(rng().normal(size=(30, 40)), 1.5)
    solid = np.hypot(*np.mgrid[-15:15, -20:20]) < 14
    merged = merged_height_field(Grid2D(np.zeros(2), 1.0, z.shape), z, solid)
    whole = height_field(np.arange(30.0)[:, None], np.arange(40.0)[None], z, solid)
    views = [
        z_buffer(m.vertices * [3.1, 3.1, 1] + 0.01, m.faces, 130, 100)[0] for m in (merged, whole)
    ]
    np.testing.assert_allclose(*views)
    assert len(merged.faces) < len(whole.faces) / 2


@pytest.mark.parametrize("seed", range(100, 112))
def test_the_camera_looks_in_from_the_side_and_sees_every_station(seed):
    random = rng(seed)
    press = random_press(random, points=80_000, conditions=CALM)
    place = press.camera.pose[:3, 3]
    assert 1.2 <= np.linalg.norm(place) <= 3
    assert 30 <= np.degrees(np.arccos(place[2] / np.linalg.norm(place))) <= 55
    press = replace(press, machine=replace(press.machine, openings=press.machine.openings[:1] * 2))
    pieces = {name: press.workpiece(random, name) for name in press.stations}
    frame, sensor = press.frame(random, pieces), press.camera.sensor(80_000, press.camera.pose)
    for number, piece in enumerate(pieces.values()):
        bare = join([piece.mesh, press.die.mesh])
        face = z_buffer(sensor.pixels(bare.vertices), bare.faces, *sensor.shape)[1].ravel()
        alone = (face >= 0) & (face < len(piece.mesh.faces))
        assert np.mean(frame.owners[alone] == number) > 0.95


@pytest.mark.parametrize("seed", range(100, 112))
def test_a_misplaced_workpiece_is_far_from_a_seated_one(seed):
    random = rng(seed)
    press = random_press(random)
    for name, stage in press.seats:
        piece = press.misplaced(random, name, stage)
        seated = press.put(name, stage, piece.body, Displacement())
        assert piece.state == "misplaced"
        assert cKDTree(seated.surface).query(piece.surface[::7])[0].max() > 0.001
        assert press.die.drop(piece.surface) > -0.001 or piece.pose[2, 3] > seated.pose[2, 3] + 0.01


def test_the_camera_drifts_slowly_by_about_half_a_millimetre():
    camera = random_press(rng()).camera
    die = np.array([np.linalg.inv(camera.pose_at(hour))[:3, 3] for hour in np.arange(0, 30, 0.1)])
    assert 0.0003 < np.linalg.norm(die - die[0], axis=1).mean() < 0.0008
    assert np.linalg.norm(np.diff(die, axis=0), axis=1).max() < 0.00005


@pytest.mark.parametrize("kind", BAD_KINDS)
def test_a_bad_frame_is_neither_seated_nor_empty(kind):
    press = random_press(rng(), ("crank",), 80_000, stations=2, length=0.2, stepped=True)
    frame = bad_frame(rng(), press, kind)
    assert frame.fault == kind
    assert frame.state in ("misplaced", "unknown")
    if kind.startswith("object"):
        size = np.ptp(frame.points[frame.owners == EXTRA], axis=0).max()
        assert 0.01 < size < 0.035


def test_a_plain_billet_has_no_upside_down():
    assert bad_frame(rng(), random_press(rng(), stations=("flat",)), "upside_down") is None


def test_a_sparse_frame_has_its_points_over_the_holder():
    press = random_press(rng(), points=10_000, conditions=CALM)
    frame = press.frame(rng(101))
    rays = frame.points - frame.sensor_pose[:3, 3]
    on_top = frame.points + rays * ((press.die.holder_top - frame.points[:, 2:]) / rays[:, 2:])
    over = (abs(on_top[:, :2]) < press.die.holder_half_size).all(1)
    assert over.sum() == pytest.approx(10_000, rel=0.03)


def test_a_seed_gives_the_same_frame_again():
    first, second = (random_press(rng(), points=10_000).frame(rng(101)).cloud for _ in range(2))
    np.testing.assert_array_equal(first, second)
