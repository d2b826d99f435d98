"""A blurred edge between a dark and a bright class passes through the values of those between, and is none of them."""

import numpy as np

from segtool.features import filters
from segtool.models.kmeans import nearest

STEADYING = 0.7  # the blur under which slopes are read
REACH = 2.5  # in widths of the blur, to either side of an edge
STEEP = 0.6  # of a single step's peak slope; a real layer three widths thick stays below it
PEAK = np.sqrt(2 * np.pi)  # a blurred step's height over its width and peak slope


def slopes(planes: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steadied (D, z, y, x) planes, and their (2, D, z, y, x) gradient, which is 0 beside pixels left out."""
    steady = filters.blur(planes, STEADYING)
    gradient = np.array(filters.gradients(steady))
    return steady, gradient if valid.all() else gradient * (filters.blur(~valid, 1.0) < 1e-3)


def without_blends(planes: np.ndarray, valid: np.ndarray, means: np.ndarray, blur: float) -> np.ndarray:
    """Each pixel on a single step between two other classes takes the mean of the nearer."""
    steady, gradient = slopes(planes, valid)
    width, apart = np.hypot(blur, STEADYING), np.linalg.norm(means[:, None] - means, axis=2)
    height = np.sqrt((gradient * gradient).sum(axis=(0, 1))) * (width * PEAK / STEEP)
    z, y, x = np.nonzero(height > 2 * apart[apart > 0].min(initial=np.inf))
    along = gradient[:, :, z, y, x]
    along = along[:, (along * along).sum(axis=0).argmax(axis=0), np.arange(len(z))]
    down, across = np.rint(along * (REACH * width / np.hypot(*along))).astype(int)
    rows, columns = planes.shape[2] - 1, planes.shape[3] - 1
    before, own, after = (
        nearest(steady[:, z, np.clip(y + side * down, 0, rows), np.clip(x + side * across, 0, columns)], means)[0]
        for side in (-1, 0, 1)
    )
    between = np.maximum(apart[own, before], apart[own, after]) < apart[before, after]
    blend = between & (height[z, y, x] > apart[before, after])
    z, y, x, sides = z[blend], y[blend], x[blend], means[np.array([before[blend], after[blend]])]
    gaps, planes = np.linalg.norm(sides - steady[:, z, y, x].T, axis=2), planes.copy()
    planes[:, z, y, x] = sides[gaps.argmin(axis=0), np.arange(len(z))].T
    return planes
