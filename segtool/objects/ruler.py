"""From pixels to real lengths, areas and places."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from segtool.image.tiles import Window


class Ground(NamedTuple):
    """A map's pixels, whose true size changes from place to place."""

    rows: np.ndarray
    columns: np.ndarray
    areas: np.ndarray  # of a pixel at each of those rows and columns
    sides: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]  # height and width, at any rows and columns


def _blend(nodes: np.ndarray, span: slice) -> np.ndarray:
    """The weights of linear interpolation, as (pixels, nodes)."""
    at = np.interp(np.arange(span.start, span.stop), nodes, np.arange(len(nodes)))
    return np.maximum(1 - np.abs(at[:, None] - np.arange(len(nodes))), 0)


class Ruler(NamedTuple):
    dimensions: int
    size: tuple[float, ...] = (1.0, 1.0, 1.0)  # of a pixel along z, y, x, unless there is a `ground`
    unit: str = "pixel"
    ground: Ground | None = None
    affine: np.ndarray | None = None  # from a pixel's (z, y, x, 1) to the map's x, y and perhaps z

    @property
    def is_real(self) -> bool:
        """Whether an area says more than a count of pixels."""
        return self.unit != "pixel" or set(self.size) != {1}

    @property
    def area_unit(self) -> str:
        return f"{self.unit}^{self.dimensions}"

    def areas(self, window: Window) -> np.ndarray | float:
        """Of a window's pixels, or the volumes of its voxels: one number, or one for each (y, x)."""
        if not self.ground:
            return math.prod(self.size[-self.dimensions :])
        if not np.ptp(self.ground.areas):
            return float(self.ground.areas[0, 0])
        rows, columns = map(_blend, self.ground[:2], window.slices[1:], strict=True)
        used = columns.any(axis=0)
        return (rows @ self.ground.areas[:, used]) @ columns[:, used].T

    def sides(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) sizes of the pixels at (n, 3) places."""
        sides = np.tile(np.array(self.size, float), (len(points), 1))
        if self.ground and len(points):
            sides[:, 1], sides[:, 2] = self.ground.sides(points[:, 1], points[:, 2])[:2]
        return sides
