"""The moments of classes in one pass over the points."""

import numpy as np

from segtool.runtime.jit import kernel


@kernel
def accumulate(
    points: np.ndarray, labels: np.ndarray, count: np.ndarray, mean: np.ndarray, scatter: np.ndarray
) -> None:
    """A run of one label is summed at once, about the first point of its class."""
    start, origin = 0, np.zeros_like(mean)
    while start < len(labels):
        k, stop = labels[start], start + 1
        while stop < len(labels) and labels[stop] == k:
            stop += 1
        if k < len(count):
            for d in range(len(points)):
                if not count[k]:
                    origin[k, d] = points[d, start]
                for e in range(d + 1):
                    first, second, total, product = origin[k, d], origin[k, e], 0.0, 0.0
                    for i in range(np.uint64(start), np.uint64(stop)):
                        total += points[d, i] - first
                        product += (points[d, i] - first) * (points[e, i] - second)
                    scatter[k, d, e] += product
                mean[k, d] += total
            count[k] += stop - start
        start = stop
    for k in range(len(count)):
        for d in range(len(points)):
            mean[k, d] /= max(count[k], 1)
            for e in range(d + 1):
                scatter[k, e, d] = scatter[k, d, e] = scatter[k, d, e] - count[k] * mean[k, d] * mean[k, e]
        for d in range(len(points)):
            mean[k, d] += origin[k, d]
