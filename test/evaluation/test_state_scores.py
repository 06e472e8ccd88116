import json

import pytest


@pytest.mark.parametrize("frames", ["ordinary", "bad", "occupancy"])
def test_a_simulated_press_is_taught_and_judged_rightly(cli, frames):
    options = "--seed", 100, "--families", "rod", "--count", 12, "--points", 100_000
    code, out, _ = cli(
        "evaluate", "seats", "--frames", frames, *options, "--teaching-frames", 2, "--json"
    )
    scores = json.loads(out)
    assert (code, scores["right"], scores["untaught"]) == (0, 1, {})
    assert scores["frames"] == (16 if frames == "occupancy" else 12)
