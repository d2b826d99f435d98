"""The two conjugate likelihoods, and their sites' statistics."""

import numpy as np

from segtool.partition.kernels.state import Family


def gaussian_statistics(points: np.ndarray, temper: float = 1.0, jitter: float = 0.0) -> np.ndarray:
    """(N, S) from (D, N). `jitter` is a variance that every pixel brings, so that a flat class keeps a width."""
    dimensions = len(points)
    rows, columns = np.tril_indices(dimensions)
    statistics = np.empty((points.shape[1], 1 + dimensions + len(rows)))
    statistics[:, 0], statistics[:, 1 : 1 + dimensions] = 1, points.T
    for at, (row, column) in enumerate(zip(rows, columns, strict=True), 1 + dimensions):
        statistics[:, at] = statistics[:, 1 + row] * statistics[:, 1 + column] + jitter * (row == column)
    statistics *= temper
    return statistics


def normal_inverse_wishart(mean: np.ndarray, strength: float, dof: float, scale: np.ndarray) -> Family:
    second = (scale + strength * np.outer(mean, mean))[np.tril_indices(len(mean))]
    return Family(len(mean), float(dof), np.concatenate([[strength], strength * mean, second]), np.zeros(1, np.int64))


def dirichlet_multinomial(*masses: np.ndarray) -> Family:
    """One histogram for each vocabulary, whose Dirichlet parameters are given."""
    return Family(0, 0.0, np.concatenate(masses).astype(float), np.cumsum([0, *map(len, masses)]))


def log_shares(family: Family, totals: np.ndarray) -> np.ndarray:
    """The log of each word's expected share of its vocabulary, in classes with these (K, words) counts."""
    counts = np.split(totals + family.base, family.spans[1:-1], axis=1)
    return np.concatenate([np.log(words / words.sum(axis=1, keepdims=True)) for words in counts], axis=1)
