import numpy as np
import pytest
import shapes

CENTRE, RADIUS = complex(*shapes.HOLES[1][:2]), shapes.HOLES[1][2]
FILLINGS = {
    "blind": lambda p: abs(p) < RADIUS,
    "stepped": lambda p: (abs(p) < RADIUS) & (abs(p) > RADIUS - 0.0003),
    "slug": lambda p: (abs(p) < RADIUS) & (p.real > 0.002),
}


@pytest.fixture
def judge(inspector, tmp_path):
    def run(height, text=None, keep=lambda _: slice(None), **columns):
        (tmp_path / "n.csv").write_text(text or shapes.nominals_text(**columns))
        points = shapes.relief(height, 0.00025)
        return inspector.inspect(points[keep(points)], nominals=tmp_path / "n.csv")

    return run


def filled(kind, depth, table=np.nan):
    return lambda p: np.where(FILLINGS[kind](p - CENTRE), -depth, shapes.sheet(p, table))


@pytest.mark.parametrize("table", [np.nan, -0.002])
@pytest.mark.parametrize("depth", [0.0008, 0.0016])
@pytest.mark.parametrize("kind", FILLINGS)
def test_a_hole_that_is_not_through_never_passes(judge, kind, depth, table):
    result = judge(filled(kind, depth, table))
    assert (result.verdict, result.code) == ("undecided", "unexplained_floor")
    hole = result.holes[result.checks[1].hole]
    assert (hole.inside, hole.floor_depth) == ("floor", pytest.approx(depth, abs=5e-5))
    result = judge(filled(kind, depth, table), thickness=2)
    assert (result.verdict, result.code) == ("fail", "depth")


def test_a_dark_floor_is_a_floor_and_stray_points_are_not(judge):
    rng = np.random.default_rng(0)

    def dark(points):
        return (points[:, 2] > -0.0005) | (rng.random(len(points)) < 0.03)

    assert judge(filled("blind", 0.03), keep=dark).code == "unexplained_floor"
    strays = judge(lambda p: shapes.sheet(p, rng.uniform(-0.03, -0.001, p.shape)), keep=dark)
    assert strays.verdict == "pass"


@pytest.mark.parametrize("depth", [0.0007, 0.002, 0.03])
@pytest.mark.parametrize("tilt", [0, 0.02])
def test_a_good_sheet_on_a_table_passes(judge, depth, tilt):
    result = judge(lambda p: shapes.sheet(p, -depth - tilt * (p.real + 0.01)))
    assert result.verdict == "pass"
    assert {hole.inside for hole in result.holes} == {"support"}
    assert result.holes[0].floor_depth == pytest.approx(depth + 0.03 * tilt, abs=5e-5)


def test_a_table_that_a_sensor_blends_with_the_rim_is_still_a_table(judge):
    shifts = (np.mgrid[-2:3, -2:3].reshape(2, -1).T @ np.array([1, 1j])) * 0.00005
    result = judge(
        lambda p: np.mean([shapes.sheet(p + shift, -0.002) for shift in shifts], 0), tolerance=0.5
    )
    assert result.verdict == "pass"


def test_bars_over_a_table_and_its_own_holes_are_not_the_part(judge):
    def bench(p):
        table = np.where(abs(p - (0.105 + 0.05j)) < 0.0025, np.nan, -0.012)
        return shapes.sheet(p, np.where(abs(p.real - 0.025) < 0.006, -0.002, table))

    result = judge(bench)
    assert (result.verdict, len(result.holes)) == ("pass", 5)


def test_a_floor_seen_only_through_holes_and_pockets_needs_a_thickness(judge):
    def pocketed(p):
        pocket = (abs(p.real - 0.06) < 0.01) & (abs(p.imag - 0.05) < 0.01)
        beyond = (abs(p.real - 0.05) > 0.05) | (abs(p.imag - 0.04) > 0.04)
        return np.where(beyond, np.nan, np.where(pocket, -0.002, shapes.sheet(p, -0.002)))

    assert judge(pocketed).code == "unexplained_floor"
    assert judge(pocketed, thickness=2).verdict == "pass"


def test_the_far_side_of_a_curved_sheet_is_no_support(judge):
    result = judge(lambda p: filled("blind", 0.001)(p) - (p.real - 0.07) ** 2 / 2)
    assert result.checks[1].code == "unexplained_floor"


@pytest.mark.parametrize(
    ("depth", "verdict"),
    [(0.003, "pass"), (0.0025, "fail"), (0.0035, "fail"), (np.nan, "undecided")],
)
def test_a_hole_that_is_drawn_blind_needs_its_floor(judge, depth, verdict):
    lines = shapes.nominals_text(depth="").splitlines()
    lines[2] += "3"
    assert judge(filled("blind", depth), "\n".join(lines)).verdict == verdict


def test_a_rolled_edge_at_a_neighbours_level_does_not_make_it_the_support(judge):
    def height(p):
        beyond = (abs(p.real - 0.05) > 0.05) | (abs(p.imag - 0.04) > 0.04)
        rolled = (
            (abs(p - CENTRE) > RADIUS - 0.00025) & (abs(p - CENTRE) < RADIUS) & (p.real > 0.075)
        )
        return np.where(beyond | rolled, -0.0007, filled("blind", 0.005)(p))

    assert judge(height).checks[1].code == "unexplained_floor"


def test_a_ramp_whose_plane_cuts_a_floor_is_no_support(judge):
    def height(p):
        ramp = -0.005 + 0.05 * (p.real - CENTRE.real + 0.8 * RADIUS)
        return np.where(p.imag > 0.08, ramp, filled("blind", 0.005)(p))

    assert judge(height).checks[1].code == "unexplained_floor"
