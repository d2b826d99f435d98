"""Measures of an image's noise, from short runs of pixels and from small square cells."""

from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import principal_axes, valid_only
from segtool.image.neighbours import sides

LAG = 4
WHITE = 0.87  # neighbours differ nearly as much as pixels LAG apart
FEWEST_CELLS = 30
SPARSE = (1.0, 2.0)  # a kurtosis from that of noise to that of a picture's detail
CELL = 16  # the side of the squares in which noise is measured


def sample_runs(plane: np.ndarray, valid: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(LAG + 1, N): the values along short rows and columns that start at a sample of the pixels `where`."""
    runs, stride = [], int(where.sum()) // 10_000 | 1
    for axis, step in ((2, 1), (1, plane.shape[2])):
        fits = where.copy()
        np.moveaxis(fits, axis, 0)[-LAG:] = False
        at = np.flatnonzero(fits)[::stride] + step * np.arange(LAG + 1)[:, None]
        runs.append(plane.ravel()[at[:, valid.ravel()[at].all(axis=0)]])
    return np.concatenate(runs, axis=1)


def _turns(first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> float:
    """How often the middle value is the highest or lowest of three: two times in three, for independent noise."""
    bends = (middle - first) * (middle - last)
    return np.count_nonzero(bends > 0) / max(int(np.count_nonzero(bends)), 1) + 1 / np.sqrt(len(bends))


def is_white(runs: np.ndarray) -> bool:
    near, far = np.abs(runs[[1, LAG]] - runs[0])
    moving = (near > 0) | (far > 0)  # saturated and padded areas have no noise to judge
    if moving.sum() < 50 or (near == 0).mean() > 0.85:
        return True
    # The largest differences cross boundaries, and say nothing of the noise.
    small, large = (np.sort(gaps[moving])[: moving.sum() * 3 // 4].mean() for gaps in (near, far))
    # Where boundaries are so dense that this fails, turning points still tell.
    return bool(
        small >= (WHITE - 2 / np.sqrt(moving.sum())) * large
        or min(_turns(*runs[:3]), _turns(*runs[::2]) + 0.02) > 0.645
    )


def sample_cells(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(planes, N, CELL, CELL): a sample of the squares that are wholly valid."""

    def cut(array: np.ndarray) -> np.ndarray:
        if min(array.shape[-2:]) >= 8 * CELL:  # across a JPEG's blocks, whose steps are part of its noise
            array = array[..., CELL // 2 :, CELL // 2 :]
        *before, height, width = array.shape
        rows, columns = height // CELL, width // CELL
        return array[..., : rows * CELL, : columns * CELL].reshape(*before, rows, CELL, columns, CELL).swapaxes(-3, -2)

    whole = np.argwhere(cut(valid).all(axis=(3, 4)))
    return cut(planes)[:, *whole[:: len(whole) // 300 | 1].T]


def roughness(cells: np.ndarray, lag: int) -> np.ndarray:
    """For each cell, half the mean square difference of pixels `lag` apart."""
    down, across = cells[:, lag:] - cells[:, :-lag], cells[..., lag:] - cells[..., :-lag]
    return ((down * down).mean(axis=(1, 2)) + (across * across).mean(axis=(1, 2))) / 4


def is_fine_grained(cells: np.ndarray) -> bool:
    """Small regions under white noise: everywhere about as rough, and white wherever no boundary is crossed.

    Choosing runs by their range does not alter how often independent values turn.
    """
    steps = np.sort(np.abs(np.diff(cells)).reshape(len(cells), -1))[:, : CELL * CELL // 2].mean(axis=1)
    least, most = np.quantile(steps, [0.05, 0.95])
    if most >= 2 * least:
        return False
    runs = np.concatenate([side.reshape(-1, 4) for side in (cells, cells.swapaxes(1, 2))]).T.copy()
    ranges = np.ptp(runs, axis=0)
    return _turns(*runs[:3].compress(ranges <= np.quantile(ranges, 0.3), axis=1)) > 0.645


def is_even(cells: np.ndarray) -> bool:
    """Whether the cells show flat regions under one noise, which optics, resampling or JPEG may have correlated.

    A photograph's roughness varies from place to place, and keeps growing with distance.
    """
    near, far = roughness(cells, LAG), roughness(cells, 2 * LAG)
    least, usual = np.quantile(near, [0.05, 0.5])
    return bool(0 < usual < min(2.1 * least, cells.mean(axis=(1, 2)).var()) and np.median(far / (near + 1e-12)) < 1.35)


def grain(cells: np.ndarray) -> float:
    """The area over which the noise is correlated."""
    rough = roughness(cells, LAG + 1)
    quiet, lags = cells[rough <= np.median(rough)], np.array([*range(1, LAG + 1), 2 * LAG])
    curve = np.array([roughness(quiet, lag).mean() for lag in lags])
    curve -= lags * (curve[-1] - curve[-2]) / LAG  # boundaries add in proportion to the lag
    length = 1 + 2 * np.clip(1 - curve / curve[-1], 0, 1).sum() if curve[-1] > 1e-6 else 1
    return float(length**2) if length > 1.25 else 1.0


def levels(cells: np.ndarray, grain: float) -> int:
    """How many levels, each as narrow as the noise allows, hold most of the quieter cells. Shading needs many."""
    rough = roughness(cells, LAG)
    quiet = rough <= np.median(rough)
    error = np.sqrt(np.median(rough[quiet]) * grain) / CELL + 1e-4
    counts = np.sort(np.unique(cells[quiet].mean(axis=(1, 2)) // (4 * error), return_counts=True)[1])[::-1]
    return int(np.searchsorted(np.cumsum(counts), 0.85 * counts.sum())) + 1


def is_speckled(cells: np.ndarray) -> bool:
    noise, level = np.sqrt(roughness(cells, 1)), cells.mean(axis=(1, 2)) - cells.min()
    dark, bright = (noise[order].mean() for order in np.array_split(np.argsort(level), 20)[::19])
    ratios = np.quantile(noise / (level + 1e-9), [0.1, 0.9])
    return bool(bright > 5 * dark > 0 and ratios[0] > 0.15 and ratios[1] < 2 * ratios[0])


class Noise(NamedTuple):
    """What an image's noise shows before any class is known."""

    main: np.ndarray  # the first principal component
    cells: np.ndarray  # of the first three
    white: bool  # whether the first one's noise is
    grains: list[float]

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray) -> Noise:
        components = np.tensordot(principal_axes(valid_only(planes, valid))[:3], planes, 1)
        smooth = np.abs(filters.blur(components[0], 1.5))
        white = all(
            is_white(sample_runs(components[0], valid, at)) for at in (valid, valid & (smooth > smooth.max() / 2))
        )
        cells = sample_cells(components, valid)
        if cells.shape[1] < FEWEST_CELLS or all(map(is_fine_grained, cells)):
            return cls(components[0], cells, white, [1.0])
        # JPEG blurs hue more than lightness. Crowded boundaries can pass for grain, so white noise is given none.
        return cls(components[0], cells, white, [1.0 if white else grain(cells[0]), *map(grain, cells[1:])])

    @property
    def grain(self) -> float:
        return max(self.grains)

    @property
    def kurtosis(self) -> float:
        """The excess, of the steps within the quieter cells."""
        if not len(cells := self.cells[0]):
            return 0.0
        rough = roughness(cells, LAG)
        quiet = cells[rough <= np.median(rough)]
        near, far = (np.subtract(*sides(quiet, 2, lag), dtype=float) ** 2 for lag in (1, LAG))
        # A few of these cells hold a boundary. If most do, they are fine regions and not noise.
        usual = np.median((near**2).mean(axis=(1, 2)) / (near.mean(axis=(1, 2)) ** 2 + 1e-24))
        return float(max(usual, (far**2).mean() / (far.mean() ** 2 + 1e-24)) - 3)

    @property
    def stationary(self) -> bool:
        """Whether it could be one noise all over, correlated or not, or else there is none."""
        cells = self.cells[0]
        return self.white or self.kurtosis < SPARSE[0] or bool(np.quantile(roughness(cells, 1), 0.3) < 1e-4)

    @property
    def speckled(self) -> bool:
        """Whether it grows in proportion to brightness, as in radar."""
        return self.white and self.cells.shape[1] >= FEWEST_CELLS and is_speckled(self.cells[0])
