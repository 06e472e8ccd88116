import json

import numpy as np
import pytest
import trimesh
from presses import CAMERA, at, block, forging, frame, motion_error, moved, pose, slug, true_motion

from forge_perception import PartLocator, read_cloud
from forge_perception.errors import CloudError


@pytest.fixture(scope="module")
def scan():
    points = frame(at("right", forging(flash=0), z=0.03))
    seen = moved(CAMERA, points)
    return points[(seen[:, 2] > 0.005) & (np.hypot(seen[:, 0] - 0.09, seen[:, 1]) < 0.1)]


@pytest.mark.parametrize("seed", range(4))
def test_each_copy_is_found_once_among_clutter(scan, seed):
    rng = np.random.default_rng(seed)
    places = [
        {"x": x, "y": 0, "z": 0.03, "yaw": rng.uniform(0, 360), "roll": rng.uniform(-10, 10)}
        for x in (0.0, -0.17)
    ]
    things = [at("right", forging(flash=0), **each) for each in places]
    found = PartLocator(scan).locate(frame(*things, (slug(0.02), pose(0, -0.085)), seed=seed))
    taught = np.linalg.inv(true_motion("right", z=0.03))
    assert len(found) == 2
    assert found[0].fit > 0.8
    for each in places:
        errors = [
            motion_error(f.motion, true_motion("right", **each) @ taught, "right") for f in found
        ]
        np.testing.assert_array_less(min(errors), [0.7, 0.7])


def test_a_scene_without_the_part_gives_nothing(scan):
    assert PartLocator(scan).locate(frame(at("right", block(0.05, 0.13, 0.02)))) == []


@pytest.mark.parametrize("in_camera", [True, False])
def test_a_model_may_be_points_all_round_the_part(in_camera):
    mesh = trimesh.creation.box((0.08, 0.05, 0.03))
    model = trimesh.sample.sample_surface(mesh, 6000, seed=0)[0]
    thing = block(0.08, 0.05, 0.03), pose(0.08, 0.01, 0.01, roll=10, yaw=35)
    to_scene = np.eye(4) if in_camera else CAMERA
    best = PartLocator(model).locate(moved(to_scene, frame(thing)))[0]
    corners = moved(CAMERA @ np.linalg.inv(to_scene) @ best.motion, mesh.vertices)
    true = moved(thing[1] @ pose(z=0.015), mesh.vertices)
    assert np.linalg.norm(corners[:, None] - true, axis=2).min(1).max() < 0.002


@pytest.mark.parametrize(
    "model", [np.ones((10, 3)), np.ones((99, 3)), np.zeros((9, 2)), np.tile(np.eye(3), (40, 1))]
)
def test_what_is_no_model_is_refused(model):
    with pytest.raises(CloudError):
        PartLocator(model)


def test_exactly_the_two_levers_of_a_real_scan(cli, reference):
    folder = reference / "levers"
    code, out, _ = cli("locate", folder / "model.ply", folder / "scene.ply", "--json")
    motions = [np.array(each["motion"]) for each in json.loads(out)["results"][0]["parts"]]
    assert (code, len(motions)) == (0, 2)
    model = read_cloud(folder / "model.ply").points
    for true in np.array(json.loads((folder / "poses.json").read_text())["motions"]):
        true[:3, 3] /= 1000
        errors = [
            np.linalg.norm(moved(each, model) - moved(true, model), axis=1) for each in motions
        ]
        assert min(each.max() for each in errors) < 0.001


def test_a_scene_smaller_than_the_part_has_no_part():
    model = trimesh.sample.sample_surface(trimesh.creation.box((0.08, 0.05, 0.03)), 900, seed=0)[0]
    speck = np.random.default_rng(0).normal([0.001, 0.001, 1.001], 1e-5, (200, 3))
    assert PartLocator(model).locate(speck) == []
