import numpy as np
import pytest
import shapes


def tube(radius, face, beyond):
    return lambda p: np.where(abs(p) < radius, np.nan, np.where(abs(p) < radius + face, 0, beyond))


def perforated(radius, face, _):
    step = 2 * radius + face
    return lambda p: np.where(abs(p - step * np.round(p / step)) < radius, np.nan, 0)


@pytest.mark.parametrize(("part", "beyond"), [(tube, np.nan), (tube, -0.001), (perforated, None)])
def test_a_narrow_face_does_not_bias_the_diameter(inspector, part, beyond):
    rng, errors, sigmas = np.random.default_rng(0), [], []
    for seed in range(20):
        radius, pitch = rng.uniform(0.0022, 0.005), rng.uniform(0.0001, 0.0003)
        height = part(radius, max(0.001, 4 * pitch), beyond)
        points = shapes.relief(height, pitch, (-0.009, -0.009), (0.009, 0.009), seed)
        hole = min(inspector.inspect(points).holes, key=lambda each: np.linalg.norm(each.center))
        assert np.linalg.norm(hole.center) < 5e-5
        errors.append(hole.radius - radius)
        sigmas.append(hole.radius_sigma)
    assert abs(2 * np.mean(errors)) < 1e-5
    assert np.mean(np.abs(errors) < 2 * np.array(sigmas)) >= 0.9


def test_a_perforated_sheet_is_not_blended_with_the_table_just_under_it(inspector):
    def height(p):
        inside = (abs(p.real) < 0.0127) & (abs(p.imag) < 0.0127)
        return np.where(
            inside, np.nan_to_num(perforated(0.0035, 0.0011, None)(p), nan=-0.001), -0.001
        )

    holes = inspector.inspect(shapes.relief(height, 0.0002, (-0.02, -0.02), (0.02, 0.02))).holes
    np.testing.assert_allclose(
        [(h.center[2], h.diameter) for h in holes], [(0, 0.007)] * 9, 0, 4e-5
    )
