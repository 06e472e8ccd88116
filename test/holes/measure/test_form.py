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
