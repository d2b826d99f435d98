"""How deep each pixel lies in its region, for any number of kinds at once."""

from collections.abc import Sequence

import numpy as np

from segtool.runtime.jit import helper, kernel

FAR = 1e12  # squared: no boundary is in sight


@helper
def _envelope(heights: np.ndarray, first: int, last: int, step: float, sites: np.ndarray, cuts: np.ndarray) -> None:
    """The lowest of the parabolas that stand on heights[first..last], after Felzenszwalb and Huttenlocher."""
    top, sites[0], cuts[0] = 0, first, -FAR
    for q in range(first + 1, last + 1):
        while True:
            p = sites[top]
            cut = ((heights[q] - heights[p]) / (step * step * (q - p)) + q + p) / 2
            if top == 0 or cut > cuts[top]:
                break
            top -= 1
        top += 1
        sites[top], cuts[top] = q, cut
    cuts[top + 1] = FAR


@kernel
def _sweep(squares: np.ndarray, kinds: np.ndarray, step: float) -> None:
    """Along the middle axis of (outer, n, inner)."""
    n = squares.shape[1]
    heights, sites, cuts = np.empty(n), np.empty(n, np.int64), np.empty(n + 1)
    for o in range(squares.shape[0]):
        for i in range(squares.shape[2]):
            stop = 0
            while stop < n:
                start, kind = stop, kinds[o, stop, i]
                while stop < n and kinds[o, stop, i] == kind:
                    stop += 1
                if not kind:
                    continue
                first, last = max(start - 1, 0), min(stop, n - 1)
                heights[first] = heights[last] = 0
                for at in range(start, stop):
                    heights[at] = squares[o, at, i]
                _envelope(heights, first, last, step, sites, cuts)
                top = 0
                for at in range(start, stop):
                    while cuts[top + 1] < at:
                        top += 1
                    squares[o, at, i] = heights[sites[top]] + (step * (at - sites[top])) ** 2


def depth(kinds: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The distance to the nearest pixel of another kind, and 0 on kind 0. The array's edge is no boundary."""
    kinds = np.ascontiguousarray(kinds, np.uint16)
    squares = (kinds > 0) * np.float32(FAR)
    for axis, n in enumerate(kinds.shape):
        if n > 1:
            shape = (-1, n, int(np.prod(kinds.shape[axis + 1 :])))
            _sweep(squares.reshape(shape), kinds.reshape(shape), float(spacing[axis]))
    return np.sqrt(squares, out=squares)
