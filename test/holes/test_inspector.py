import json

import numpy as np
import pytest
import shapes
from scipy.spatial.transform import Rotation

from forge_perception import HoleInspector, read_cloud
from forge_perception.cloud.meshes import read_mesh
from forge_perception.cloud.transforms import apply, rigid
from forge_perception.errors import CloudError
from forge_perception.evaluation.hole_scores import held_out_scans, score_holes
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.models.file import load_model, save_model
from forge_perception.sim.mesh_rims import sheet_from_mesh
from forge_perception.sim.scans import EFFECTS, scan_sheet


@pytest.mark.parametrize("floor", [None, 0.001, 0.02])
@pytest.mark.parametrize("pitch", [(0.25, 0.25), (0.1, 0.3), (0.3, 0.08), (0.15, 0.15)])
def test_holes_are_measured_to_a_fraction_of_the_pitch(inspector, pitch, floor):
    result = inspector.inspect(shapes.plate(pitch=np.array(pitch) / 1000, floor=floor))
    assert result.gap * 1e3 == pytest.approx(np.hypot(*pitch), rel=0.2)
    holes = result.holes
    centre, radius = shapes.errors(holes)
    assert centre < 0.04
    assert radius < 0.02
    assert all(hole.normal[2] > 0.9999 and 0 < hole.radius_sigma < 3e-5 for hole in holes)


@pytest.mark.parametrize("floor", [None, 0.001])
def test_both_ends_of_the_default_range(inspector, floor):
    holes = [(0.07, 0.07, 0.06), (0.14, 0.02, 0.002), (0.14, 0.05, 0.002), (0.14, 0.08, 0.002)]
    points = shapes.plate([*holes, (0.14, 0.11, 0.0015)], size=(0.15, 0.14), floor=floor)
    assert shapes.errors(inspector.inspect(points).holes, holes)[1] < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_any_pose_far_from_the_origin(inspector, seed):
    rotation = Rotation.from_euler("zxz", [seed, 0.4 * seed, 2.0 * seed]).as_matrix()
    pose = rigid(rotation, [1000, -2000, 5])
    holes = inspector.inspect(apply(pose, shapes.plate(floor=0.003).astype(float))).holes
    assert len(holes) == 4
    for x, y, radius in shapes.HOLES:
        (hole,) = (each for each in holes if abs(each.radius - radius) < 2e-5)
        assert np.linalg.norm(hole.center - apply(pose, np.array([x, y, 0]))) < 4e-5
        assert hole.normal @ rotation[:, 2] > 0.9999


def test_the_sensors_side_is_a_setting(inspector):
    holes = inspector.inspect(
        shapes.plate(floor=0.003) * [1, 1, -1], toward_sensor=(0, 0, -1)
    ).holes
    assert shapes.errors(holes)[0] < 0.04
    assert all(hole.normal[2] < -0.999 for hole in holes)


def test_order_strays_and_repeats_do_not_change_the_answer(inspector):
    points, rng = shapes.plate(), np.random.default_rng(0)
    first, again, shuffled = (
        inspector.inspect(each).holes for each in (points, points, rng.permutation(points))
    )
    assert [hole.radius for hole in first] == [hole.radius for hole in again]
    np.testing.assert_allclose(
        [hole.radius for hole in shuffled], [hole.radius for hole in first], 0, 1e-9
    )
    strays = [rng.uniform(-0.2, 0.3, (300, 3)), [[900, 0, 0], [np.nan] * 3], np.zeros((5000, 3))]
    assert shapes.errors(inspector.inspect(np.vstack([points, *strays])).holes)[1] < 0.02


@pytest.mark.parametrize(
    "cut",
    [
        lambda x, y: (abs(x - 0.05) < 0.006) & (abs(y - 0.04) < 0.006),
        lambda x, y: np.hypot(np.maximum(abs(x - 0.05) - 0.002, 0), y - 0.04) < 0.005,
        lambda x, y: np.hypot((x - 0.05) / 1.2, y - 0.04) < 0.008,
        lambda x, y: np.hypot(x - 0.05, y - 0.001) < 0.01,
        lambda x, y: np.hypot(x - 0.05, y - 0.04) > 0.03,
        lambda x, y: (
            np.hypot(x - 0.05, y - 0.04)
            < 0.006 * (1 + 0.12 * np.sin(5 * np.arctan2(y - 0.04, x - 0.05)))
        ),
    ],
    ids=["square", "slot", "ellipse", "notch", "disc", "blob"],
)
@pytest.mark.parametrize("floor", [None, 0.004])
def test_look_alikes_are_not_holes(inspector, cut, floor):
    assert inspector.inspect(shapes.plate([], cut=cut, floor=floor)).holes == []


def test_lost_profiles_are_neither_edge_nor_hole(inspector):
    points = shapes.plate(cut=lambda x, y: (abs(y - 0.024) < 0.0005) | (abs(y - 0.0655) < 0.001))
    centre, radius = shapes.errors(inspector.inspect(points).holes)
    assert max(centre, radius) < 0.05


@pytest.mark.parametrize("share", [0.003, 0.02])
@pytest.mark.parametrize("place", [(30, -20, 1), (0.03, 0.055, 4), (0.5, 0.5, -0.4)])
def test_a_far_reflection_does_not_lose_the_scan(inspector, place, share):
    points = shapes.plate()
    ghost = np.random.default_rng(0).normal(place, 0.004, (int(share * len(points)), 3))
    assert shapes.errors(inspector.inspect(np.vstack([points, ghost])).holes)[1] < 0.02


@pytest.mark.parametrize("copies", [20, np.arange(128_000) % 7 // 6 * 3 + 1], ids=["all", "some"])
def test_repeated_points_count_once_and_all_get_their_label(inspector, copies):
    points = shapes.plate()
    copies = np.resize(copies, len(points))
    repeated = np.repeat(points, copies, 0)
    once, again = inspector.inspect(points), inspector.inspect(repeated)
    assert [hole.radius for hole in again.holes] == [hole.radius for hole in once.holes]
    assert (again.labels(repeated) == np.repeat(once.labels(points), copies)).all()


@pytest.mark.parametrize("thickness", [0.0007, 0.001, 0.0015, 0.002, 0.008])
@pytest.mark.parametrize("toward", [[[0, 0, 1]], [[0, 0, -1]], [[0, 0, 1], [0, 0, -1]]])
def test_a_sheet_scanned_on_both_faces_is_measured_on_the_sensors_side(
    inspector, thickness, toward
):
    below = shapes.plate([(x, y, r + 0.0001) for x, y, r in shapes.HOLES], seed=1)
    points = np.vstack([shapes.plate(), below - [0, 0, thickness]]) * [1, 1, toward[0][2]]
    result = inspector.inspect(points, toward=toward)
    centre, radius = shapes.errors(result.holes)
    assert (centre < 0.04, radius < 0.02) == (True, True)
    assert all(hole.inside == "void" and hole.pin > hole.diameter - 5e-5 for hole in result.holes)


def test_a_pin_in_a_cameras_frame_is_not_taken_for_a_hole(inspector):
    points = shapes.plate([(0.02, 0.04, 0.005)], floor=0.003)
    points[np.hypot(*(points[:, :2] - [0.07, 0.04]).T) < 0.004, 2] += 0.003
    optical = (points - [0.05, 0.04, 0.5]) * [1, -1, -1]
    with pytest.raises(CloudError, match="toward_sensor"):
        inspector.inspect(optical)
    (hole,) = inspector.inspect(optical, toward_sensor=(0, 0, -1)).holes
    assert hole.diameter == pytest.approx(0.01, abs=4e-5)
    assert len(inspector.inspect(shapes.plate() + np.array([0, 0, 0.5])).holes) == 4


def test_without_the_networks_consent_there_is_no_hole(tmp_path):
    network = load_model(CHBSNet, None).network
    network.head[2].bias.data[1] = -1000
    save_model(tmp_path / "never.safetensors", network, {})
    assert HoleInspector(model=tmp_path / "never.safetensors").inspect(shapes.plate()).holes == []


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (shapes.plate() * 1000, "probably mm"),
        (shapes.plate() / 1000, "probably m,"),
        (shapes.plate(pitch=(0.002, 0.002)), "too coarse"),
        (shapes.plate()[:20], "too few"),
        (np.linspace([0, 0, 0], [0.4, 0, 0], 1800), "line"),
        (np.ones((5000, 3)), "too few"),
    ],
)
def test_a_scan_that_cannot_hold_holes_is_refused_and_not_called_empty(inspector, points, cause):
    with pytest.raises(CloudError, match=cause):
        inspector.inspect(points)


def test_simulated_parts_with_every_edge_effect():
    scores = score_holes(HoleInspector(), held_out_scans(1, 5, EFFECTS["rough"]), exact_poses=True)
    assert scores["ours"]["recall_percent"] == 100
    assert (
        scores["ours"]["false_holes_per_100_parts"]
        == 0
        < scores["without_the_network"]["false_holes_per_100_parts"]
    )
    assert (
        max(scores["ours"]["AD(c)_mm"], scores["ours"]["AD(r)_mm"])
        < 0.05
        < scores["plain_least_squares"]["AD(r)_mm"]
    )
    assert scores["intervals_95_hold_percent"]["radius"] > 85
    assert scores["iou"]["mean"] > 93


def test_the_real_plate_has_three_holes_and_nothing_else(inspector, reference):
    holes = inspector.inspect(read_cloud(reference / "scans/sick_plate.ply").points).holes
    expected = [
        [19.27, 26.47, 205.86, 28.7],
        [50.46, 17.01, 205.79, 10.0],
        [69.39, 36.45, 205.76, 9.9],
    ]
    np.testing.assert_allclose(
        [[*hole.center * 1e3, hole.diameter * 1e3] for hole in holes], expected, 0, 0.3
    )


@pytest.mark.parametrize(
    ("name", "dimples"), [("sick_groove.ply", 0), ("gocator_surface.csv", 0), ("sick_disc.ply", 1)]
)
def test_real_scans_without_a_through_hole(inspector, reference, name, dimples):
    holes = inspector.inspect(read_cloud(reference / "scans" / name).points).holes
    assert len(holes) <= dimples
    assert all(hole.normal[2] < 0.95 and 0.007 < hole.diameter < 0.013 for hole in holes)


def test_nists_bracket_gives_its_holes_and_neither_slot(inspector, reference):
    mesh = read_mesh(reference / "cad/NIST_MBE_PMI_3.stl", "mm")
    scan = scan_sheet(np.random.default_rng(1), sheet_from_mesh(mesh), EFFECTS["clean"])
    holes = inspector.inspect(scan.points).holes
    rims = json.loads((reference / "cad/rims.json").read_text())["NIST_MBE_PMI_3.stl"]
    drawn = sorted(rim["diameter"] for rim in rims if rim["normal"][2] > 0.5)
    np.testing.assert_allclose(sorted(hole.diameter * 1e3 for hole in holes), drawn, 0, 0.1)
    assert all(
        min(np.linalg.norm(hole.center - true.center) for hole in holes) < 1e-4
        for true in scan.holes
    )
