"""What makes flat regions seem to have more classes than they do: soft edges, outliers and uneven light."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from segtool.fitting.grid import FitGrid
from segtool.image.moments import Moments
from segtool.image.sample import mosaic

THIN = 0.2  # a class is thin if less than this share of it lies two pixels deep
SCATTERED = 1.5  # and scattered if its pixels touch fewer than this many of their own; a line's touch two
MOST_ARTEFACTS = 0.3  # of all pixels; thin classes that cover more are the subject, as tissues are
REACH = 5  # how far from a blend the classes that it mixes may lie
RING = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
CROSS = [offset for step in (-2, -1, 1, 2) for offset in ((step, 0), (0, step))]
SOFT: dict[str, Any] = {"pooling": 0.9, "floor": 0.5}
SHADING = 0.2  # in units of the noise; a weaker field splits no class


def _agreeing(labels: np.ndarray, offsets: list[tuple[int, int]]) -> np.ndarray:
    """How many of the pixels at these offsets along y and x share each pixel's label."""
    padded, (height, width) = np.pad(labels, [(0, 0), (2, 2), (2, 2)], "edge"), labels.shape[1:]
    agree = [padded[:, 2 + y : 2 + y + height, 2 + x : 2 + x + width] == labels for y, x in offsets]
    return np.array(agree).sum(axis=0, dtype=np.uint8)


def _deep(labels: np.ndarray) -> np.ndarray:
    return _agreeing(labels, CROSS) == len(CROSS)


def softened(grid: FitGrid, labels: np.ndarray, classes: int) -> FitGrid:
    """The grid, with a common covariance if its classes owe their spread to their rims.

    With variances of their own, the class that took the most blended pixels would go on to take them all.
    """
    whole, inner = (grid.moments(part, classes) for part in (labels, np.where(_deep(labels), labels, classes)))
    spread, inner_spread = (np.trace(m.covariance, axis1=1, axis2=2) @ inner.count for m in (whole, inner))
    soft = spread > 1.5 * inner_spread + 1e-6 * labels.size
    return replace(grid, style=grid.style._replace(**SOFT)) if soft else grid


def _is_blend(labels: np.ndarray, k: int, means: np.ndarray, solid: np.ndarray, tolerance: float) -> bool:
    """Whether most of class k's pixels lie beside solid classes whose means enclose its own."""
    members = np.argwhere(labels == k)
    z, y, x = members[:: len(members) // 200 + 1].T[..., None]
    down, across = np.array(list(itertools.product(range(-REACH, REACH + 1), repeat=2))).T
    around = labels[z, np.clip(y + down, 0, labels.shape[1] - 1), np.clip(x + across, 0, labels.shape[2] - 1)]
    beside = (around[..., None] == np.flatnonzero(solid)).any(axis=1)[..., None]
    low, high = (np.where(beside, sign * means[solid], np.inf).min(axis=1) * sign for sign in (1, -1))
    return bool(((low - tolerance <= means[k]) & (means[k] <= high + tolerance)).all(axis=1).mean() > 0.5)


def false_classes(grid: FitGrid, labels: np.ndarray, classes: int) -> np.ndarray:
    """Which classes are only the rims between others, or outliers scattered among them."""
    moments = grid.moments(labels, classes)

    def share(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels.ravel(), values.ravel(), classes)[:classes] / np.maximum(moments.count, 1)

    solid = share(_deep(labels)) >= THIN
    if not solid.any():
        return solid
    scattered = np.flatnonzero((share(_agreeing(labels, RING)) < SCATTERED) & ~solid)
    false, tolerance = np.zeros(classes, bool), 0.1 * np.ptp(moments.mean[solid], axis=0).max()
    for k in np.flatnonzero(~solid):
        false[k] = _is_blend(labels, int(k), moments.mean, solid, tolerance)
    # A thin class cut into several levels is scattered too, until the largest has taken in the others.
    false[scattered[np.argsort(moments.count[scattered])[: (len(scattered) + 1) // 2]]] = True
    return false & (moments.count[false].sum() < MOST_ARTEFACTS * moments.count.sum())


def shading(grid: FitGrid, labels: np.ndarray, classes: int) -> np.ndarray | None:
    """A quadratic field in y and x that is added to every class, if there is one worth removing."""
    grids = [np.mgrid[window.slices[1:]][:, None].astype(np.float32) for window in grid.sample.windows]
    y, x = mosaic(grids)
    y, x = (2 * along / max(along.max(), 1) - 1 for along in (y, x))
    terms, count = np.array([y, x, y * y, x * x, y * x]), 5
    z, row, column = np.unravel_index(np.arange(0, labels.size, labels.size // 20_000 | 1), labels.shape)
    points = np.concatenate([terms[:, 0, row, column], grid.planes[:, z, row, column]])
    moments = Moments.of(points, labels[z, row, column], classes)
    within = moments.scatter.sum(axis=0) / max(moments.count.sum(), 1)
    slopes = np.linalg.solve(within[:count, :count] + 1e-3 * np.eye(count), within[:count, count:])
    noise = np.trace(within[count:, count:] - slopes.T @ within[:count, count:])
    if (slopes.T @ points[:count]).var(axis=1).sum() <= SHADING**2 * noise + 1e-4 or moments.count.sum() < 1000:
        return None
    return np.tensordot(slopes.T.astype(np.float32), terms, 1)
