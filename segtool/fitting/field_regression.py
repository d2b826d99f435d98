"""A smooth field from noisy readings in cells of an image, shrunk by as much as it fails to explain them."""

from typing import NamedTuple

import numpy as np

from segtool.image.correction import legendre

DEGREES = {2: 5, 3: 3}  # of the polynomial, in so many dimensions of space
TIME_DEGREE = 4
SHORTEST = 8  # pixels along an axis for each degree
DECAY = 3.0  # of a coefficient's prior variance with each degree
FREER_IN_TIME = 30  # or strong bleaching would loosen the prior over space too
STRENGTHS = np.geomspace(1e-5, 1e3, 17)


class Basis(NamedTuple):
    grid: tuple[int, ...]
    powers: np.ndarray  # (terms, 4): each one's degree along t, z, y and x

    @classmethod
    def of(cls, grid: tuple[int, ...]) -> Basis:
        most = DEGREES[2 + (grid[1] > 1)]
        lengths = [min(most, max(n // SHORTEST, n > 1)) + 1 for n in grid[1:]]
        space = [(0, *own) for own in np.ndindex(*lengths) if 0 < sum(own) <= most]
        time = [(degree, 0, 0, 0) for degree in range(1, min(TIME_DEGREE, grid[0] - 1) + 1)]
        return cls(grid, np.array(space + time, int).reshape(-1, 4))

    def up_to(self, degree: int) -> Basis:
        """In space."""
        return self._replace(powers=self.powers[self.powers[:, 1:].sum(axis=1) <= degree])

    def at(self, places: np.ndarray) -> np.ndarray:
        """(N, terms) for (4, N) places."""
        design = np.ones((places.shape[1], len(self.powers)))
        for along, length, powers in zip(places, self.grid, self.powers.T, strict=True):
            if powers.any():
                design *= legendre(along, length, powers.max() + 1)[:, powers]
        return design

    def cells(self, places: np.ndarray) -> np.ndarray:
        """The cell of each place: about as many in all, whatever the dimensions."""
        across = 4 if self.grid[0] > 1 else 8 if self.grid[1] > 1 else 12
        counts = np.minimum(self.grid, (64, across, across, across))
        cells = np.zeros(places.shape[1], np.intp)
        for along, length, count in zip(places, self.grid, counts, strict=True):
            if count > 1:
                cells = cells * count + (np.arange(length) * count // length)[along]
        return cells

    def tensor(self, coefficients: np.ndarray, constant: float = 0) -> np.ndarray:
        tensor = np.zeros(self.powers.max(axis=0) + 1)
        tensor[*self.powers.T], tensor[0, 0, 0, 0] = coefficients, constant
        return tensor


class Regression(NamedTuple):
    coefficients: np.ndarray
    explained: float  # the field's share of all that varies from cell to cell, beyond the noise
    significance: float  # the fall in chi-squared, over what chance would give
    leftover: float  # the mean log-variance of a cell about the field


def regress(
    basis: Basis, design: np.ndarray, readings: np.ndarray, variances: np.ndarray, free: np.ndarray
) -> Regression:
    """Ridge regression, with the strength of highest marginal likelihood. `free` holds columns with no prior.

    Readings scatter by their `variances`, and by one more for each free column's cells: whatever the picture itself
    does at that scale.
    """
    unit = np.abs(readings).max() + np.sqrt(variances.max()) or 1.0
    design, readings, variances = design / unit, readings / unit, variances / unit**2 + 1e-10
    spread, scatter = DECAY ** (-basis.powers.sum(axis=1) / 2), np.zeros(len(readings))
    spread[basis.powers[:, 0] > 0] *= FREER_IN_TIME
    groups = np.abs(free).argmax(axis=1) if free.size else np.zeros(len(readings), int)
    for _ in range(4):
        root = 1 / np.sqrt(variances + scatter)
        weighted = np.column_stack([design * spread, readings]) * root[:, None]
        if free.size:
            weighted -= (held := free * root[:, None]) @ np.linalg.lstsq(held, weighted, rcond=None)[0]
        terms, target = weighted[:, :-1], weighted[:, -1]
        sizes, axes = np.linalg.eigh(terms.T @ terms)
        sizes, along = np.maximum(sizes, 0), axes.T @ (terms.T @ target)
        ridges = STRENGTHS[:, None] * (sizes.mean() or 1)
        unexplained = np.maximum(target @ target - (along**2 / (sizes + ridges)).sum(axis=1), 1e-300)
        ridge = ridges[(len(target) * np.log(unexplained) + np.log1p(sizes / ridges).sum(axis=1)).argmin()]
        scaled = axes @ (along / (sizes + ridge))
        fitted, used = terms @ scaled, (sizes / (sizes + ridge)).sum()
        squares, spare = ((target - fitted) ** 2).sum(), max(len(target) - free.shape[1] - used, 1)
        excess = ((target - fitted) ** 2 * len(target) / spare - 1) * root**2
        scatter = np.maximum(
            scatter + (np.bincount(groups, excess) / (np.bincount(groups, root**4) + 1e-300))[groups], 0
        )
        scatter = np.maximum(scatter, np.median(scatter))  # or one tight class would pass its own shape off as light
    field = fitted @ fitted / (root @ root)
    significance = (target @ target - squares) / (len(sizes) * max(squares / spare, 1))
    return Regression(
        scaled * spread,
        field / (field + np.average(scatter, weights=root**2) + 1e-300),
        significance,
        np.log(variances + scatter).mean() + 2 * np.log(unit),
    )
