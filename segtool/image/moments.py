"""Counts, means and scatter of classes: what Gaussian models and reports are made from."""

from typing import NamedTuple

import numpy as np

FEW_DIMENSIONS = 4  # with more, sorting the points costs less than BLAS saves


class Moments(NamedTuple):
    count: np.ndarray  # type: ignore[assignment]  # (K,); it hides tuple.count
    mean: np.ndarray  # (K, D)
    scatter: np.ndarray  # (K, D, D), about the mean, so that a large offset costs no precision

    @classmethod
    def empty(cls, classes: int, dimensions: int) -> Moments:
        return cls(np.zeros(classes), np.zeros((classes, dimensions)), np.zeros((classes, dimensions, dimensions)))

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, classes: int) -> Moments:
        """Of (D, N) points with hard labels; labels from `classes` up are ignored."""
        moments = cls.empty(classes, len(points))
        if len(points) <= FEW_DIMENSIONS and points.dtype == np.float32:
            from segtool.image.sums import accumulate  # numba, which commands that only read results do without

            accumulate(np.require(points, None, ["C", "W"]), np.require(labels, np.uint16, ["C", "W"]), *moments)
            return moments
        order = np.argsort(labels.astype(np.uint16), kind="stable")
        counts = np.bincount(labels, minlength=classes)[:classes]
        for k, members in enumerate(np.split(order, np.cumsum(counts))[:classes]):
            if len(members):
                chosen = points.take(members, axis=1).astype(float)
                moments.count[k], moments.mean[k] = len(members), chosen.mean(axis=1)
                chosen -= moments.mean[k][:, None]
                moments.scatter[k] = chosen @ chosen.T
        return moments

    @classmethod
    def weighted(cls, points: np.ndarray, weights: np.ndarray) -> Moments:
        """Of (D, N) points with (K, N) weights."""
        points, weights = points.astype(float), weights.astype(float)
        count = weights.sum(axis=1)
        mean = weights @ points.T / np.maximum(count, 1e-300)[:, None]
        centred = (points - centre[:, None] for centre in mean)
        return cls(count, mean, np.array([(x * w) @ x.T for x, w in zip(centred, weights, strict=True)]))

    @property
    def covariance(self) -> np.ndarray:
        return self.scatter / np.maximum(self.count, 1e-300)[..., None, None]

    def joined(self, other: Moments) -> Moments:
        """Each class together with its partner in `other`; broadcasts."""
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1e-300)
        between = (self.count * share)[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return Moments(count, self.mean + share[..., None] * gap, self.scatter + other.scatter + between)

    def pick(self, classes: object) -> Moments:
        return Moments(*(part[classes] for part in self))  # type: ignore[call-overload]
