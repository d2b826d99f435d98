"""The mixture of classes and outliers, and its two EM steps.

    p(x) = sum_k share_k N(x | mean_k, variance_k I) + a flat density

The variances are held nearly alike. Shading and soft edges belong to no class, and in a free mixture whichever class
took most of them would take all.
"""

import numpy as np

from segtool.image.moments import Moments
from segtool.models.class_model import softmax
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians

ROUNDS = 12  # always, since a test for stopping would make the answer jump
SETTLED = 0.005  # the share of the pixels that the last round may move
POOLING = 0.75  # the pooled variance's part in each class's, on a logarithmic scale
OUTLYING = 3.5  # deviations from a class, in one dimension, at which the flat density takes over
LEAST_WEIGHT = 0.02  # of an outlier, so that a small and widely spread class keeps its place


def maximise(points: np.ndarray, responsibilities: np.ndarray) -> Gaussians:
    """The M-step, for (D, N) points with (K, N) weights."""
    counts, dimensions = responsibilities.sum(axis=1) + 1e-30, len(points)
    means, shares = responsibilities @ points.T / counts[:, None], counts / counts.sum()
    squares = sum((row - own[:, None]) ** 2 for row, own in zip(points, means.T.astype(points.dtype), strict=True))
    variances = (responsibilities * squares).sum(axis=1) / counts / dimensions + VARIANCE_FLOOR
    variances = variances ** (1 - POOLING) * (shares @ variances) ** POOLING
    return Gaussians(means, variances[:, None, None] * np.eye(dimensions), np.log(shares))


def flat_density(start: Gaussians) -> float:
    """Its logarithm. It stays as the `start` sets it, or the classes would shrink until all else was an outlier."""
    dimensions, shares = start.means.shape[1], np.exp(start.log_weights)
    peak = np.log(shares[shares > 1e-9].min()) - dimensions / 2 * np.log(2 * np.pi * start.covariances.max())
    return float(peak - (np.sqrt(dimensions) - 1 + OUTLYING) ** 2 / 2)


def expect(classes: Gaussians, points: np.ndarray, flat: float) -> np.ndarray:
    """The E-step: (K, N) responsibilities, which sum to less as a point is likelier to be an outlier."""
    each = classes.log_likelihood(points)
    sound = softmax(np.stack([each.max(axis=0), np.full(points.shape[1], flat, np.float32)]))[0]
    return softmax(each) * np.maximum(sound, LEAST_WEIGHT)


def fit_mixture(points: np.ndarray, counts: np.ndarray, labels: np.ndarray) -> tuple[Gaussians, bool]:
    """From first `labels` of denoised (D, N) points, each standing for so many pixels. Also whether it settled."""
    classes = maximise(points, weights := one_hot(labels) * counts)
    flat = flat_density(classes)
    for _ in range(ROUNDS):
        before, weights = weights, expect(classes, points, flat) * counts
        classes = maximise(points, weights)
    return classes, bool(np.abs(weights - before).sum() / 2 <= SETTLED * counts.sum())


def within(moments: Moments) -> float:
    """The variance within the classes, summed over the dimensions."""
    return float(np.trace(moments.scatter.sum(axis=0)) / moments.count.sum() + VARIANCE_FLOOR)


def one_hot(labels: np.ndarray) -> np.ndarray:
    """A row for each label that occurs."""
    return (labels == np.flatnonzero(np.bincount(labels))[:, None]).astype(np.float32)
