import os
from pathlib import Path

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("FORGE_REFERENCE_DATA")):
        pytest.skip("FORGE_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def segmenter():
    from forge_perception import Segmenter

    return Segmenter()


@pytest.fixture(scope="session")
def inspector():
    from forge_perception import HoleInspector

    return HoleInspector(edge_sigma=2e-6)  # calibrated


@pytest.fixture(scope="session")
def cell():
    from forge_perception.sim.cell import SimulatedCell
    from forge_perception.sim.settings import CellSettings

    return SimulatedCell(CellSettings())


@pytest.fixture(scope="session")
def cell_files(tmp_path_factory):
    from forge_perception.cli import main

    folder = tmp_path_factory.mktemp("cell")
    assert main(["simulate", "cell", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command, and gives its exit code, standard output and standard error."""
    from forge_perception.cli import main

    def run(*arguments):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        return code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def die_file(tmp_path_factory):
    """Of the press in presses.py."""
    import presses

    path = tmp_path_factory.mktemp("die") / "die.npz"
    presses.taught_die().write(path)
    return path


@pytest.fixture(scope="session")
def taught(die_file):
    from forge_perception import Segmenter

    return Segmenter(die=die_file)
