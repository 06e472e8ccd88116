import numpy as np
import pytest
import shapes

from forge_perception.errors import CloudError
from forge_perception.holes.scan.collector import Scan
from forge_perception.holes.scan.inspection import inspect_scan

GOOD = shapes.plate()
BAD = shapes.plate([(x, y, r + 0.0004) for x, y, r in shapes.HOLES], seed=1)


@pytest.fixture
def judge(inspector, tmp_path):
    (tmp_path / "n.csv").write_text(shapes.nominals_text())

    def judge(*surfaces, nominals=str(tmp_path / "n.csv")):
        pieces = tuple(Scan(k, "base", points) for k, points in enumerate(surfaces))
        scan = Scan(len(pieces), "base", pieces=pieces)
        return inspect_scan(inspector, scan, "", None, nominals=nominals)[1]

    return judge


def test_a_good_surface_does_not_hide_a_bad_one(judge):
    assert [judge(*both).verdict for both in ((BAD, GOOD), (GOOD, BAD))] == ["fail", "fail"]
    with pytest.raises(CloudError, match="disagree about the hole"):
        judge(BAD, GOOD, nominals="")


def test_a_part_that_was_scanned_twice_need_not_lie_in_one_place(judge):
    assert judge(GOOD, GOOD + np.float32([0.003, 0, 0])).verdict == "pass"


def test_surfaces_that_each_show_some_of_the_holes_are_judged_together(judge):
    inspection = judge(GOOD[GOOD[:, 0] < 0.05], GOOD[GOOD[:, 0] >= 0.05])
    assert (inspection.verdict, max(shapes.errors(inspection.holes)) < 0.04) == ("pass", True)
