"""Greedy merging of classes: what a union loses in likelihood against the boundary that it saves."""

import numpy as np

from segtool.image.moments import Moments
from segtool.image.neighbours import sides, unlike

BOUNDARY = 0.6  # nats that a pixel of boundary costs, under independent noise


def contacts(labels: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    """(K, K) counts of unlike neighbours, weighted by axis. Labels from `classes` up are ignored."""
    table = np.zeros((classes + 1) ** 2)
    for axis, differ in unlike(labels):
        first, second = (np.minimum(side[differ], classes).astype(np.intp) for side in sides(labels, axis))
        table += weights[axis] * np.bincount(first * (classes + 1) + second, minlength=len(table))
    square = table.reshape(classes + 1, -1)[:classes, :classes]
    return square + square.T


def merge_classes(
    moments: Moments, touching: np.ndarray, floor: np.ndarray, potts: float, threshold: float, most: int, fewest: int
) -> np.ndarray:
    """Each class's new index. Merges down to `most`, and on to `fewest` while one costs under `threshold`.

    `floor` is a covariance added to every class's.
    """
    moments, touching = Moments(*(part.copy() for part in moments)), touching.copy()

    def description(group: Moments) -> np.ndarray:
        return 0.5 * group.count * np.linalg.slogdet(group.covariance + floor)[1]

    def costs(k: int | np.integer) -> np.ndarray:
        row = description(moments.pick([k]).joined(moments)) - own - own[k] - potts * touching[k]
        return np.where(alive & (np.arange(len(alive)) != k), row, np.inf)

    alive, own, owner = moments.count > 0, description(moments), np.arange(len(moments.count))
    table = np.array([costs(k) if alive[k] else np.full(len(alive), np.inf) for k in owner])
    while alive.sum() > max(fewest, 1) and (alive.sum() > most or table.min() < threshold):
        kept, lost = divmod(int(table.argmin()), len(alive))
        for part, value in zip(moments, moments.pick(kept).joined(moments.pick(lost)), strict=True):
            part[kept] = value
        touching[kept] += touching[lost]
        touching[:, kept] = touching[kept]
        alive[lost], owner[owner == lost], own[kept] = False, kept, description(moments.pick(kept))
        table[lost] = table[:, lost] = np.inf
        table[kept] = table[:, kept] = costs(kept)
    return np.maximum(np.cumsum(alive) - 1, 0)[owner]
