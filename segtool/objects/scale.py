"""The size of the objects found, which sets every length in the search for them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from segtool.features import filters
from segtool.objects.distance import depth
from segtool.runtime.jit import floats, kernel

LARGEST_RADIUS = 128.0  # filters grow no wider; larger objects are still split at their necks


@kernel
def _box(source: np.ndarray, reach: int) -> np.ndarray:
    """Running means along the middle axis of (outer, n, inner). scipy's are several times slower across rows."""
    outer, n, inner = source.shape
    means, sums = np.empty_like(source), np.empty(inner)
    for o in range(outer):
        if inner == 1:
            line, total = source[o].reshape(n), 0.0
            for at in range(-reach, n):
                total += (line[at + reach] if at + reach < n else 0.0) - (line[at - reach - 1] if at > reach else 0.0)
                if at >= 0:
                    means[o, at, 0] = total / (min(at + reach + 1, n) - max(at - reach, 0))
            continue
        sums[:] = 0
        for at in range(-reach, n):
            entering, leaving = source[o, min(at + reach, n - 1)], source[o, max(at - reach - 1, 0)]
            gain, loss, row = 1.0 * (at + reach < n), 1.0 * (at > reach), means[o, max(at, 0)]
            share = 1 / (min(at + reach + 1, n) - max(at - reach, 0))
            for i in range(inner):
                sums[i] += gain * entering[i] - loss * leaving[i]
                row[i] = sums[i] * share
    return means


class Scale(NamedTuple):
    """Lengths are in units of a voxel's shortest side."""

    radius: float
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, maps: Iterable[np.ndarray], spacing: Sequence[float]) -> Scale:
        """From maps of kinds: the depth of the typical connected piece, where specks count for little."""
        radii = []
        for kinds in maps:
            pieces, count = label(kinds, return_num=True)
            deepest, inside = np.zeros(count + 1, np.float32), pieces > 0
            np.maximum.at(deepest, pieces[inside], depth(kinds, spacing)[inside])
            radii.append(np.minimum(deepest[1:], LARGEST_RADIUS))
        pooled = np.concatenate([[1.0], *radii])
        return cls(float(np.quantile(pooled, 0.5, weights=pooled, method="inverted_cdf")), tuple(spacing))

    def pixels(self, radii: float) -> list[int]:
        """So many radii, in pixels along each axis."""
        return [round(radii * self.radius / step) for step in self.spacing]

    def blur(self, plane: np.ndarray, sigma: float) -> np.ndarray:
        for axis, step in zip((-3, -2, -1), self.spacing, strict=True):
            if plane.shape[axis] > 1:
                plane = filters.correlate(plane, filters.gaussian_taps(sigma / step), axis)
        return plane

    def mean(self, plane: np.ndarray, radii: float) -> np.ndarray:
        """Over as much of a box as lies in the plane."""
        for axis, reach in enumerate(self.pixels(radii)):
            if (n := plane.shape[axis]) > 1:
                lines = floats(plane).reshape(-1, n, math.prod(plane.shape[axis + 1 :]))
                plane = _box(lines, min(reach, n)).reshape(plane.shape)
        return plane

    def greatest(self, plane: np.ndarray, radii: float) -> np.ndarray:
        return ndimage.maximum_filter(plane, 2 * np.minimum(self.pixels(radii), np.array(plane.shape) - 1) + 1)
