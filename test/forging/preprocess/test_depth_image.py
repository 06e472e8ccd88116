import numpy as np
import pytest
from scipy import ndimage

from forge_perception.forging.preprocess.depth_image import DepthImage, ray_grid
from forge_perception.forging.preprocess.voxels import euclidean_clusters, voxel_means


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_the_connected_voxels(seed):
    points = np.random.default_rng(seed).uniform(-1, 1, (300, 3))
    cells = tuple(np.floor(points / 0.15).astype(int).T + 7)
    filled = np.zeros((14, 14, 14), bool)
    filled[cells] = True
    labels = ndimage.label(filled, np.ones((3, 3, 3)))[0][cells]
    groups = euclidean_clusters(points, 0.15)
    assert sorted(map(sorted, groups)) == sorted(
        sorted(np.flatnonzero(labels == k)) for k in set(labels)
    )
    assert list(map(len, groups)) == sorted(map(len, groups), reverse=True)
    assert len(voxel_means(points, 0.15)) == filled.sum()


@pytest.mark.parametrize("kept", [1.0, 0.1])
def test_an_image_knows_its_pitch_and_its_area_whatever_the_order(kept):
    x, y = np.mgrid[-0.3:0.3:0.002, -0.2:0.2:0.002].reshape(2, -1)
    wall = np.column_stack([x, y, np.full(len(x), 1.5)]) + np.random.default_rng(1).normal(
        0, 1e-6, (len(x), 3)
    )
    grid = ray_grid(wall)
    points = np.random.default_rng(0).permutation(wall)[: int(len(wall) * kept)]
    invalid = [[np.nan, 0, 1], [0, 0, -1], [0, 0, np.inf], [np.inf, 0, 1]]
    image, turned = (
        DepthImage.of(each, grid) for each in (points, np.vstack([points[::-1], invalid]))
    )
    np.testing.assert_array_equal(image.points, turned.points)
    np.testing.assert_array_equal(points[image.source], image.points)
    assert image.pitch_at(1.5) == pytest.approx(0.002 / np.sqrt(kept), rel=0.05)
    assert image.area_of(np.arange(len(image.points))) == pytest.approx(0.24, rel=0.08)
