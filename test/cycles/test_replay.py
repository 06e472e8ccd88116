import json

import presses
import shapes
from recordings import cloud, write_bag


def test_a_bags_repeated_and_late_frames_are_judged_as_a_node_would(cli, die_file, tmp_path):
    stamps, points = (0, 0, -60, 3), presses.frame()
    bag = write_bag(tmp_path / "b", [(k, "/in", cloud(points, s)) for k, s in enumerate(stamps)])
    results = json.loads(cli("segment", bag, "--die", die_file, "--json")[1])["results"]
    assert [each["state"] for each in results] == ["empty", "unknown", "unknown", "empty"]
    assert all(each["counts"] == results[0]["counts"] for each in results)


def test_a_bags_repeated_surface_gets_no_second_verdict(cli, tmp_path):
    bag = write_bag(tmp_path / "b", [(k, "/in", cloud(shapes.plate())) for k in range(2)])
    (tmp_path / "p.yaml").write_text("hole_inspector:\n  ros__parameters: {serial: 0042}")
    printed = cli("inspect", bag, "--params", tmp_path / "p.yaml", "--json")[1]
    first, second = json.loads(printed)["results"]
    assert (first["verdict"], first["serial"]) == ("measured", "0042")
    assert "repeated" in second["error"]
