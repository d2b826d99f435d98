"""The pixels in each object's convex hull, as scikit-image counts them.

The hull runs through the middles of pixel edges. All that it takes is where each row of an object starts and ends.
"""

import numpy as np
from scipy.spatial import ConvexHull

from segtool.runtime.jit import helper, kernel

EMPTY = np.iinfo(np.int32).min


@helper
def _reach(ends: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> int:
    """The sum over rows of the last pixel within one side of the hull. Coordinates are doubled, to stay whole."""
    top = 0
    for y in range(-1, 2 * len(ends)):
        if y % 2 == 0:
            x = 2 * np.int64(ends[y // 2]) + 1
        else:
            x = 2 * np.int64(max(ends[max(y // 2, 0)], ends[min(y // 2 + 1, len(ends) - 1)]))
        if x > 2 * EMPTY + 1:
            while top > 1 and (xs[top - 1] - xs[top - 2]) * (y - ys[top - 2]) <= (x - xs[top - 2]) * (
                ys[top - 1] - ys[top - 2]
            ):
                top -= 1
            ys[top], xs[top] = y, x
            top += 1
    total = edge = 0
    for y in range(0, 2 * len(ends), 2):
        while ys[edge + 1] < y:
            edge += 1
        rise = ys[edge + 1] - ys[edge]
        total += (xs[edge] * rise + (xs[edge + 1] - xs[edge]) * (y - ys[edge])) // (2 * rise)
    return total


@kernel
def _flat_hulls(ends: np.ndarray, offsets: np.ndarray, tallest: int) -> np.ndarray:
    pixels, (ys, xs) = np.diff(offsets), np.empty((2, 2 * tallest + 1), np.int64)
    for n in range(len(pixels)):
        for side in range(2):
            pixels[n] += _reach(ends[side, offsets[n] : offsets[n + 1]], ys, xs)
    return pixels


def _solid_hull(ends: np.ndarray) -> int:
    """`ends` is (2, z, y)."""
    side, z, y = np.nonzero(ends > EMPTY)
    tips = np.column_stack([z, y, ends[side, z, y] * (2 * side - 1)])
    steps = np.vstack([np.eye(3), -np.eye(3)]) / 2
    planes = ConvexHull((tips[:, None] + steps).reshape(-1, 3)).equations
    total, rows, (*_, slope, offset) = 0, np.argwhere(np.ones(ends.shape[1:], bool)), planes.T
    up, down = slope > 1e-9, slope < -1e-9
    for part in np.array_split(rows, len(rows) * len(planes) // 2**20 + 1):
        room = 1e-9 - offset - part @ planes[:, :2].T
        last, first = (
            np.floor((room[:, up] / slope[up]).min(axis=1)),
            np.ceil((room[:, down] / slope[down]).max(axis=1)),
        )
        total += int(np.maximum(last - first + 1, 0) @ (room[:, ~up & ~down] >= 0).all(axis=1))
    return total


def hull_pixels(ends: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, dimensions: int) -> np.ndarray:
    """`ends` is (2, rows): minus each row's first x, and its last. Each object's rows begin at its offset."""
    if dimensions == 2:
        return _flat_hulls(ends, offsets, int(sizes[:, 1].max(initial=0)))
    parts = (ends[:, a:b].reshape(2, *size[:2]) for a, b, size in zip(offsets[:-1], offsets[1:], sizes, strict=True))
    return np.fromiter(map(_solid_hull, parts), np.int64, len(sizes))
