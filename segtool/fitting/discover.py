"""Finding classes without labels: over-cluster smoothed features, merge, and refit under the wavelet prior."""

from typing import NamedTuple

import numpy as np

from segtool.features.bands import valid_only
from segtool.fitting.artefacts import false_classes
from segtool.fitting.grid import FitGrid
from segtool.fitting.guides import on_a_slope
from segtool.fitting.merging import BOUNDARY, contacts, merge_classes
from segtool.image.moments import Moments
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin

SEEDS, MOST_AUTOMATIC = 16, 24
FEWEST_OBSERVATIONS = 250  # that a picture is worth, however broad its shading


class Discovery(NamedTuple):
    grid: FitGrid  # with the residuals of these classes
    labels: np.ndarray
    classes: int
    settled: bool = True
    supported: int = 0  # how many of the classes earn their penalty


def cluster(grid: FitGrid, guide: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    points = valid_only(guide, grid.valid)
    chosen = thin(points, 5000, rng)
    # The extremes join the sample, or a small class far from the rest would have no seed.
    ends = points[:, np.r_[points.argmin(axis=1), points.argmax(axis=1)]]
    centres = kmeans(np.concatenate([chosen, ends], axis=1), count, rng, starts=3)
    return grid.masked(nearest(guide.reshape(len(guide), -1), centres)[0], len(centres)), len(centres)


def merge(
    grid: FitGrid, labels: np.ndarray, classes: int, most: int, fewest: int, penalty: float = 1.0
) -> tuple[np.ndarray, int]:
    """Merge down to `most` classes, and on toward `fewest` while that shortens the message."""
    moments, residuals, dimensions = grid.moments(labels, classes), grid.residuals, len(grid.planes)
    total = moments.count.sum()
    observations = max(total / residuals.area, min(total / residuals.grain, FEWEST_OBSERVATIONS), 2)
    parameters = dimensions + min(dimensions * (dimensions + 1) / 2, 6) + 1
    threshold = penalty * parameters / 2 * np.log(observations) * total / observations
    within = moments.scatter.sum(axis=0)
    if grid.uneven_noise:
        moments = moments._replace(scatter=moments.count[:, None, None] * within / total)
    floor = residuals.pooling * within / total
    floor += VARIANCE_FLOOR * max(within.max() / total, 1) * np.eye(dimensions)
    # Noise that has been smeared is still there, as faint patches.
    floor += residuals.smear * np.eye(dimensions)
    near = grid.closeness
    potts = BOUNDARY / residuals.temper / (1 + 1.5 * near[0])
    renumber = merge_classes(moments, contacts(labels, classes, near), floor, potts, threshold, most, fewest)
    count = int(renumber.max()) + 1
    return np.append(renumber, count).astype(np.uint16)[labels], count


def _split_widest(
    grid: FitGrid, guide: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each empty class half of the class that is most spread out."""
    points, labels = guide.reshape(len(guide), -1), labels.copy()
    for empty in np.flatnonzero(np.bincount(labels.ravel(), minlength=classes)[:classes] == 0):
        spread = np.trace(Moments.of(points, labels.ravel(), classes).scatter, axis1=1, axis2=2)
        members = np.flatnonzero(labels == spread.argmax())
        if len(members):
            halves = nearest(points[:, members], kmeans(thin(points[:, members], 5000, rng), 2, rng))[0]
            labels.flat[members[halves == 1]] = empty
    return labels


def _simplified(state: Discovery, fewest: int, most: int, penalty: float) -> Discovery:
    """Label and merge in turn, until there are at most `most` classes and no merge above `fewest` pays."""
    grid, labels, classes = state[:3]
    while True:
        labels, before = grid.label(grid.gaussians(labels, classes)), classes
        grid = grid.measured(labels, classes)
        # Merges are made a few at a time, since each relabelling changes what the next is worth.
        ceiling = max(most, classes - max(2, (classes - most + 1) // 2))
        labels, classes = merge(
            grid, labels, classes, ceiling, max(fewest, int(classes * grid.residuals.pooling * 2 / 3)), penalty
        )
        if classes <= fewest or classes == before:
            return state._replace(grid=grid, labels=labels, classes=classes)


def _without_false_classes(state: Discovery, penalty: float) -> Discovery:
    while (false := false_classes(*state[:3])).any():
        grid, labels, classes = state[:3]
        kept = classes - int(false.sum())
        labels = np.append(np.where(false, kept, np.cumsum(~false) - 1), kept).astype(np.uint16)[labels]
        labels = grid.label(Gaussians.from_moments(grid.moments(labels, kept), pooling=1))
        state = _simplified(Discovery(grid.measured(labels, kept), labels, kept), 1, kept, penalty)
    return state


def _from_seeds(
    grid: FitGrid, guide: np.ndarray, seeds: int, fewest: int, rng: np.random.Generator, penalty: float
) -> Discovery:
    labels, classes = cluster(grid, guide, seeds, rng)
    if guide is not grid.planes and grid.reduction == 1:
        labels = grid.masked(np.where(on_a_slope(guide, grid), classes, labels), classes)
    # Levels cut from one noisy class are cheap to merge now, and slow to solve. A small class has few pixels left
    # off the slopes, hence the low penalty.
    labels, classes = merge(grid, labels, classes, classes, fewest, penalty / 4)
    state = _simplified(Discovery(grid, labels, classes), fewest, classes, penalty)
    if state.classes > fewest and (cleaned := _without_false_classes(state, penalty)).classes >= fewest:
        return cleaned
    return state


def discover(
    grid: FitGrid, guide: np.ndarray, wanted: int | None, rng: np.random.Generator, penalty: float = 1.0
) -> Discovery:
    """`wanted` classes, or as many as earn their `penalty`. `guide` is clustered first."""
    fewest, seeds = wanted or 1, max(2 * wanted + 2, 8) if wanted else SEEDS
    state = _from_seeds(grid, guide, seeds, fewest, rng, penalty)
    if not wanted and state.classes > seeds // 2 and state.grid.residuals.pooling < 0.5:  # some may have had no seed
        again = _from_seeds(grid, guide, 3 * seeds, fewest, rng, penalty)
        state = again if again.classes <= MOST_AUTOMATIC else state
    if wanted and state.classes > wanted:
        state = _simplified(state, fewest, fewest, penalty)
    grid, start, classes = state[:3]
    if wanted and classes < wanted:
        start, classes = _split_widest(grid, guide, grid.masked(start, wanted), wanted, rng), wanted
    grid = grid.measured(start, classes)
    labels, settled = grid.refine(start, classes)
    if wanted and (grid.moments(labels, classes).count == 0).any():
        labels = start  # the prior leaves no room for so many classes, but each still gets a model
    merged, supported = merge(grid, labels, classes, classes, 1, penalty)
    if not wanted:
        labels, classes = merged, supported
    return Discovery(grid.measured(labels, classes), labels, classes, settled, supported)
