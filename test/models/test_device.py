import pytest
import torch

from forge_perception.errors import SettingsError
from forge_perception.models.script import choose_device
from forge_perception.settings import PipelineSettings


def test_a_gpu_without_kernels_is_passed_over_or_named(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution\nMore advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device(PipelineSettings(device="cpu")).type == "cpu"
    assert not caplog.text
    assert choose_device(PipelineSettings()).type == "cpu"
    assert "Using the CPU" in caplog.text
    assert "no kernel image" in caplog.text
    with pytest.raises(SettingsError, match=r"device is cuda, but .*no kernel image"):
        choose_device(PipelineSettings(device="cuda"))


def test_a_gpu_that_passes_the_trial_is_taken(monkeypatch):
    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device: ones(*shape))
    assert choose_device(PipelineSettings()).type == "cuda"
