"""Random fields."""

import numpy as np
from numpy.random import Generator

from forge_perception.arrays import Array


def smooth_noise(rng: Generator, shape: tuple[int, ...], wavelength: float) -> Array:
    """A random field of about unit spread whose features are `wavelength` cells wide."""
    knots = [np.arange(int(size / wavelength) + 3) for size in shape]
    rows, columns = (
        np.exp(-(((np.arange(size)[:, None] / wavelength + 1 - knot) / 0.8) ** 2))
        for size, knot in zip(shape, knots, strict=True)
    )
    return np.asarray(rows @ rng.normal(size=(rows.shape[1], columns.shape[1])) @ columns.T)
