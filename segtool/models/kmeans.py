"""k-means, for starts and vocabularies. A kernel, because importing scipy's costs more than running this."""

import numpy as np

from segtool.runtime.jit import floats, kernel


@kernel
def _nearest(points: np.ndarray, centres: np.ndarray, labels: np.ndarray, best: np.ndarray) -> None:
    dimensions, count = points.shape
    distance = np.empty(512, np.float32)
    for start in range(0, count, 512):
        n = min(512, count - start)
        label, least = labels[start : start + n], best[start : start + n]
        for k in range(len(centres)):
            for i in range(n):
                distance[i] = 0
            for d in range(dimensions):
                row, centre = points[d, start : start + n], centres[k, d]
                for i in range(n):
                    distance[i] += (row[i] - centre) * (row[i] - centre)
            for i in range(n):
                held = label[i]
                label[i] = np.int32(k) if distance[i] < least[i] else held
                least[i] = min(least[i], distance[i])


@kernel
def _recentre(points: np.ndarray, weights: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    counts, sums = np.zeros(len(centres)), np.zeros(centres.shape)
    for i in range(len(labels)):
        counts[labels[i]] += weights[i]
        for d in range(len(points)):
            sums[labels[i], d] += weights[i] * points[d, i]
    for k in range(len(centres)):
        for d in range(len(points) if counts[k] else 0):
            centres[k, d] = sums[k, d] / counts[k]


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of the (D, N) points' nearest centre, and its squared distance."""
    labels, best = np.zeros(points.shape[1], np.int32), np.full(points.shape[1], np.inf, np.float32)
    _nearest(floats(points), floats(centres), labels, best)
    return labels, best


def lloyd(points: np.ndarray, weights: np.ndarray, labels: np.ndarray, count: int, rounds: int) -> np.ndarray:
    """(K, D) centres of weighted points: those of `labels`, and then of the nearest points, until they stay."""
    points, labels = floats(points), labels.astype(np.int32)
    centres = np.repeat(points[None, :, 0], count, axis=0)
    _recentre(points, weights, labels, centres)
    for _ in range(rounds - 1):
        before, labels = labels, nearest(points, centres)[0]
        if np.array_equal(before, labels):
            break
        _recentre(points, weights, labels, centres)
    return centres


def thin(points: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` of the (D, N) points."""
    count = points.shape[1]
    return points if count <= limit else points.take(np.sort(rng.choice(count, limit, replace=False)), axis=1)


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator, rounds: int = 10) -> np.ndarray:
    """Up to `count` centres, (K, D), seeded by k-means++; fewer if the points have fewer distinct values."""
    points = floats(points)
    seeds = [points[:, rng.integers(points.shape[1])]]
    distance = nearest(points, seeds[0][None])[1]
    while len(seeds) < count and distance.max() > 1e-9:
        running = np.cumsum(distance, dtype=float)
        seeds.append(points[:, np.searchsorted(running, rng.random() * running[-1])])
        distance = np.minimum(distance, nearest(points, seeds[-1][None])[1])
    return lloyd(points, np.ones(points.shape[1]), nearest(points, np.array(seeds))[0], len(seeds), rounds)
