from importlib.util import find_spec

import pytest


@pytest.mark.parametrize("more", [[], ["--no-ros"]])
def test_the_demo_agrees_with_the_simulators_truth(cli, tmp_path, more):
    code, out, _ = cli("demo", "--out", tmp_path, *more)
    assert (code, "hole_inspector: pass" in out) == (0, True), out
    assert ("over DDS" in out) == (not more and bool(find_spec("rclpy")))
    assert {"forging.png", "holes.png"} <= {path.name for path in tmp_path.iterdir()}
