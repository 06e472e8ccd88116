import numpy as np
import pytest
import shapes


def measured(inspector, edge, seed=0, **more):
    """The one hole whose radius at each angle is `edge(angle)`."""
    points = shapes.relief(
        lambda p: np.where(abs(p) > edge(np.angle(p * np.exp(1j * seed))), 0, np.nan),
        low=(-0.02, -0.02),
        high=(0.02, 0.02),
        seed=seed,
        **more,
    )
    (hole,) = inspector.inspect(points).holes
    return hole


@pytest.mark.parametrize("seed", range(12))
def test_a_round_hole_has_one_size(inspector, seed):
    radius = 0.0022 * 1.17**seed
    hole = measured(inspector, lambda _: radius, seed)
    assert (hole.pin, hole.min_size, hole.max_size) == pytest.approx([2 * radius] * 3, abs=4e-5)
    assert hole.unseen == 0


@pytest.mark.parametrize("seed", range(4))
def test_an_oval_has_its_two_axes(inspector, seed):
    hole = measured(inspector, lambda a: 1 / np.hypot(np.cos(a) / 0.0029, np.sin(a) / 0.0031), seed)
    sizes = hole.pin, hole.min_size, hole.max_size
    assert sizes == pytest.approx((0.0058, 0.0058, 0.0062), abs=2.5 * hole.size_sigma)
    assert hole.size_sigma < 4e-5


@pytest.mark.parametrize("seed", range(4))
def test_three_lobes_have_one_two_point_size_and_a_smaller_pin(inspector, seed):
    hole = measured(inspector, lambda a: 0.005 + 0.00012 * np.cos(3 * a), seed)
    assert (hole.pin, hole.min_size, hole.max_size) == pytest.approx(
        (0.00976, 0.01, 0.01), abs=6e-5
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("reach", "width"), [(0.002, 0.004), (0.002, 0.0005), (0.0004, 0.001)])
def test_a_tab_stops_the_pin(inspector, reach, width, seed):
    hole = measured(inspector, lambda a: 0.011 - reach * (abs(a) * 0.011 < width / 2), seed)
    assert (hole.pin, hole.min_size) == pytest.approx([0.022 - reach] * 2, abs=0.00016)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("reach", "width"), [(0.003, 0.003), (0.002, 0.0007), (0.0004, 0.002)])
def test_a_notch_is_rim_that_was_not_seen(inspector, reach, width, seed):
    hole = measured(inspector, lambda a: 0.011 + reach * (abs(a) * 0.011 < width / 2), seed)
    assert 0 < hole.unseen < width + 0.0003


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("lobes", [9, 14])
def test_fine_lobes_are_measured_or_are_within_the_uncertainty(inspector, lobes, seed):
    hole = measured(inspector, lambda a: 0.004 + 0.00011 * np.cos(lobes * a), seed)
    assert hole.pin - 2 * hole.size_sigma < 0.0079  # the true pin is 7.78 mm


@pytest.mark.parametrize("seed", range(4))
def test_points_of_the_wall_and_single_dropouts_are_no_faults(inspector, seed):
    rng = np.random.default_rng(seed)

    def height(p):
        on_wall = (abs(p) > 0.00485) & (p.real > 0.003)
        face = np.where(rng.random(p.shape) < 0.02, np.nan, 0)
        wall = np.where(on_wall, rng.uniform(-0.003, -0.0001, p.shape), np.nan)
        return np.where(abs(p) > 0.005, face, wall)

    (hole,) = inspector.inspect(shapes.relief(height, 0.0002, (-0.02, -0.02), (0.02, 0.02))).holes
    assert (hole.inside, hole.unseen) == ("void", 0)
    assert hole.pin == pytest.approx(0.01, abs=5e-5)
