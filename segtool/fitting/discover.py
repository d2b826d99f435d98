"""Finding classes without labels: over-cluster smoothed features, merge, and refit under the wavelet prior."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from segtool.features.bands import valid_only
from segtool.fitting.artefacts import false_classes, shading, softened
from segtool.fitting.grid import FitGrid
from segtool.fitting.guides import denoised, on_a_slope
from segtool.fitting.merging import contacts, merge_classes
from segtool.image.moments import Moments
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin

SEEDS, MOST_AUTOMATIC = 16, 24


class Discovery(NamedTuple):
    grid: FitGrid  # in the style that its classes were fitted in
    labels: np.ndarray
    classes: int
    settled: bool = True


def cluster(grid: FitGrid, guide: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    points = valid_only(guide, grid.valid)
    chosen = thin(points, 5000, rng)
    # The extremes join the sample, or a small class far from the rest would have no seed.
    ends = points[:, np.r_[points.argmin(axis=1), points.argmax(axis=1)]]
    centres = kmeans(np.concatenate([chosen, ends], axis=1), count, rng, starts=3)
    return grid.masked(nearest(guide.reshape(len(guide), -1), centres)[0], len(centres)), len(centres)


def merge(
    grid: FitGrid, labels: np.ndarray, classes: int, most: int, fewest: int, price: float = 1.0
) -> tuple[np.ndarray, int]:
    """Merge down to `most` classes, and on toward `fewest` while that shortens the message."""
    moments, style, dimensions = grid.moments(labels, classes), grid.style, len(grid.planes)
    total = moments.count.sum()
    observations = min(total / style.grain, style.observations)
    parameters = dimensions + min(dimensions * (dimensions + 1) / 2, 6) + 1
    worth = price * parameters / 2 * np.log(max(observations, 2)) * total / observations
    # Objects shade into their ground, and only a floor on the scale of the whole image stops each ring being a class.
    spread = (
        reduce(Moments.joined, map(moments.pick, range(classes))).scatter
        if style.graded
        else moments.scatter.sum(axis=0)
    )
    floor = style.floor * spread / total + VARIANCE_FLOOR * max(spread.max() / total, 1) * np.eye(dimensions)
    near = grid.closeness
    renumber = merge_classes(
        moments, contacts(labels, classes, near), floor, style.potts / (1 + 1.5 * near[0]), worth, most, fewest
    )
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


def _simplified(state: Discovery, fewest: int, most: int, price: float) -> Discovery:
    """Label and merge in turn, until there are at most `most` classes and no merge above `fewest` pays."""
    grid, labels, classes, _ = state
    while True:
        labels, before = grid.label(grid.gaussians(labels, classes)), classes
        # Merges are made a few at a time, since each relabelling changes what the next is worth.
        ceiling = max(most, classes - max(2, (classes - most + 1) // 2))
        floor = fewest if grid.style.flat else max(fewest, classes * 2 // 3)
        labels, classes = merge(grid, labels, classes, ceiling, floor, price)
        if classes <= fewest or classes == before:
            return Discovery(grid, labels, classes)


def _levels(
    grid: FitGrid, guide: np.ndarray, seeds: int, fewest: int, rng: np.random.Generator, price: float
) -> Discovery:
    labels, classes = cluster(grid, guide, seeds, rng)
    if guide is not grid.planes:
        labels = grid.masked(np.where(on_a_slope(guide, grid), classes, labels), classes)
    # Levels cut from one noisy class are cheap to merge now, and slow to solve. A small class has few pixels left
    # off the slopes, hence the low price.
    labels, classes = merge(grid, labels, classes, classes, fewest, price / 4)
    return _simplified(Discovery(grid, labels, classes), fewest, classes, price)


def _without_false_classes(state: Discovery, price: float) -> Discovery:
    while (false := false_classes(*state[:3])).any():
        grid, labels, classes, _ = state
        kept = classes - int(false.sum())
        labels = np.append(np.where(false, kept, np.cumsum(~false) - 1), kept).astype(np.uint16)[labels]
        labels = grid.label(Gaussians.from_moments(grid.moments(labels, kept), pooling=1))
        grid = replace(grid, style=grid.style._replace(strays=True))
        state = _simplified(Discovery(softened(grid, labels, kept), labels, kept), 1, kept, price)
    return state


def _flat_classes(
    grid: FitGrid, guide: np.ndarray, seeds: int, fewest: int, rng: np.random.Generator, price: float
) -> Discovery:
    """Under plain noise every pixel counts, so the least flaw in the model would earn a class unless explained."""
    state = _levels(grid, guide, seeds, fewest, rng, price)
    if state.classes > fewest and (field := shading(*state[:3])) is not None:
        even = replace(grid, planes=grid.planes - field)
        flattened = _levels(even, denoised(even), seeds, fewest, rng, price)
        state = min(state, flattened, key=lambda each: each.classes)
    if state.classes > fewest and (cleaned := _without_false_classes(state, price)).classes >= fewest:
        return cleaned
    return state


def discover(
    grid: FitGrid, guide: np.ndarray, wanted: int | None, rng: np.random.Generator, price: float = 1.0
) -> Discovery:
    """`wanted` classes, or as many as earn their `price`. `guide` is clustered first."""
    fewest, seeds = wanted or 1, max(2 * wanted + 2, 8) if wanted else SEEDS
    if grid.style.flat:
        state = _flat_classes(grid, guide, seeds, fewest, rng, price)
        if not wanted and state.classes > seeds // 2:  # so many classes may not all have had a seed
            again = _flat_classes(grid, guide, 3 * seeds, fewest, rng, price)
            state = again if again.classes <= MOST_AUTOMATIC else state
        if wanted and state.classes > wanted:
            state = _simplified(state, fewest, fewest, price)
    elif wanted and grid.style.graded:
        state = Discovery(grid, *cluster(grid, guide, wanted, rng))
    else:
        state = _simplified(Discovery(grid, *cluster(grid, guide, seeds, rng)), fewest, wanted or seeds, price)
    fitted, start, classes, _ = state
    if wanted and classes < wanted:
        start, classes = _split_widest(fitted, guide, fitted.masked(start, wanted), wanted, rng), wanted
    labels, settled = fitted.refine(start, classes)
    if not wanted:
        labels, classes = merge(fitted, labels, classes, classes, 1, price)
    elif (fitted.moments(labels, classes).count == 0).any():
        labels = start  # the prior leaves no room for so many classes, but each still gets a model
    return Discovery(replace(grid, style=fitted.style), labels, classes, settled)
