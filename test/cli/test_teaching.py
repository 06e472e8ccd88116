import json
import shutil

import numpy as np
import pytest
import recordings
from presses import CAMERA, at, billet, forging, frame, pose

from forge_perception import read_cloud, read_die
from forge_perception.cloud.transforms import from_pose

PART = at("left", forging())


def results(cli, *arguments):
    code, out, err = cli("segment", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)["results"]


def test_calibrate_teach_and_segment_in_a_folder_that_is_then_moved(
    cli, cell_files, cell, tmp_path
):
    params = tmp_path / "here/die.yaml"
    assert cli("calibrate", "die", cell_files / "empty_die.ply", "--out", params)[0] == 0
    assert cli("teach", "finish", cell_files / "finish_forging", "--params", params)[0] == 0
    upset = "--stage", "billet", cell_files / "upset_billet", "--params", params
    assert cli("teach", "upset", *upset, "--seat-offset", 0.01)[0] == 0
    assert "--force" in cli("teach", "upset", *upset)[2]
    for name in ("die.png", "die.finish.part.png", "die.upset.billet.png"):
        assert (params.parent / name).read_bytes()[1:4] == b"PNG"
    shutil.move(params.parent, tmp_path / "there")
    more = "--params", tmp_path / "there/die.yaml", "--out", tmp_path, "--cloud", "pcd"
    found = results(cli, cell_files / "frames", *more)
    for number, record in enumerate(found):
        truth = cell.frame(number)
        assert (record["state"], record["clear"]) == (truth.state, True)
        for name, station in record["stations"].items():
            assert station["state"] == truth.stations[name].state
            assert (station["pose"] is None) == (station["state"] == "empty")
    assert [each["limits"]["seat_offset"] for each in found[0]["stations"].values()] == [
        0.006,
        0.01,
    ]
    labels = read_cloud(tmp_path / "2_seated_forging.labeled.pcd").fields["label"]
    assert np.mean((labels == cell.frame(2).labels)[labels != 255]) > 0.99


def bag_of(path, *frames):
    timed = [(0.0, "/tf_static", recordings.transform(pose(1, 2, 3) @ CAMERA, 0, "base", "sensor"))]
    timed += [(k, "/points", recordings.cloud(each, k)) for k, each in enumerate(frames, 1)]
    return recordings.write_bag(path, timed)


def test_bags_teach_and_a_wrong_frame_is_named_and_changes_nothing(cli, tmp_path):
    params, die = tmp_path / "die.yaml", tmp_path / "die.cavity.npz"
    assert (
        cli("calibrate", "die", bag_of(tmp_path / "a", frame(), frame(seed=1)), "--out", params)[0]
        == 0
    )
    before = die.read_bytes()
    bag = bag_of(tmp_path / "b", frame(PART), frame(PART, seed=1), frame(at("left", billet())))
    code, _, err = cli("teach", "left", bag, "--params", params)
    assert (code, f"{bag} #3: it is unlike" in err, die.read_bytes()) == (2, True, before)
    assert cli("teach", "left", bag, "--frames", 2, "--params", params)[0] == 0
    assert [station.name for station in read_die(die).stations] == ["left"]


def test_a_work_frame_that_tf_knows_gets_the_poses(cli, die_file, tmp_path):
    bag = bag_of(tmp_path / "bag", frame(), frame(PART))
    found = results(cli, bag, "--die", die_file, "--work-frame", "base")
    assert [(each["state"], each["stamp"]) for each in found] == [
        ("empty", recordings.nanoseconds(1)),
        ("seated", recordings.nanoseconds(2)),
    ]
    np.testing.assert_allclose(found[1]["workpieces"][0]["pose"][:2], [0.91, 2], atol=0.012)
    in_press = CAMERA @ from_pose(found[1]["stations"]["left"]["pose"])
    np.testing.assert_allclose(in_press[:2, 3], [-0.09, 0], atol=0.012)
    assert "no chain of transforms" in cli("segment", bag, "--work-frame", "moon")[2]


@pytest.mark.parametrize(
    ("more", "cause"), [([], "needs --params"), (["--stage", "a/b"], "a name has")]
)
def test_teach_says_what_it_lacks(cli, cell_files, more, cause):
    code, _, err = cli("teach", "a", cell_files / "finish_forging", *more)
    assert (code, cause in err) == (2, True)
