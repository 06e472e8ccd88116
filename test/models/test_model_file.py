import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapes
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from forge_perception import HoleInspector, Segmenter
from forge_perception.errors import ModelError
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.models.file import load_model, shipped

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_both_pipelines_run_frozen_torchscript(segmenter, inspector):
    for network in (segmenter.network, inspector.network):
        assert isinstance(network, torch.jit.ScriptModule)
        assert list(network.parameters()) == []
    assert sum(shipped(kind).stat().st_size for kind in ("pbnet", "chbs_net")) < 15e6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": "4"}, "format 4"),
        ({"network": "chbs_net"}, "holds chbs_net"),
        ({"architecture": '{"point_width": 8}'}, "do not match"),
    ],
)
def test_another_kind_of_model_is_refused(tmp_path, change, cause):
    with safe_open(shipped("pbnet"), "pt") as file:
        save_file(load_file(shipped("pbnet")), tmp_path / "m", file.metadata() | change)
    with pytest.raises(ModelError, match=cause):
        Segmenter(model=tmp_path / "m")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (1, [[0.04522, -0.05301, 0.01667], [0.05245, -0.05688, 0.04351]]),
        (2, [[0.29089, -0.18589, -0.04934], [0.28712, -0.18601, -0.04864]]),
    ],
)
@pytest.mark.parametrize("calibration", [[], [1, 0.01, 0, 0.02]])
def test_an_older_model_gives_the_scores_that_its_release_gave(version, expected, calibration):
    path = Path(__file__).parents[1] / f"stored/pbnet_format_{version}.safetensors"
    points = torch.tensor([[0.1, -0.2, 0.003, *calibration], [0.11, -0.2, -0.05, *calibration]])
    scores = load_model(PBNet, path).network(points, torch.zeros(2, dtype=torch.long))[0]
    np.testing.assert_allclose(scores.detach(), expected, atol=2e-5)


def test_a_missing_cut_or_pickled_file_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes(shipped("pbnet").read_bytes()[:-9])
    torch.save({}, tmp_path / "pickled")
    for name in ("absent", "cut", "pickled"):
        with pytest.raises(ModelError, match=name):
            Segmenter(model=tmp_path / name)


def test_an_export_runs_without_this_package_and_agrees_with_eager(cli, tmp_path):
    assert (
        cli("export", "forging", "--out", tmp_path / "m.pt")[0]
        == cli("export", "holes", "--out", tmp_path / "h.pt")[0]
        == 0
    )
    inputs = torch.from_numpy(shapes.die((0, 0, 0))[0]), torch.zeros(10_000, dtype=torch.long)
    torch.save((inputs, load_model(PBNet, None).network(*inputs)[0].detach()), tmp_path / "io")
    check = (
        "import torch; x, y = torch.load('io'); torch.jit.load('h.pt'); "
        "assert (torch.jit.load('m.pt')(*x)[0] - y).abs().max() < 0.01"
    )
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


@needs_cuda
def test_cuda_labels_agree_with_the_cpus_whatever_frame_came_before():
    cpu, cuda = Segmenter(device="cpu"), Segmenter(device="cuda")
    for count, billet in ((300_000, (0, 0, 0)), (3000, None), (19_000, (0.02, 0.1, 0.018))):
        points = shapes.die(billet, count)[0]
        assert np.mean(cpu.segment(points).labels == cuda.segment(points).labels) >= 0.999


@needs_cuda
def test_cuda_holes_agree_with_the_cpus():
    cpu, cuda = (
        HoleInspector(device=device).inspect(shapes.plate()).holes for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(
        [hole.radius for hole in cuda], [hole.radius for hole in cpu], 0, 1e-6
    )
