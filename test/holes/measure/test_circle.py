import numpy as np
import pytest

from forge_perception.holes.measure.circle import Circle, fit_circle


def test_the_fit_that_gives_true_circles_matches_nists_reference_pairs(reference):
    pairs = sorted((reference / "nist_circles").rglob("*.ds"))
    assert len(pairs) == 32
    for path in pairs:
        circle = fit_circle(np.loadtxt(path, skiprows=1))
        expected = np.array(path.with_suffix(".fit").read_text().split(), float)
        np.testing.assert_allclose(
            [*circle.center, 2 * circle.radius], expected[[0, 1, 2, 6]], 0, 1e-6, err_msg=path.name
        )
        assert np.linalg.norm(np.cross(circle.normal, expected[3:6])) * circle.radius < 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_an_exact_arc_in_any_pose_gives_its_circle_back(seed):
    rng = np.random.default_rng(seed)
    true = Circle(rng.normal(0, 100, 3), rng.normal(size=3), rng.uniform(0.002, 0.06))
    circle = fit_circle(true.points(rng.uniform(0, rng.uniform(0.5, 6), 12)))
    np.testing.assert_allclose(
        [*circle.center, circle.radius], [*true.center, true.radius], 0, 1e-9
    )
