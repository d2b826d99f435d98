"""Classes that are sums of Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from segtool.image.moments import Moments
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import kmeans, nearest, thin

COMPONENTS = 6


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


def by_class(
    fit_one: Callable[[np.ndarray], Gaussians], points: np.ndarray, labels: np.ndarray, classes: int
) -> Mixtures:
    absent = Gaussians.from_moments(Moments.empty(1, len(points)))
    parts = [fit_one(points[:, labels == k]) if (labels == k).any() else absent for k in range(classes)]
    columns = zip(*((part.means, part.covariances, part.log_weights) for part in parts), strict=True)
    return Mixtures(Gaussians(*map(np.concatenate, columns)), np.array([len(part.means) for part in parts]))


def fit(points: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator) -> Mixtures:
    return by_class(lambda own: _mixture(own, rng), points, labels, classes)
