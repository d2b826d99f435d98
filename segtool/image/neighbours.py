"""Pixels beside their neighbours along each axis."""

from collections.abc import Iterator

import numpy as np


def sides(array: np.ndarray, axis: int, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Two views: the pixels that have another `lag` further along `axis`, and those others."""
    before = (slice(None),) * (axis % array.ndim)
    return array[*before, :-lag], array[*before, lag:]


def unlike(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each axis, and where the `sides` of `labels` differ along it."""
    for axis in range(labels.ndim):
        yield axis, np.not_equal(*sides(labels, axis))


def places_of(mask: np.ndarray) -> np.ndarray:
    """(axes, N) indices of the true pixels. np.nonzero takes several times as long on more than one axis."""
    return np.array(np.unravel_index(np.flatnonzero(mask), mask.shape))
