"""Linear least squares that outliers do not move: reweighted by Tukey's biweight."""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.jit import njit

TUKEY = 4.685  # sigmas past which a residual has no weight; 95 % efficient on Gaussian noise


@njit(cache=True, nogil=True)
def robust_sigma(residuals: Array) -> float:
    """A standard deviation from the median residual."""
    return float(1.4826 * np.median(np.abs(residuals)))


@njit(cache=True, nogil=True)
def weighted_fit(design: Array, measured: Array, weights: Array, ridge: float) -> Array:
    """Solves the normal equations by elimination, which at this size is faster than LAPACK."""
    terms = len(design)
    system = np.zeros((terms, terms + 1))
    for row in range(terms):
        system[row, row] = ridge
        for i in range(len(measured)):
            weighted = weights[i] * design[row, i]
            system[row, terms] += weighted * measured[i]
            for column in range(terms):
                system[row, column] += weighted * design[column, i]
    for pivot in range(terms):
        for row in range(terms):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(terms + 1):
                system[row, column] -= factor * system[pivot, column]
    return np.array([system[k, terms] / system[k, k] for k in range(terms)])


@njit(cache=True, nogil=True)
def robust_fit(
    design: Array, measured: Array, scale: float, least: float, ridge: float, rounds: int
) -> tuple[Array, Array, Array]:
    """Coefficients, residuals and weights, for a `design` (terms, N).

    It starts from zero with residuals of about `scale`, or with equal weights if that is infinite.
    The scale then shrinks toward the residuals' own, and never below `least`.
    """
    residuals = measured.copy()
    for _ in range(rounds):
        weights = np.maximum(1 - (residuals / (TUKEY * scale)) ** 2, 0) ** 2
        solved = weighted_fit(design, measured, weights, ridge)
        for i in range(len(measured)):
            residuals[i] = measured[i]
            for term in range(len(design)):
                residuals[i] -= solved[term] * design[term, i]
        slowly = scale / 3 if np.isfinite(scale) else 0.0
        scale = max(min(robust_sigma(residuals), scale), slowly, least)
    return solved, residuals, weights
