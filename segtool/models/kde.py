"""Classes as kernel density estimates."""

import numpy as np

from segtool.image.moments import Moments
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin
from segtool.models.mixture import Mixtures, by_class

KERNELS = 32


def _kernel_density(points: np.ndarray, rng: np.random.Generator) -> Gaussians:
    """Scott's bandwidth. Nearby examples share a kernel, which is widened by their spread."""
    points = thin(points, 4000, rng)
    dimensions, count = points.shape
    bandwidth = points.var(axis=1) * count ** (-2 / (dimensions + 4)) + VARIANCE_FLOOR + 0.01 / count
    labels = nearest(points, kmeans(points, KERNELS, rng, rounds=3))[0]
    bins = Moments.of(points, labels, KERNELS)
    bins = bins.pick(bins.count > 0)
    variances = bandwidth + np.diagonal(bins.covariance, axis1=1, axis2=2)
    return Gaussians(bins.mean, variances[:, None] * np.eye(dimensions), np.log(bins.count / count))


def fit(points: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator) -> Mixtures:
    return by_class(lambda own: _kernel_density(own, rng), points, labels, classes)
