import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from forge_perception.cloud.transforms import apply, rigid
from forge_perception.holes.tolerance.alignment import find_placements
from forge_perception.holes.tolerance.hypotheses import Pattern


def drawing(rng, count, jitter):
    side = int(np.ceil(np.sqrt(count)))
    flat = np.mgrid[:side, :side].reshape(2, -1).T[:count] + rng.uniform(
        -jitter, jitter, (count, 2)
    )
    return Pattern(
        np.c_[flat * 0.012, np.zeros(count)],
        np.tile([0.0, 0, 1], (count, 1)),
        np.full(count, 0.005),
    )


def scanned(rng, pattern, rows):
    pose = rigid(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 1, 3))
    centers = apply(pose, pattern.centers[rows]) + rng.normal(0, 5e-5, (len(rows), 3))
    normals = pose[:3, 2] + rng.normal(0, 0.003, (len(rows), 3))
    return Pattern(centers, normals, pattern.diameters[rows])


@pytest.mark.parametrize("share", [1, 0.6, 0.25])
@pytest.mark.parametrize("count", [40, 300, 2000])
def test_any_part_of_an_irregular_pattern_is_matched_hole_for_hole(count, share):
    rng = np.random.default_rng(count)
    nominal = drawing(rng, count, 0.25)
    rows = rng.permutation(np.argsort(nominal.centers.sum(1))[: int(share * count)])
    (placement,), more = find_placements(nominal, scanned(rng, nominal, rows), None, False)
    assert placement.matches[rows].tolist() == list(range(len(rows)))
    assert (placement.count, more) == (len(rows), False)


@pytest.mark.parametrize("side", [3, 20, 44])
def test_a_square_grid_fits_in_four_ways_and_a_corner_of_it_in_many(side):
    rng = np.random.default_rng(side)
    nominal = drawing(rng, side**2, 0)
    placements, more = find_placements(
        nominal, scanned(rng, nominal, np.arange(side**2)), None, False
    )
    assert ([each.count for each in placements], more) == ([side**2] * 4, False)
    corner = np.flatnonzero(nominal.centers.max(1) < 0.006 * side)
    assert len(find_placements(nominal, scanned(rng, nominal, corner), None, False)[0]) >= 16
