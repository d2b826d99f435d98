"""How badly Gaussian classes fit the pixels that they are given, so that a wrong map does not pass for a sure one."""

import numpy as np

from segtool.features.bands import paired, valid_only
from segtool.fitting.grid import FitGrid
from segtool.models.gaussian import Gaussians


def misfit_of(grid: FitGrid, labels: np.ndarray, gaussians: Gaussians) -> float:
    """From 0 to 1: the share of pixels far outside their class, and half of what varies slowly within the classes."""
    points, own = paired(valid_only(grid.planes, grid.valid), labels[grid.valid])
    dimensions, peaks = len(points), gaussians.log_likelihood(gaussians.means.T).diagonal()
    distances = 2 * (peaks[own] - gaussians.log_likelihood(points)[own, np.arange(len(own))])
    # Wilson and Hilferty's 99.9% point of chi-squared.
    far = dimensions * (1 - 2 / (9 * dimensions) + 3.09 * np.sqrt(2 / (9 * dimensions))) ** 3
    return float(1 - (1 - max(np.mean(distances > far) - 0.002, 0)) * (1 - grid.residuals.shading / 2))
