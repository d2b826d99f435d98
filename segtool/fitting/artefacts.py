"""What makes an image seem to have more classes than it does: soft edges, and scattered pixels."""

import itertools

import numpy as np

from segtool.fitting.grid import FitGrid
from segtool.image.neighbours import boundary, unlike
from segtool.models import soft_edges

THIN = 0.2  # a class is thin if less than this share of it lies two pixels deep
SCATTERED = 1.5  # and scattered if its pixels touch fewer than this many of their own; a line's touch two
MOST_ARTEFACTS = 0.3  # of all pixels; thin classes that cover more are the subject, as tissues are
SHARP = 0.45  # the width of blur that a sharp step shows, for being made of pixels
WIDEST, MOSTLY = 6.0, 0.7
PAST_A_RIM = 3
REACH = 5  # how far from a blend the classes that it mixes may lie
RING = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]
CROSS = [offset for step in (-2, -1, 1, 2) for offset in ((step, 0), (0, step))]


def _agreeing(labels: np.ndarray, offsets: list[tuple[int, int]]) -> np.ndarray:
    """How many of the pixels at these offsets along y and x share each pixel's label."""
    padded, (height, width) = np.pad(labels, [(0, 0), (2, 2), (2, 2)], "edge"), labels.shape[1:]
    agree = [padded[:, 2 + y : 2 + y + height, 2 + x : 2 + x + width] == labels for y, x in offsets]
    return np.array(agree).sum(axis=0, dtype=np.uint8)


def _deep(labels: np.ndarray) -> np.ndarray:
    return _agreeing(labels, CROSS) == len(CROSS)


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


def edge_blur(grid: FitGrid, labels: np.ndarray, means: np.ndarray) -> float:
    """The width over which the steps between classes are spread, in full-size pixels; 0 for sharp ones."""
    classes, steps = len(means), []
    if classes < 3 or not grid.residuals.structure:
        return 0.0
    gradient = soft_edges.slopes(grid.planes, grid.valid)[1]
    for axis, differ in list(unlike(labels))[1:]:
        at = np.array(np.nonzero(differ))
        at = at[:, :: at.shape[1] // 3000 + 1]
        # The classes are read some way off, past any rim of a third.
        across, last = np.eye(3, dtype=int)[axis, :, None], np.array(labels.shape)[:, None] - 1
        first, second = (labels[*np.clip(at + by * across, 0, last)] for by in (-PAST_A_RIM, PAST_A_RIM + 1))
        kept = (first != second) & (np.maximum(first, second) < classes) & grid.valid[*at] & grid.valid[*at + across]
        at, step = at[:, kept], (means[second[kept]] - means[first[kept]]).T
        steps.append(np.hypot(*(gradient[:, :, *at] * step).sum(axis=1)) / ((step * step).sum(axis=0) + 1e-12))
    slopes = np.concatenate(steps)
    if not slopes.size:
        return 0.0
    width = 1 / (soft_edges.PEAK * np.median(slopes) + 1e-9)
    blur = float(np.sqrt(max(width**2 - soft_edges.STEADYING**2 - SHARP**2, 0))) * grid.reduction
    # Classes that are mostly slope, as folded tissues are, have no edges to sharpen.
    sloping = 2 * blur / grid.reduction * np.count_nonzero(boundary(labels) & grid.valid) / np.count_nonzero(grid.valid)
    return blur if SHARP < blur < WIDEST and sloping < MOSTLY and grid.residuals.shading < 0.15 else 0.0
