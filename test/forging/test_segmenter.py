from concurrent.futures import ThreadPoolExecutor

import numpy as np
import presses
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
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.parts import TEST_FAMILIES

SEATED, ON_THE_FACE = (0, 0, 0.0), (0.02, 0.1, 0.018)


def miou(truth, labels):
    confusion = Confusion(CLASSES)
    confusion.add(truth, labels)
    return confusion.iou()["mean"]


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
    assert miou(segmenter.label(view, exhaustive=True), segmenter.label(view)) > 99.5


@pytest.mark.parametrize("billet", [None, SEATED, ON_THE_FACE])
def test_without_a_die_file_the_state_is_unknown_with_the_command_to_run(segmenter, billet):
    result = segmenter.segment(shapes.die(billet)[0])
    assert (result.state, result.clear, result.stations, result.workpieces) == (
        "unknown",
        False,
        {},
        [],
    )
    assert "forge-perception calibrate die" in result.reason


@pytest.mark.parametrize(("factor", "cause"), [(1000, "probably mm"), (0.001, "probably m,")])
def test_a_wrong_unit_is_named(segmenter, taught, factor, cause):
    for each in (segmenter, taught):
        result = each.segment(presses.frame() * factor)
        assert (result.state, cause in result.reason) == ("unknown", True)


@pytest.mark.parametrize(
    "points", [[], np.zeros((4, 2)), np.full((9, 3), np.nan), [["a", "b", "c"]]]
)
def test_what_is_no_cloud_is_refused(segmenter, points):
    with pytest.raises(CloudError):
        segmenter.segment(points)


@pytest.mark.parametrize("count", [12_000, 200_000])
def test_a_forging_flush_with_the_face_shows_against_the_empty_die(count):
    camera = rigid(turn(x=np.pi + 0.1) @ turn(z=1.0), [0.05, -0.15, 1.5])
    die = calibrate_die([apply(np.linalg.inv(camera), shapes.die(None, 250_000)[0])])
    np.testing.assert_allclose(abs(die.sensor_pose @ np.linalg.inv(camera)), np.eye(4), atol=0.005)
    (bowl,) = die.top_view.impressions
    np.testing.assert_allclose([*bowl.box[2], bowl.deepest], [0.2, 0.09, 0.025], atol=0.004)
    points, truth = shapes.die(None, count)
    points[truth == 2, 2] = 0.0004
    result = Segmenter(die=die).segment(apply(np.linalg.inv(camera), points))
    assert (result.state, np.mean(result.labels[truth == 2] == 1) > 0.9) == ("unknown", True)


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
