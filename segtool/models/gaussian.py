"""Gaussian class models of full covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segtool.image.moments import Moments
from segtool.runtime.jit import floats, kernel

# Features have about unit spread, so this floor keeps flat and saturated classes finite at any scale.
VARIANCE_FLOOR = 1e-6


@kernel
def _log_densities(
    points: np.ndarray, means: np.ndarray, whiteners: np.ndarray, peaks: np.ndarray, out: np.ndarray
) -> None:
    dimensions, count = points.shape
    centred, along = np.empty((dimensions, 512), np.float32), np.empty(512, np.float32)
    for start in range(0, count, 512):
        n = min(512, count - start)
        for k in range(len(means)):
            total, peak = out[k, start : start + n], peaks[k]
            for i in range(n):
                total[i] = peak
            for d in range(dimensions):
                row, own, mean, weight = points[d, start : start + n], centred[d], means[k, d], whiteners[k, d, d]
                for i in range(n):
                    own[i] = row[i] - mean
                    along[i] = weight * own[i]
                for e in range(d):
                    other, weight = centred[e], whiteners[k, d, e]
                    for i in range(n if weight else 0):
                        along[i] += weight * other[i]
                for i in range(n):
                    total[i] = max(total[i] - np.float32(0.5) * along[i] * along[i], np.float32(-1e30))


@dataclass
class Gaussians:
    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D, D)
    log_weights: np.ndarray  # (K,)

    @classmethod
    def from_moments(cls, moments: Moments, pooling: float = 0.0) -> Gaussians:
        """`pooling` draws each covariance toward the common one; a class of few pixels is drawn further."""
        count, dimensions = moments.count[:, None, None], moments.mean.shape[1]
        common = moments.scatter.sum(axis=0) / max(count.sum(), 1)
        own = (1 - pooling) * count**2 / (count**2 + (dimensions + 1) ** 2)
        covariances = own * moments.covariance + (1 - own) * common
        # The floor grows with a wide class, whose rounding errors would otherwise swamp it.
        covariances += VARIANCE_FLOOR * np.maximum(covariances.max(axis=(1, 2), keepdims=True), 1) * np.eye(dimensions)
        return cls(moments.mean, covariances, np.where(moments.count > 0, 0.0, -1e30))

    def fits(self, dimensions: int, classes: int) -> bool:
        shapes = self.means.shape, self.covariances.shape, self.log_weights.shape
        return shapes == ((classes, dimensions), (classes, dimensions, dimensions), (classes,))

    @cached_property
    def _factors(self) -> tuple[np.ndarray, ...]:
        lower = np.linalg.cholesky(self.covariances)
        peaks = self.log_weights - np.log(np.diagonal(lower, axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(axis=1)
        return tuple(np.array(part, np.float32, order="C") for part in (self.means, np.linalg.inv(lower), peaks))

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        out = np.empty((len(self.means), points.shape[1]), np.float32)
        _log_densities(floats(points), *self._factors, out)
        return out


def fit(points: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator) -> Gaussians:
    return Gaussians.from_moments(Moments.of(points, labels, classes))
