import json
import shutil

import numpy as np
import pytest
import recordings
import shapes

from forge_perception.cloud.transforms import to_pose
from forge_perception.sim.cell import HAND_EYE


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/good.npy", shapes.plate() * 1000)
    (tmp_path / "n.csv").write_text(shapes.nominals_text())
    return tmp_path / "in"


def test_the_real_plate_and_groove(cli, reference):
    code, out, err = cli(
        "inspect", reference / "scans/sick_plate.ply", reference / "scans/sick_groove.ply", "--json"
    )
    plate, groove = json.loads(out)["results"]
    assert (code, groove["holes"]) == (0, [])
    assert [hole["diameter"] * 1e3 for hole in plate["holes"]] == pytest.approx(
        [28.7, 10, 9.9], abs=0.5
    )
    assert "in mm, judging by its size" in err


@pytest.mark.parametrize(
    ("tolerance", "holes", "code"),
    [
        (0.2, shapes.HOLES, 0),
        (0.2, [*shapes.HOLES, (0.055, 0.04, 0.003)], 1),
        (0.001, shapes.HOLES, 3),
    ],
)
def test_exit_codes_tell_pass_fail_and_undecided_apart(
    cli, scans, tmp_path, tolerance, holes, code
):
    (tmp_path / "n.csv").write_text(shapes.nominals_text(holes, tolerance))
    assert cli("inspect", scans, "--nominals", tmp_path / "n.csv", "--edge-sigma", 2e-6)[0] == code


def test_a_gocators_csv_gets_a_verdict_once_its_handedness_is_set(cli, tmp_path):
    x, y = np.arange(0, 100, 0.25), np.arange(0, 80, 0.25)
    heights = shapes.sheet((x + 1j * y[:, None]) / 1000)
    rows = [",".join(["Y\\X", *map(str, x)])]
    rows += [
        ",".join(map(str, [at, *row])).replace("nan", "")
        for at, row in zip(y, heights, strict=True)
    ]
    (tmp_path / "scan.csv").write_text("\n".join(["Surface", *rows, "End"]))
    (tmp_path / "n.csv").write_text(shapes.nominals_text(tolerance=0.5))
    command = "inspect", tmp_path / "scan.csv", "--nominals", tmp_path / "n.csv"
    code, out, _ = cli(*command)
    assert (code, "set handedness" in out) == (3, True)
    assert [cli(*command, "--handedness", hand)[0] for hand in ("right", "left")] == [0, 1]


def test_a_result_is_refused_as_nominals(cli, scans, tmp_path):
    assert cli("inspect", scans, "--out", tmp_path / "out")[0] == 0
    code, _, err = cli("inspect", scans, "--nominals", next((tmp_path / "out").glob("*.csv")))
    assert (code, "this is a result" in err) == (2, True)


def test_a_bad_file_is_reported_and_the_rest_go_on(cli, scans, tmp_path):
    (scans / "bad.ply").write_text("ply")
    np.save(scans / "nan.npy", np.full((50, 3), np.nan))
    np.savez(scans / "good.npz", points=shapes.plate())
    code, out, err = cli("inspect", scans, "--json", "--out", tmp_path / "out")
    assert (code, err.count("error: "), "Traceback" in err) == (2, 2, False)
    assert [len(each.get("holes", ())) for each in json.loads(out)["results"]] == [0, 4, 4, 0]
    assert len(list((tmp_path / "out").iterdir())) == 6


def test_results_and_inputs_are_not_overwritten_unasked(cli, scans, cell_files):
    assert cli("inspect", scans, "--out", scans)[0] == 0
    (scans / "good.holes.json").write_text("mine")
    code, _, err = cli("inspect", scans, "--out", scans)
    assert (code, "--force" in err, (scans / "good.holes.json").read_text()) == (2, True, "mine")
    assert cli("inspect", scans, "--out", scans, "--force")[0] == 0
    inputs = [
        shutil.copy(cell_files / "empty_die.ply", scans / name)
        for name in ("a.ply", "a.labeled.ply")
    ]
    assert "is an input" in cli("segment", *inputs, "--out", scans, "--force")[2]


@pytest.mark.parametrize("command", ["segment", "inspect"])
@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--model", "absent"], "no such model file"),
        (["--params", "absent"], "absent"),
        (["--threads", "-1"], "threads must be"),
    ],
)
def test_one_message_for_a_bad_option(cli, scans, command, more, cause):
    code, out, err = cli(command, scans, *more)
    assert (code, out, err.count("\n"), cause in err) == (2, "", 1, True)


def test_a_misspelt_parameter_is_not_passed_over(cli, scans, tmp_path):
    (tmp_path / "p.yaml").write_text("hole_inspector:\n  ros__parameters: {edge_ofset: 0.0001}\n")
    assert "no parameter edge_ofset" in cli("inspect", scans, "--params", tmp_path / "p.yaml")[2]


@pytest.mark.parametrize("tf", [True, False])
def test_a_bag_of_profiles_gives_the_true_holes_by_tf_or_by_poses(cli, cell, tmp_path, tf):
    bag = recordings.write_bag(tmp_path / "bag", recordings.events(cell.motion, tf=tf))
    by_topic = [
        "--pose-source",
        "topic",
        "--hand-eye",
        *(f"{value:.12f}" for value in to_pose(HAND_EYE)),
    ]
    (result,) = json.loads(cli("inspect", bag, "--json", *by_topic * (not tf))[1])["results"]
    assert (result["frame"], result["dropped"], len(result["holes"])) == (
        "base",
        0,
        len(cell.holes),
    )
    centres = np.array([hole["center"] for hole in result["holes"]])
    assert max(np.linalg.norm(centres - true.center, axis=1).min() for true in cell.holes) < 5e-5


def test_a_study_reports_the_bias_of_a_wrong_reference(cli, tmp_path):
    for seed in range(6):
        np.save(tmp_path / f"{seed}.npy", shapes.plate(seed=seed))
    (tmp_path / "n.csv").write_text(
        shapes.nominals_text([(x, y, r - 1e-4) for x, y, r in shapes.HOLES], 0.5)
    )
    code, out, _ = cli("study", tmp_path, "--nominals", tmp_path / "n.csv", "--json")
    assert code == 1
    for hole in json.loads(out)["holes"]:
        assert (hole["bias"], hole["cg"] > 1.33, hole["cgk"] < 0) == (
            pytest.approx(2e-4, abs=2e-5),
            True,
            True,
        )
