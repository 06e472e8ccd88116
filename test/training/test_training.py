import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapes
import torch
import trimesh
from pypcd4 import PointCloud

from forge_perception import Segmenter, read_die
from forge_perception.cloud.transforms import rigid, to_pose
from forge_perception.errors import CloudError, SettingsError
from forge_perception.forging.network.architecture import CLASSES, PRESETS
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.models.file import load_model
from forge_perception.params.file import write_params
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.parts import TEST_FAMILIES, TRAINING_FAMILIES
from forge_perception.training import forging_data, loop
from forge_perception.training.datasets import LabelledFrames
from forge_perception.training.loop import Run, checkpoint_path, train
from forge_perception.training.optimizers import Recipe
from forge_perception.training.settings import DataSettings

CPU = torch.device("cpu")
TINY = replace(PRESETS["fast"], grid=16)


def small_run(out, run, sizes=TINY, die_at=None):
    torch.manual_seed(0)
    example, losses = shapes.die((0, 0, 0), 2500), []
    lessons = forging_data.lessons(lambda *_: example, sizes, 2)

    def loss(network, *batch):
        if len(losses) == die_at:
            raise KeyboardInterrupt
        losses.append(lessons.loss(network, *batch))
        return losses[-1]

    train(PBNet(sizes), replace(lessons, loss=loss), run, out, CPU)
    return [loss.item() for loss in losses]


def test_a_run_that_was_cut_off_resumes_to_the_very_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 4)
    run, whole, cut = Run(10, "muon", 0.005, 0, {}), tmp_path / "whole", tmp_path / "cut"
    small_run(whole, run)
    with pytest.raises(KeyboardInterrupt):
        small_run(cut, run, die_at=6)
    with pytest.raises(SettingsError, match="other settings"):
        small_run(cut, replace(run, seed=1))
    assert len(small_run(cut, run)) <= 6
    torch.testing.assert_close(
        *(load_model(PBNet, path).network.state_dict() for path in (whole, cut))
    )
    assert not checkpoint_path(cut).exists()


def test_workers_make_the_same_batches_as_the_training_process(tmp_path, monkeypatch):
    run = Run(5, "muon", 0.005, 0, {})
    alone = small_run(tmp_path / "alone", run)
    monkeypatch.setattr(loop, "workers_beside", lambda device: 2)
    assert small_run(tmp_path / "helped", run) == pytest.approx(alone)
    steps = loop.Steps(loop.Lessons(lambda rng, number: number, None), run, 2)
    assert [steps[step] for step in range(5)] == [0, 5, 1, 6, 2]


def test_the_papers_widths_and_recipe_learn(tmp_path):
    losses = small_run(
        tmp_path / "m", Run(24, "sgd", 0.02, 0, {}), replace(PRESETS["paper"], grid=32)
    )
    assert np.mean(losses[-6:-3]) < 0.8 * losses[0]
    recipe = Recipe("sgd", PBNet(TINY), 0.02)
    assert [recipe.factor(epoch / 30) for epoch in (0, 9.9, 10.1, 29)] == pytest.approx(
        [1, 1, 0.1, 0.01]
    )


def test_training_can_strew_the_floor_with_workpieces():
    def share_below_the_face(fallen):
        conditions = replace(CONDITIONS["lab"], fallen=fallen)
        source = forging_data.simulated(0, 4, conditions, PRESETS["paper"], None)
        examples = [source(np.random.default_rng(0), step) for step in range(0, 36, 3)]
        return np.mean([np.any(points[labels == 1, 2] < -0.03) for points, labels in examples])

    assert share_below_the_face(3) > share_below_the_face(0) + 0.25


def test_in_a_calibrated_example_the_workpiece_has_risen_and_the_cavity_has_not():
    source = forging_data.simulated(0, 4, CONDITIONS["lab"], PRESETS["fast"], None)
    rng, extent = np.random.default_rng(0), np.array(PRESETS["fast"].workspace)
    examples = [forging_data.prepare(rng, source(rng, 0), extent) for _ in range(12)]
    points, labels = map(np.concatenate, zip(*examples, strict=True))
    known, rise, _, depth = points[:, 3:].T
    assert 0.1 < known.mean() < 0.9
    assert not points[known == 0, 3:].any()
    forging, cavity = ((labels == label) & (known == 1) for label in (1, 2))
    assert np.mean(rise[forging] > 0.001) > 0.8
    assert np.mean(rise[cavity] < 0.002) > 0.95
    assert np.median(abs(points[cavity, 2] + depth[cavity])) < np.median(depth[cavity]) / 4


def test_augmentation_is_a_similarity_that_keeps_up_up():
    corners = np.eye(3)
    moved = np.array(
        [forging_data.augment(np.random.default_rng(seed), corners) for seed in range(50)]
    )
    assert abs(np.linalg.norm(moved, axis=2) - 1).max() < 0.051
    assert (moved[:, 2, 2] > 0.94).all()
    assert set(np.sign(np.linalg.det(moved))) == {-1, 1}
    assert not set(TEST_FAMILIES) & set(TRAINING_FAMILIES)


def test_two_ranks_on_loopback_train_one_model(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = [
        "-m",
        "forge_perception",
        "train",
        "forging",
        "--steps=3",
        "--batch=1",
        "--device=cpu",
        f"--out={tmp_path / 'm'}",
    ]
    subprocess.run(
        launcher + command, check=True, timeout=240, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert load_model(PBNet, tmp_path / "m").training["ranks"] == 2


def test_fine_tuning_on_cloudcompare_and_pcl_files_with_own_class_names(cli, tmp_path):
    (tmp_path / "data").mkdir()
    points, labels = shapes.die((0, 0, 0), 4000)
    values = np.where(labels == 1, 7, labels + 3)
    header = "".join(
        f"property float {name}\n" for name in ("x", "y", "z", "scalar_Classification")
    )
    header = (
        f"ply\nformat ascii 1.0\ncomment Created by CloudCompare\nelement vertex {len(points)}\n"
        f"{header}end_header"
    )
    np.savetxt(
        tmp_path / "data/a.ply",
        np.column_stack([points * 1000, values]),
        "%.3f",
        header=header,
        comments="",
    )
    PointCloud.from_xyzl_points(np.column_stack([points, values]), label_type=np.uint32).save(
        tmp_path / "data/b.pcd"
    )
    data = ["--data", tmp_path / "data", "--classes", "steel die=3-5,Rohling=7"]
    assert "--classes" in cli("train", "forging", *data[:2], "--out", tmp_path / "m")[2]
    assert (
        cli(
            "train",
            "forging",
            *data,
            "--steps",
            25,
            "--batch",
            1,
            "--rate",
            0.004,
            "--out",
            tmp_path / "m",
        )[0]
        == 0
    )
    scores = json.loads(
        cli("evaluate", "forging", *data, "--model", tmp_path / "m", "--out", tmp_path, "--json")[1]
    )
    assert scores["iou"]["Rohling"] > 90
    assert (tmp_path / "errors_01.png").exists()
    assert Segmenter(model=tmp_path / "m").segment(points).state == "unknown"


def test_labelled_frames_are_compared_with_the_die_of_their_params(cell_files):
    settings = DataSettings(data=cell_files / "frames", params=cell_files / "cell.yaml")
    frames, extent = LabelledFrames(settings, "", CLASSES), np.array(PRESETS["fast"].workspace)
    source, rng = forging_data.labelled(frames, extent), np.random.default_rng(0)
    examples = [source(rng, step) for step in range(30)]
    compared = [each for each in examples if each[0].shape[1] == 7]
    assert 15 <= len(compared) < 30
    points, labels = map(np.concatenate, zip(*compared, strict=True))
    assert np.mean(points[labels == 1, 4] > 0.001) > 0.9
    assert np.mean(points[labels == 2, 4] < 0.002) > 0.95
    frames.pose = rigid(translation=[0, 0, 0.01]) @ frames.pose
    with pytest.raises(CloudError, match="no frame fits the die"):
        forging_data.labelled(frames, extent)


def test_a_die_file_changes_no_label_of_own_classes_that_were_learnt_without_one(
    cli, cell_files, tmp_path
):
    pose = to_pose(read_die(cell_files / "cell.cavity.npz").sensor_pose).tolist()
    write_params(tmp_path / "p.yaml", {"forging_segmenter": {"sensor_pose": pose}})
    data = ["--data", cell_files / "frames", "--classes", "rest,hot,hollow", "--params"]
    steps = ["--steps", 1, "--batch", 1, "--out", tmp_path / "m"]
    assert cli("train", "forging", *data, tmp_path / "p.yaml", *steps)[0] == 0

    def scores(*more):
        return [
            json.loads(cli("evaluate", "forging", *data, params, "--json", *more)[1])["iou"]
            for params in (tmp_path / "p.yaml", cell_files / "cell.yaml")
        ]

    plain, with_die = scores("--model", tmp_path / "m")
    assert plain == pytest.approx(with_die, abs=0.2)  # the two level the frame in other ways
    plain, with_die = scores("--classes", ",".join(CLASSES))
    assert plain != with_die


def test_a_users_mesh_goes_through_simulate_train_and_evaluate(cli, tmp_path):
    trimesh.creation.capsule(120, 20).export(tmp_path / "bar.stl")
    mesh = ["--mesh", tmp_path / "bar.stl"]
    assert cli("simulate", "forging", *mesh, "--count", 4, "--out", tmp_path / "frames")[0] == 0
    assert (
        cli(
            "train",
            "forging",
            *mesh,
            "--steps",
            2,
            "--batch",
            2,
            "--rate",
            1e-4,
            "--out",
            tmp_path / "m",
        )[0]
        == 0
    )
    assert (
        load_model(PBNet, tmp_path / "m").training["data"]["started_from"]
        == load_model(PBNet, None).sha256
    )
    read, made = (
        json.loads(cli("evaluate", "forging", *source, "--json")[1])
        for source in (["--data", tmp_path / "frames"], [*mesh, "--count", 4])
    )
    assert read["iou"] == pytest.approx(made["iou"])
    assert "--force" in cli("train", "forging", *mesh, "--out", tmp_path / "m")[2]


def test_holes_use_the_same_commands(cli, tmp_path):
    trimesh.creation.annulus(10, 30, 2, sections=128).export(tmp_path / "washer.stl")
    assert (
        cli(
            "simulate",
            "holes",
            "--mesh",
            tmp_path / "washer.stl",
            "--count",
            2,
            "--out",
            tmp_path / "scans",
        )[0]
        == 0
    )
    assert (
        cli(
            "train",
            "holes",
            "--data",
            tmp_path / "scans",
            "--steps",
            3,
            "--rate",
            1e-4,
            "--out",
            tmp_path / "m",
        )[0]
        == 0
    )
    assert load_model(CHBSNet, tmp_path / "m").training["steps"] == 3
    scores = json.loads(
        cli("evaluate", "holes", "--data", tmp_path / "scans", "--model", tmp_path / "m", "--json")[
            1
        ]
    )
    assert (
        scores["holes"],
        scores["ours"]["recall_percent"],
        scores["ours"]["AD(r)_mm"] < 0.05,
    ) == (2, 100, True)
