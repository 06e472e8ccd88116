from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import shapes
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from forge_perception import Segmenter
from forge_perception.cloud.points import as_points
from forge_perception.cloud.transforms import apply, rigid, turn
from forge_perception.errors import CloudError, SettingsError
from forge_perception.evaluation.forging_scores import Forges, score_labels
from forge_perception.evaluation.metrics import Confusion
from forge_perception.forging.network.architecture import CLASSES
from forge_perception.forging.preprocess.crop import crop_and_level
from forge_perception.forging.preprocess.die_plane import find_face
from forge_perception.forging.reference.calibrate import calibrate_die
from forge_perception.forging.reference.die import Die, read_die
from forge_perception.forging.state.scene import judge
from forge_perception.settings import read_params
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.parts import TEST_FAMILIES

SEATED, ON_THE_FACE = (0, 0, 0.0), (0.02, 0.1, 0.018)


def miou(truth, labels):
    confusion = Confusion(CLASSES)
    confusion.add(truth, labels)
    return confusion.iou()["mean"]


@pytest.fixture(scope="module")
def calibrated(cell_files):
    given = read_params(cell_files / "cell.yaml", "forging_segmenter")
    return Segmenter(sensor_pose=given["sensor_pose"], die=given["die"])


def test_families_left_out_of_training_beat_height_thresholds(segmenter):
    frames = Forges(1, TEST_FAMILIES, None, 10_000, CONDITIONS["mixed"]).frames(40)
    scores = score_labels(segmenter, ((frame.points, frame.labels) for frame in frames))
    assert scores["iou"]["mean"] > 94
    assert 100 - scores["iou"]["mean"] < (100 - scores["plane_baseline_iou"]["mean"]) / 2


@pytest.mark.parametrize("count", [5_000, 10_000, 600_000])
@pytest.mark.parametrize("billet", [SEATED, ON_THE_FACE])
def test_a_die_from_formulas_with_the_origin_as_far_off_as_allowed(segmenter, billet, count):
    points, truth = shapes.die(billet, count)
    moved = apply(rigid(turn(x=np.radians(2)) @ turn(z=0.7), [0.05, 0, -0.015]), points)
    labels = segmenter.segment(moved).labels
    assert labels.dtype == np.uint8
    assert miou(truth, labels) > 95


@pytest.mark.parametrize("pitch", [0.002, 0.005])
@pytest.mark.parametrize("height", [0.06, 0.13, 0.22])
def test_a_standing_billet_is_a_workpiece_however_tall(segmenter, height, pitch):
    x, y = np.mgrid[-0.28:0.28:pitch, -0.24:0.24:pitch].reshape(2, -1)
    radius, on_die = np.hypot(x, y), (abs(x) < 0.2) & (abs(y) < 0.17)
    truth = np.select([radius < 0.045, radius < 0.11], [1, 2], 0)
    z = np.select([truth == 1, truth == 2, on_die], [height, -0.02, 0], -0.15)
    z += np.random.default_rng(0).normal(0, 3e-4, len(z))
    result = segmenter.segment(np.column_stack([x, y, z]))
    assert miou(truth, result.labels) > 95
    assert result.state == "seated", result.reason


def test_the_face_of_a_small_die_is_not_outvoted_by_the_clamps_around_it():
    x, y = np.mgrid[-0.2:0.2:0.004, -0.2:0.2:0.004].reshape(2, -1)
    z = np.where((abs(x) < 0.07) & (abs(y) < 0.05), 0.0, -0.2)
    z[(abs(x) < 0.019) & (abs(y) > 0.1)] = 0.012
    face = find_face(np.column_stack([x, y, z]).astype(np.float32))
    np.testing.assert_allclose(face.pose, rigid(), atol=1e-5)


def test_labels_follow_their_points_through_any_order_and_invalid_ones(segmenter):
    points, _ = shapes.die(SEATED, 90_000)
    points[:3] = [[np.nan, 0, 0], [0, -np.inf, 0], [0, 0, 0.31]]
    order = np.random.default_rng(0).permutation(len(points))
    labels = segmenter.segment(points).labels
    assert np.flatnonzero(labels == 255).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(segmenter.segment(points[order]).labels, labels[order])


def test_a_dense_cloud_gets_the_labels_that_the_head_would_give_each_point(segmenter):
    view = crop_and_level(as_points(shapes.die(SEATED, 400_000)[0]), rigid(), segmenter.extent)
    assert miou(segmenter.label(view, exhaustive=True)[0], segmenter.label(view)[0]) > 99.5


@pytest.mark.parametrize(
    ("billet", "state"),
    [
        (None, "empty"),
        (SEATED, "seated"),
        (ON_THE_FACE, "misplaced"),
        ((0, 0.014, 0.004), "misplaced"),
    ],
)
def test_states_without_calibration(segmenter, billet, state):
    result = segmenter.segment(shapes.die(billet)[0])
    assert result.state == state, result.reason
    if billet:
        np.testing.assert_allclose(result.workpieces[0].pose[:2, 3], billet[:2], atol=0.004)
        assert abs(result.workpieces[0].pose[0, 0]) > 0.995
        assert result.workpieces[0].symmetry == 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p, _: p * 1000, "probably mm"),
        (lambda p, _: p / 1000, "probably m,"),
        (lambda p, _: p + np.array([0, 0, 1.5]), "calibrate die"),
        (lambda p, _: p + np.array([0, 0, 0.06]), "no die face"),
        (lambda p, _: p * [1, -1, -1], "upside down"),
        (lambda p, _: p @ turn(x=0.3), "calibrate die"),
        (lambda p, _: p * [1, 1, 0], "neither a cavity"),
        (lambda p, _: p[::23], "workspace"),
        (lambda p, labels: p[labels != 1], "glare"),
    ],
)
def test_a_frame_unlike_any_die_is_unknown_and_has_no_pose(segmenter, spoil, cause):
    result = segmenter.segment(spoil(*shapes.die(SEATED)))
    assert (result.state, result.workpieces) == ("unknown", [])
    assert cause in result.reason


@pytest.mark.parametrize(
    "points", [[], np.zeros((4, 2)), np.full((9, 3), np.nan), [["a", "b", "c"]]]
)
def test_what_is_no_cloud_is_refused(segmenter, points):
    with pytest.raises(CloudError):
        segmenter.segment(points)


@pytest.mark.parametrize("stage", ["billet", "finished", "trimmed"])
@pytest.mark.parametrize(
    "placement", ["absent", "seated", "offset", "rotated", "reversed", "tilted"]
)
def test_states_with_a_calibrated_die_and_with_the_workpiece_lost_in_glare(
    calibrated, cell, placement, stage
):
    rng = np.random.default_rng(len(placement + stage))
    frame = cell.station.frame(rng, placement, stage)
    result = calibrated.segment(frame.cloud)
    assert result.state == frame.state, result.reason
    if frame.workpiece:
        if placement != "tilted":  # where the top that the camera sees leans away from the seat
            assert result.workpieces[0].seat.offset == pytest.approx(
                frame.workpiece.offset, abs=0.005
            )
        assert calibrated.segment(frame.erased(rng).cloud).state != "empty"
        assert calibrated.segment(frame.cloud.reshape(-1, 3)[frame.labels != 1]).state == "unknown"


@pytest.fixture(scope="module")
def bowl():
    segmenter = Segmenter()
    segmenter.die = Die.of(*shapes.die(None, 250_000))
    return segmenter


@pytest.mark.parametrize("count", [12_000, 200_000])
def test_a_billet_on_the_floor_is_misplaced(bowl, count):
    points = shapes.die(None, count)[0]
    x, y = points[:, 0], points[:, 1] - 0.18
    billet = (abs(x) < 0.07) & (abs(y) < 0.015)
    points[billet, 2] += 0.015 + np.sqrt(0.015**2 - y[billet] ** 2)
    result = bowl.segment(points)
    assert result.state == "misplaced", result.reason
    np.testing.assert_allclose(result.workpieces[0].pose[:2, 3], [0, 0.18], atol=0.004)


@pytest.mark.parametrize("count", [12_000, 200_000])
def test_a_forging_flush_with_the_face_shows_against_the_empty_die(bowl, count):
    points, truth = shapes.die(None, count)
    points[truth == 2, 2] = 0.0004
    result = bowl.segment(points)
    assert result.state == "seated", result.reason
    assert np.mean(result.labels[truth == 2] == 1) > 0.9


@pytest.mark.parametrize("shift", [(0.015, 0), (0, -0.015), (0.04, 0.04)])
def test_a_die_that_has_moved_sideways_is_unknown_and_still_labelled(bowl, shift):
    # The billet lies where the seat used to be.
    points, truth = shapes.die((-shift[0], -shift[1], 0.005), 40_000)
    result = bowl.segment(points + np.array([*shift, 0]))
    assert (result.state, "calibrate die" in result.reason) == ("unknown", True)
    assert miou(truth, result.labels) > 93


def test_an_impression_that_has_moved_is_noticed_with_no_edge_in_sight(bowl):
    points = shapes.die(None, 40_000)[0] + [0, 0.04, 0]
    result = bowl.segment(points[(abs(points[:, :2]) < [0.17, 0.1]).all(1)])
    assert (result.state, "hollow" in result.reason) == ("unknown", True)


@pytest.mark.parametrize("place", [(0.15, 0.1), (0.0, 0.135)])
def test_a_billet_lost_in_glare_at_the_edge_of_an_uncalibrated_die(segmenter, place):
    points, truth = shapes.die((*place, 0.018), 40_000)
    result = segmenter.segment(points[truth != 1])
    assert (result.state, "glare" in result.reason) == ("unknown", True)


def test_the_shadow_of_a_seated_billet_does_not_make_it_misplaced_without_calibration(segmenter):
    points, truth = shapes.die(SEATED, 40_000)
    shadow = (truth != 1) & (abs(points[:, 0]) < 0.08) & (abs(points[:, 1] - 0.03) < 0.022)
    assert segmenter.segment(points[~shadow]).state in ("seated", "unknown")


def test_any_blob_on_a_die_gets_a_state_and_no_exception(calibrated):
    rng, points = np.random.default_rng(0), shapes.die(None, 2500)[0]
    face = find_face(points)
    for number in range(120):
        labels, scene = np.zeros(len(points), np.uint8), points.copy()
        for label in rng.integers(1, 3, rng.integers(1, 4)):
            size = np.hypot(
                *((points[:, :2] - rng.normal(0, 0.08, 2)) / 0.2 ** rng.uniform(1, 3.5, 2)).T
            )
            own = (
                (size < 1)
                & (size > rng.choice([0, 0.8]))
                & (rng.random(len(size)) < rng.uniform(0.3, 2))
            )
            labels[own], scene[own, 2] = label, rng.normal(0, 0.02)
        result = judge(
            scene,
            labels,
            np.ones(len(labels)),
            face,
            None,
            calibrated.die if number % 2 else None,
            calibrated.settings,
        )
        assert all(np.isfinite(body.pose).all() for body in result.workpieces + result.cavities)
        assert result.reason


def test_seat_tolerances_are_settings(calibrated, cell):
    """The shifted forging rests on the die's face, so it is also too high."""
    cloud = cell.frame(3).cloud
    wide = replace(calibrated.settings, seat_offset=0.09, seat_angle_deg=10)
    assert calibrated.segment(cloud).state == "misplaced"
    assert "seat_lift" in Segmenter(wide).segment(cloud).reason
    assert Segmenter(wide, seat_lift=0.03).segment(cloud).state == "seated"


def test_a_camera_that_moved_since_calibration_is_noticed(calibrated, cell):
    result = calibrated.segment(cell.frame(0).cloud + np.float32([0, 0, 0.008]))
    assert result.state == "unknown"
    assert "calibrated" in result.reason


def test_calibration_finds_the_face_and_the_bowl_from_a_slanted_camera(segmenter, tmp_path):
    camera = rigid(turn(x=np.pi + 0.3) @ turn(z=1.0), [0.1, -0.4, 1.5])
    found = calibrate_die(apply(np.linalg.inv(camera), shapes.die(None, 250_000)[0]), segmenter)
    np.testing.assert_allclose(
        abs(found.sensor_pose @ np.linalg.inv(camera))[:3, :3], np.eye(3), atol=0.005
    )
    np.testing.assert_allclose((found.sensor_pose @ np.linalg.inv(camera))[:3, 3], 0, atol=0.001)
    found.write_die(tmp_path / "die.npz")
    (bowl,) = read_die(tmp_path / "die.npz").impressions
    np.testing.assert_allclose([*bowl.box[2], bowl.depth.max()], [0.2, 0.09, 0.025], atol=0.003)
    assert bowl.symmetry == 2
    with pytest.raises(CloudError, match="empty"):
        calibrate_die(apply(np.linalg.inv(camera), shapes.die(SEATED, 250_000)[0]), segmenter)


@pytest.mark.parametrize(
    "settings",
    [
        {"sensor_pose": [0, 0, 1]},
        {"sensor_pose": [0, 0, 1, 0, 0, 0, 0]},
        {"sensor_pose": [0, 0, 1500, 1, 0, 0, 0]},
        {"seat_offset": 5},
        {"seat_offset": np.nan},
        {"workspace": [1, 1, 1, 0, 0, 0]},
        {"die": "absent.npz"},
    ],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(SettingsError, match=next(iter(settings))):
        Segmenter(**settings)


def test_blas_has_one_thread_during_a_frame_and_the_callers_own_after_it(segmenter):
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    class Cloud:
        def __array__(self, *_, **__):
            self.threads = threads()
            return shapes.die(SEATED, 5000)[0]

    with threadpool_limits(2, "blas"):
        segmenter.segment(cloud := Cloud())
        assert (cloud.threads, threads()) == ({1}, {2})


def test_a_worker_thread_keeps_to_the_threads_that_torch_was_given(segmenter):
    def work():
        segmenter.segment(shapes.die(SEATED, 5000)[0])
        return torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(1) as worker:
            assert worker.submit(work).result() == 1
    finally:
        torch.set_num_threads(before)
