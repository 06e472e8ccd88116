"""Installs in which Numba, or ROS, would not start by itself."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from forge_perception import scratch

KERNEL = """from forge_perception.jit import njit

@njit(cache=True)
def twice(x):
    return 2 * x
"""
RUN = "import kernel; print(kernel.twice(21), len(kernel.twice.stats.cache_hits))"


@pytest.fixture
def run(tmp_path):
    """A program's output and errors. Its home is a file, which not even root can write into."""
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    usual = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    own = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}

    def started(program=RUN):
        command = [sys.executable, "-B", "-c", program]
        done = subprocess.run(
            command, cwd=tmp_path, env=usual | own, capture_output=True, text=True
        )
        return done.stdout.strip(), done.stderr

    return started


def test_a_read_only_install_and_home_cache_in_the_scratch_folder(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert [run(), run()] == [("42 0", ""), ("42 1", "")]


def test_with_nowhere_to_write_it_runs_and_says_so(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    out, errors = run(f"import tempfile; tempfile.tempdir = 'home'; {RUN}")
    assert out == "42 0"
    assert "NUMBA_CACHE_DIR" in errors


def test_a_full_disk_runs_no_stale_code_and_a_cut_cache_heals(run, tmp_path):
    assert run() == ("42 0", "")
    (tmp_path / "kernel.py").write_text(KERNEL.replace("2 * x", "x + 100"))
    out, errors = run(f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (3000, 3000)); {RUN}")
    assert out == "121 0"
    assert "cannot be cached" in errors
    assert run() == ("121 0", "")
    for path in tmp_path.glob("__pycache__/*.nbi"):
        path.write_bytes(b"")
    assert [run(), run()] == [("121 0", ""), ("121 1", "")]


def test_an_old_coverage_is_no_obstacle_and_stays_importable(run, tmp_path):
    (tmp_path / "coverage.py").write_text("types, version = object(), '7.4.4'")
    assert run(f"{RUN}; import coverage; print(coverage.version)") == ("42 0\n7.4.4", "")


def test_a_library_that_fails_to_load_is_shown_as_the_cause(run, tmp_path):
    (tmp_path / "numba.py").write_text("raise AttributeError('no attribute Tracer')")
    last = run("from forge_perception import read_cloud")[1].splitlines()[-1]
    assert last.startswith("ImportError")
    assert "no attribute Tracer" in last


def test_a_scratch_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    usual = scratch.scratch_folder.__wrapped__()
    assert scratch.scratch_folder.__wrapped__() == usual
    usual.chmod(0o777)
    assert scratch.scratch_folder.__wrapped__() != usual


def test_ros_logs_elsewhere_only_if_it_must(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"ROS_HOME": str(tmp_path)})
    monkeypatch.setattr(scratch, "scratch_folder", lambda: tmp_path / "scratch")
    scratch.keep_ros_log_writable()
    assert "ROS_LOG_DIR" not in os.environ
    (tmp_path / "file").touch()
    os.environ["ROS_HOME"] = str(tmp_path / "file")
    scratch.keep_ros_log_writable()
    assert Path(os.environ["ROS_LOG_DIR"]).parent == tmp_path / "scratch"
