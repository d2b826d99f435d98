"""Telling an empty field from one with classes: noise alone can always be cut in two."""

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.fitting.discover import Discovery

SCALES = (0, 1.5, 3, 6)
# Doubling a blur that is wider than the grain leaves a quarter of the variance. Regions keep far more.
FADES = 0.42


def _is_gaussian(points: np.ndarray, sigma: float) -> bool:
    """Within three and a half standard errors for a field so blurred, and what photon counts add."""
    points = points - points.mean(axis=1, keepdims=True)
    points /= points.std(axis=1, keepdims=True) + 1e-9
    squares, error = points * points, np.sqrt(4 * np.pi * (sigma**2 + 2) / points.shape[1])
    skew, kurtosis = (squares * points).mean(axis=1), (squares * squares).mean(axis=1) - 3
    if not sigma:  # single pixels may have any tail, but two modes flatten them
        return bool(kurtosis.min() > -0.3 - 9 * error or np.abs(skew).max() > 0.5)
    return bool(np.abs(skew).max() < 0.3 + 5 * error and np.abs(kurtosis).max() < 0.3 + 9 * error)


def is_empty(state: Discovery) -> bool:
    """Whether the classes found are only the highs and lows of one stationary noise."""
    grid = state.grid
    if state.classes == 1 or (state.supported > 1 and grid.residuals.structure < 0.1):
        return False
    variances = []
    for sigma in SCALES:
        points = valid_only(filters.masked_blur(grid.planes[:3], grid.valid, sigma), grid.valid)
        if not _is_gaussian(points, sigma):
            return False
        variances.append(points.var(axis=1).sum())
    return state.supported == 1 or variances[-1] < FADES * variances[-2]
