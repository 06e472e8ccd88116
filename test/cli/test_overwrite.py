from argparse import Namespace
from pathlib import Path

import pytest

from forge_perception.cli.batch import Batch
from forge_perception.errors import ForgeError


def batch_of(folder, count):
    for k in range(count):
        (folder / f"{k}.ply").touch()
        (folder / f"{k}.json").touch()
    return Batch(Namespace(inputs=[folder], out=folder, force=True, grid_pitch=None), [".json"])


def test_the_check_looks_at_a_file_only_a_few_times(tmp_path, monkeypatch):
    batch, looks, stat = batch_of(tmp_path, 50), [], Path.stat
    monkeypatch.setattr(Path, "stat", lambda path, **how: looks.append(path) or stat(path, **how))
    for path in batch.paths:
        batch.stem(path, None)
    assert 50 <= len(looks) < 5 * 50


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_under_another_name_is_never_overwritten(tmp_path, link):
    batch = batch_of(tmp_path, 2)
    (tmp_path / "0.json").unlink()
    link(tmp_path / "0.json", tmp_path / "1.ply")
    with pytest.raises(ForgeError, match="is an input"):
        batch.stem(batch.paths[0], None)
