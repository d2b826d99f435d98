"""The size of the objects found, which sets every length in the search for them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from segtool.features import filters
from segtool.objects.distance import depth

LARGEST_RADIUS = 128.0  # filters grow no wider; larger objects are still split at their necks


class Scale(NamedTuple):
    """Lengths are in units of a voxel's shortest side."""

    radius: float
    spacing: tuple[float, ...]

    @classmethod
    def of(cls, maps: Iterable[np.ndarray], spacing: Sequence[float]) -> "Scale":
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

    def box(self, radii: float) -> list[int]:
        return [2 * reach + 1 for reach in self.pixels(radii)]

    def blur(self, plane: np.ndarray, sigma: float) -> np.ndarray:
        for axis, step in zip((-3, -2, -1), self.spacing, strict=True):
            if plane.shape[axis] > 1:
                plane = filters.correlate(plane, filters.gaussian_taps(sigma / step), axis)
        return plane

    def mean(self, plane: np.ndarray, radii: float) -> np.ndarray:
        return ndimage.uniform_filter(plane, list(map(min, self.box(radii), 2 * np.array(plane.shape) - 1)))

    def greatest(self, plane: np.ndarray, radii: float) -> np.ndarray:
        return ndimage.maximum_filter(plane, list(map(min, self.box(radii), 2 * np.array(plane.shape) - 1)))
