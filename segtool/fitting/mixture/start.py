"""The start, with no random draw: for each number of classes, the partition of least variance within them."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from segtool.features.bands import principal_axes
from segtool.fitting.mixture.objective import RIVAL, plausibility
from segtool.image.moments import Moments
from segtool.models.kmeans import lloyd, nearest

CELLS = 64  # of a histogram, for each deviation of one plane
VALUES = 2**17  # that go into one
BINS = 192
MOST_CLASSES = 24  # that are counted, or started from thresholds
ROUNDS = 20
CLEARLY = 0.95  # near ties are common; they go to the split, which a crop or a flip disturbs less
ALIKE = 0.95  # of the pixels, on which two partitions agree if they are one answer


class Histogram(NamedTuple):
    """Points that nearly coincide, as their mean and their summed weight. It makes every pixel affordable."""

    points: np.ndarray  # (D, cells)
    counts: np.ndarray

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray, weights: np.ndarray | None = None) -> Histogram:
        at = np.flatnonzero(valid)
        at = at[:: len(at) * len(planes) // VALUES | 1]
        points = planes.reshape(len(planes), -1).take(at, axis=1)
        side = np.sqrt(points.var(axis=1).sum()) * min(len(points), 3) ** 1.5 / CELLS + 1e-9
        keys = 1_000_003 ** np.arange(len(points)) @ np.rint(points / side).astype(np.int64)
        _, cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(cells, row) / sizes for row in points], np.float32)
        return cls(means, 1.0 * sizes if weights is None else np.bincount(cells, weights.ravel()[at]))


class Partition(NamedTuple):
    labels: np.ndarray
    within: float  # the variance, summed over the dimensions


def otsu(values: np.ndarray, counts: np.ndarray, most: int) -> Iterator[Partition]:
    """Otsu's thresholds for 1 to `most` classes: the exact optimum over bins, by dynamic programming."""
    values = values - np.average(values, weights=counts)
    bins = ((values - values.min()) * (BINS / (np.ptp(values) * 1.0001 + 1e-30))).astype(np.intp)
    sizes, sums = (np.r_[0, np.bincount(bins, own, BINS).cumsum()] for own in (counts, counts * values))
    between = (sums - sums[:, None]) ** 2 / np.maximum(sizes - sizes[:, None], 1e-9)  # of a class from bin i up to j
    between[np.tri(BINS + 1, dtype=bool)] = -np.inf
    best, total, starts = between[0], counts @ values**2, list[np.ndarray]()
    for more in range(most):
        if more:
            options = between + best[:, None]
            starts.append(options.argmax(axis=0))
            best = options[starts[-1], np.arange(BINS + 1)]
        cuts = [BINS]
        for start in reversed(starts):
            cuts.append(start[cuts[-1]])
        yield Partition(np.searchsorted(cuts[:0:-1], np.arange(BINS), "right")[bins], (total - best[-1]) / sizes[-1])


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


def partitions(histogram: Histogram, most: int) -> Iterator[list[Partition]]:
    """For 1 to `most` classes, k-means from two starts, the chosen one first: Otsu's cuts of the first principal
    component, and a split of the partition before."""
    points, counts = histogram
    cuts = otsu(principal_axes(points, counts)[0] @ points.astype(float), counts, min(most, MOST_CLASSES))
    found: list[Partition] = []
    for classes in range(1, most + 1):
        starts = [cut.labels for cut in islice(cuts, 1)] + [_split(histogram, p.labels, classes - 1) for p in found[:1]]
        found = [_polished(histogram, own, classes) for own in starts]
        yield (found := found if found[0].within < CLEARLY * found[-1].within else found[::-1])


def first_labels(histogram: Histogram, classes: int) -> tuple[np.ndarray, bool]:
    """For the histogram's cells; and whether the other start ends at another partition that is nearly as good."""
    *_, found = partitions(histogram, classes)
    best, other = found[0], found[-1]
    overlap = np.bincount(best.labels * classes + other.labels, histogram.counts, classes**2).reshape(classes, -1)
    differs = min(overlap.max(axis=axis).sum() for axis in (0, 1)) < ALIKE * overlap.sum()
    return best.labels, bool(differs and plausibility(np.log([best.within + 1e-30, other.within + 1e-30]))[1] > RIVAL)
