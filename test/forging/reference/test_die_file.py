from pathlib import Path

import numpy as np
import pytest
import shapes
from presses import CAMERA, at, billet, forging, frame, taught_die

from forge_perception import Segmenter, read_die
from forge_perception.cloud.transforms import apply, to_pose
from forge_perception.errors import SettingsError

STORED = Path(__file__).parents[2] / "stored"
PART = at("left", forging())


def test_a_die_gives_the_same_answers_after_it_has_been_written(taught):
    points = frame(at("left", forging(), yaw=30, z=0.02), at("right", billet()))
    before, after = Segmenter(die=taught_die()).segment(points), taught.segment(points)
    for name, station in before.stations.items():
        assert (station.state, station.stage) == (
            after.stations[name].state,
            after.stations[name].stage,
        )
        np.testing.assert_allclose(station.pose, after.stations[name].pose, atol=1e-5)


def test_format_1_opens_whole_and_its_floor_counts_for_its_symmetry():
    (oval,) = read_die(STORED / "stepped_oval_format_1.npz").top_view.impressions
    np.testing.assert_allclose([*oval.box[2], oval.depth.max()], [0.1, 0.04, 0.012], rtol=0.11)
    assert oval.symmetry == 1


@pytest.mark.parametrize("count", [12_000, 200_000])
def test_format_2_gives_labels_and_empty_for_clouds_in_the_work_frame(count):
    segmenter = Segmenter(die=STORED / "bowl_format_2.npz")
    result = segmenter.segment(shapes.die(None, count)[0])
    assert result.state == "empty", result.reason
    np.testing.assert_allclose(result.cavities[0].extent, [0.2, 0.09, 0.025], atol=0.003)
    points, truth = shapes.die((0, 0, 0), count)
    result = segmenter.segment(points)
    assert (result.state, "forge-perception teach" in result.reason) == ("unknown", True)
    assert np.mean(result.labels == truth) > 0.99
    assert segmenter.segment(points[truth != 1]).state == "unknown"
    assert segmenter.segment(shapes.die(None, count)[0] + [0.03, 0, 0]).state == "unknown"
    with pytest.raises(SettingsError, match="needs its sensor_pose"):
        segmenter.die.teach("a", [points])


def test_format_2_can_be_taught_and_keeps_its_work_frame(tmp_path):
    path = STORED / "press_format_2.npz"
    segmenter = Segmenter(die=path, sensor_pose=to_pose(CAMERA))
    assert [segmenter.segment(each).state for each in (frame(), frame(PART))] == [
        "empty",
        "unknown",
    ]
    assert segmenter.segment(apply(CAMERA, frame()), np.eye(4)).state == "empty"
    read_die(path, CAMERA).teach("a", [frame(PART, seed=1)]).write(tmp_path / "new.npz")
    segmenter = Segmenter(die=tmp_path / "new.npz")
    frames = frame(), frame(PART), frame(at("left", forging(), z=0.012))
    assert [segmenter.segment(each).state for each in frames] == ["empty", "seated", "misplaced"]
    np.testing.assert_allclose(segmenter.die.sensor_pose, CAMERA)


def test_format_3_opens_whole():
    segmenter = Segmenter(die=STORED / "press_format_3.npz")
    station = segmenter.segment(frame(PART)).stations["left"]
    assert (station.state, station.stage, station.limits["seat_lift"]) == ("seated", "part", 0.005)


def test_a_damaged_or_newer_file_is_refused_by_name(die_file, tmp_path):
    np.savez(tmp_path / "newer.npz", format_version=4)
    np.savez(tmp_path / "other.npz", points=np.zeros(3))
    (tmp_path / "cut.npz").write_bytes(die_file.read_bytes()[:50_000])
    (tmp_path / "text.npz").write_text("die: left")
    for path in tmp_path.iterdir():
        with pytest.raises(SettingsError, match=f"{path.name}: cannot be read as a die file"):
            read_die(path)
