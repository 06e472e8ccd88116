import os
import subprocess
import sys

import pytest

from forge_perception.storage import write_together

NAMES = ("a.csv", "a.html", "a.json")
KILLED = """
import os, signal, sys
from pathlib import Path
from forge_perception.storage import write_together
synced = []
def fsync(file):
    synced.append(file)
    if len(synced) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
write_together({Path(name): b"new" for name in sys.argv[1:]})
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("unnamed", [True, False])
@pytest.mark.parametrize("earlier", [{}, dict.fromkeys(NAMES, b"old")])
@pytest.mark.parametrize("steps", [("fsync",), ("link", "rename")])
def test_a_failure_at_any_step_leaves_the_folder_as_it_was(
    tmp_path, monkeypatch, unnamed, earlier, steps
):
    write_together({tmp_path / name: data for name, data in earlier.items()})
    if not unnamed:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)

    def failing(real):
        def step(*arguments, **options):
            calls.append(real)
            if len(calls) == failed + 1:
                raise OSError("No space left on device")
            return real(*arguments, **options)

        return step

    for name in steps:
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for failed in range(10):  # noqa: B007
        calls = []
        try:
            write_together({tmp_path / name: b"new" for name in NAMES})
            break
        except OSError:
            assert contents(tmp_path) == earlier
    assert failed >= 3
    assert contents(tmp_path) == dict.fromkeys(NAMES, b"new")


@pytest.mark.skipif(sys.platform != "linux", reason="needs files without a name")
def test_a_writer_that_is_killed_leaves_nothing(tmp_path):
    paths = [tmp_path / name for name in NAMES]
    assert subprocess.run([sys.executable, "-c", KILLED, *paths], check=False).returncode == -9
    assert contents(tmp_path) == {}


def test_a_calibration_that_cannot_write_one_file_writes_none(cli, cell_files, tmp_path):
    (tmp_path / "die.png").mkdir()
    frame, out = cell_files / "empty_die.ply", tmp_path / "die.yaml"
    code, _, error = cli("calibrate", "die", frame, "--out", out, "--force")
    assert (code, "die.png" in error, os.listdir(tmp_path)) == (2, True, ["die.png"])
