"""Classes that are sums of Gaussians: fitted mixtures, and kernel density estimates."""

from dataclasses import dataclass

import numpy as np

from segtool.image.moments import Moments
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin

COMPONENTS = 6
KERNELS = 32


@dataclass
class Mixtures:
    components: Gaussians
    sizes: np.ndarray  # components of each class, which lie side by side

    def fits(self, dimensions: int, classes: int) -> bool:
        return len(self.sizes) == classes and self.components.fits(dimensions, int(self.sizes.sum()))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        out = np.empty((len(self.sizes), points.shape[1]), np.float32)
        for start in range(0, points.shape[1], 8192):
            terms = self.components.log_likelihood(points[:, start : start + 8192])
            for k, own in enumerate(np.split(terms, np.cumsum(self.sizes)[:-1])):
                top = own.max(axis=0)
                out[k, start : start + 8192] = top + np.log(np.exp(np.maximum(own - top, -30)).sum(axis=0))
        return out


def _mixture(points: np.ndarray, rng: np.random.Generator) -> Gaussians:
    points = thin(points, 4000, rng)
    count = int(np.clip(points.shape[1] // (10 * len(points)), 1, COMPONENTS))
    labels = nearest(points, kmeans(points, count, rng, rounds=5))[0]
    for _ in range(3):
        moments = Moments.of(points, labels, count)
        fitted = Gaussians.from_moments(moments, pooling=0.1)
        fitted.log_weights = fitted.log_weights + np.log(np.maximum(moments.count, 1) / points.shape[1])
        labels = fitted.log_likelihood(points).argmax(axis=0)
    return fitted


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


def fit_mixtures(points: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator, kde: bool) -> Mixtures:
    fit, absent = _kernel_density if kde else _mixture, Gaussians.from_moments(Moments.empty(1, len(points)))
    parts = [fit(points[:, labels == k], rng) if (labels == k).any() else absent for k in range(classes)]
    columns = zip(*((part.means, part.covariances, part.log_weights) for part in parts), strict=True)
    return Mixtures(Gaussians(*map(np.concatenate, columns)), np.array([len(part.means) for part in parts]))
