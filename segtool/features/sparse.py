"""Features at chosen pixels, worked out only around them."""

from collections.abc import Sequence

import numpy as np

from segtool.features import filters
from segtool.features.extract import Features
from segtool.image.scene import Patch
from segtool.image.tiles import Window

CELL = np.array([1, 32, 32])  # features keep to their slice, and their pyramids line up at these steps
EDGE_REACH = 4
OVERHEAD = 15_000  # what one more window costs, in pixels

type PlanesAndEdges = tuple[np.ndarray, np.ndarray]


def _covers(cells: np.ndarray, halo: int) -> tuple[int, list[np.ndarray]]:
    """Boxes, as first and last cells, that hold all of (3, N) cells at about the least cost; and that cost."""
    box = np.array([cells.min(axis=1), cells.max(axis=1)])
    sides = box[1] - box[0] + 1
    cost = int((sides * CELL + [0, 2 * halo, 2 * halo]).prod()) + OVERHEAD
    if 2 * cells.shape[1] >= sides.prod():
        return cost, [box]
    axis = 0 if sides[0] > 1 else sides.argmax()
    lower = 2 * cells[axis] < box[:, axis].sum()
    (one, first), (other, second) = _covers(cells[:, lower], halo), _covers(cells[:, ~lower], halo)
    return (one + other, first + second) if one + other < cost else (cost, [box])


def _windows(features: Features, core: Window, places: np.ndarray) -> list[Window]:
    if "pretrained" in features.kinds or not places.size:  # the network's tiles line up only with whole blocks
        return [core]
    held = np.zeros(-(-np.array(core.shape) // CELL), bool)
    held[*places // CELL[:, None]] = True
    boxes = _covers(np.array(np.nonzero(held)), features.halo)[1]
    ends = (np.minimum(np.array([first, last + 1]) * CELL + core.start, core.stop).tolist() for first, last in boxes)
    return [Window(core.frame, tuple(start), tuple(stop)) for start, stop in ends]


def _observed(features: Features, patch: Patch, window: Window, places: np.ndarray) -> PlanesAndEdges:
    reach = max(features.halo, EDGE_REACH)
    outer = window.grown((0, reach, reach), patch.valid.shape)
    flat = np.ravel_multi_index(tuple(places - np.array(outer.start)[:, None]), outer.shape)

    def kept(planes: np.ndarray) -> np.ndarray:
        return filters.enlarge(planes, features.reduction, outer.shape[1:]).reshape(len(planes), -1).take(flat, axis=1)

    planes, edges = features.observe(Patch(patch.values[:, *outer.slices], patch.valid[outer.slices]), "gradient", kept)
    assert edges is not None
    return planes, edges.take(flat)


def features_at(features: Features, patch: Patch, core: Window, places: Sequence[np.ndarray]) -> list[PlanesAndEdges]:
    """For each array of (3, ...) places within `core` of the patch: their (D, ...) features, and their edges."""
    every = np.concatenate([own.reshape(3, -1) for own in places], axis=1)
    windows, every = _windows(features, core, every), every + np.array(core.start)[:, None]
    if len(windows) == 1:
        planes, edges = _observed(features, patch, windows[0], every)
    else:
        planes, edges = (np.empty((*lead, every.shape[1]), np.float32) for lead in ([features.dimensions], []))
        for window in windows:
            inside = np.flatnonzero(((window.start <= every.T) & (window.stop > every.T)).all(axis=1))
            planes[:, inside], edges[inside] = _observed(features, patch, window, every[:, inside])
    ends = np.cumsum([own[0].size for own in places])[:-1]
    return [
        (some.reshape(len(some), *own.shape[1:]), energy.reshape(own.shape[1:]))
        for own, some, energy in zip(places, np.split(planes, ends, axis=1), np.split(edges, ends), strict=True)
    ]
