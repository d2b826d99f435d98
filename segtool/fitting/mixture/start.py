"""The start, with no random draw: for each number of classes, the partition of least variance within them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from segtool.features.bands import principal_axes
from segtool.fitting.mixture.objective import CLOSE
from segtool.image.moments import Moments
from segtool.models.kmeans import lloyd, nearest

CELLS = 64  # of a histogram, for each deviation of one plane
VALUES = 2**17  # that go into one
BINS = 192
MOST_CLASSES = 24  # that are counted, or started from thresholds
ROUNDS = 12
ALIKE = 0.95  # of the pixels, on which two partitions agree if they are the same answer


class Histogram(NamedTuple):
    """Points that nearly coincide, as their mean and their summed weight. It makes every pixel affordable."""

    points: np.ndarray  # (D, cells)
    counts: np.ndarray

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray, weights: np.ndarray | None = None) -> Histogram:
        at = np.flatnonzero(valid)
        at = at[:: len(at) * len(planes) // VALUES | 1]
        points = planes.reshape(len(planes), -1).take(at, axis=1)
        side = np.sqrt(points.var(axis=1).sum()) * min(len(points), 3) / CELLS + 1e-9
        keys = 1_000_003 ** np.arange(len(points)) @ np.rint(points / side).astype(np.int64)
        _, cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(cells, row) / sizes for row in points], np.float32)
        return cls(means, 1.0 * sizes if weights is None else np.bincount(cells, weights.ravel()[at]))


class Partition(NamedTuple):
    labels: np.ndarray
    within: float  # the variance, summed over the dimensions
    rival: bool = False  # the other start ends at another partition that is nearly as good


def otsu(values: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Partition]:
    """Otsu's thresholds for 1 to `most` classes: the exact optimum over bins, by dynamic programming."""
    values = values - np.average(values, weights=counts)
    bins = ((values - values.min()) * (BINS / (np.ptp(values) * 1.0001 + 1e-30))).astype(np.intp)
    sizes, sums = (np.r_[0, np.bincount(bins, own, BINS).cumsum()] for own in (counts, counts * values))
    between = (sums - sums[:, None]) ** 2 / np.maximum(sizes - sizes[:, None], 1e-9)  # of a class from bin i up to j
    between[np.tril_indices(BINS + 1)] = -np.inf
    best, total, starts = between[0], counts @ values**2, list[np.ndarray]()
    for _ in range(most):
        cuts = [BINS]
        for start in reversed(starts):
            cuts.append(start[cuts[-1]])
        yield Partition(np.searchsorted(cuts[:0:-1], np.arange(BINS), "right")[bins], (total - best[-1]) / sizes[-1])
        options = best[:, None] + between
        starts.append(options.argmax(axis=0))
        best = options.max(axis=0)


def _polished(histogram: Histogram, labels: np.ndarray, classes: int) -> Partition:
    points, counts = histogram
    centres = lloyd(points, counts, labels, classes, ROUNDS if classes <= MOST_CLASSES else 1)
    labels, distances = nearest(points, centres)
    return Partition(labels, float(counts @ distances / counts.sum()))


def _split(histogram: Histogram, labels: np.ndarray, classes: int) -> np.ndarray:
    """Class number `classes` takes half of the one that holds most variance, along its widest direction."""
    points, counts = histogram
    gaps = points - lloyd(points, counts, labels, classes, 1)[labels].T
    members = np.flatnonzero(labels == np.bincount(labels, counts * (gaps * gaps).sum(axis=0)).argmax())
    scatter = Moments.weighted(gaps[:, members], counts[None, members]).scatter[0]
    labels = labels.copy()
    labels[members[np.linalg.eigh(scatter)[1][:, -1] @ gaps[:, members] > 0]] = classes
    return labels


def _is_rival(counts: np.ndarray, best: Partition, other: Partition) -> bool:
    if best is other or np.log((other.within + 1e-30) / (best.within + 1e-30)) > CLOSE:
        return False
    overlap = np.bincount(best.labels * MOST_CLASSES + other.labels, counts, MOST_CLASSES**2).reshape(MOST_CLASSES, -1)
    return bool(min(overlap.max(axis=axis).sum() for axis in (0, 1)) < ALIKE * counts.sum())


def partitions(histogram: Histogram, most: int) -> Iterator[Partition]:
    """For 1 to `most` classes, k-means from the better of two starts: Otsu's cuts of the first principal component, and
    a split of the partition before."""
    points, counts = histogram
    cuts = otsu(principal_axes(points, counts)[0] @ points.astype(float), counts, min(most, MOST_CLASSES))
    yield (best := _polished(histogram, next(cuts).labels, 1))
    for classes in range(2, most + 1):
        split = _polished(histogram, _split(histogram, best.labels, classes - 1), classes)
        cut = _polished(histogram, own.labels, classes) if (own := next(cuts, None)) else split
        best, other = sorted((cut, split), key=lambda each: each.within)
        yield best._replace(rival=_is_rival(counts, best, other))
