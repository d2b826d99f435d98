"""Scores of a label map against one annotation. docs/evaluating.md defines each."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from segtool.errors import SegtoolError
from segtool.image.neighbours import places_of, sides, unlike

MAX_CELLS = 2**26
BOUNDARY_TOLERANCE = 0.0075  # of the diagonal
type Confusion = dict[tuple[int, int | None], float]


class Table(NamedTuple):
    """How many pixels have each found id and true value."""

    found: np.ndarray
    true: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, found: np.ndarray, true: np.ndarray, weights: np.ndarray | None = None) -> Table:
        if weights is None and found.size:  # labels come in runs, and sorting every pixel would take most of the time
            starts = np.flatnonzero(np.r_[True, (found[1:] != found[:-1]) | (true[1:] != true[:-1])])
            found, true, weights = found[starts], true[starts], np.diff(starts, append=found.size)
        ids, values = np.unique(found), np.unique(true)
        if len(ids) * len(values) > MAX_CELLS:
            raise SegtoolError(
                f"{len(ids):,} ids against {len(values):,} true values is too many; are both label maps?"
            )
        cells = np.searchsorted(ids, found) * len(values) + np.searchsorted(values, true)
        return cls(
            ids,
            values,
            np.bincount(cells, weights, len(ids) * len(values)).astype(float).reshape(len(ids), len(values)),
        )

    @classmethod
    def total(cls, tables: list[Table]) -> Table:
        cells = [
            (t.found[rows], t.true[columns], t.counts[rows, columns])
            for t in tables
            for rows, columns in [t.counts.nonzero()]
        ]
        return cls.of(*map(np.concatenate, zip(*cells, strict=True)))

    def best_pairing(self, no_label: int | None) -> dict[int, int]:
        """Found ids to true values, one to one, for the most agreeing pixels."""
        real = self.found != no_label
        rows, columns = linear_sum_assignment(-self.counts[real])
        return dict(zip(self.found[real][rows].tolist(), self.true[columns].tolist(), strict=True))


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def partition_scores(counts: np.ndarray) -> dict[str, float]:
    """The scores that need no pairing of ids."""
    found, true, total = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    both, ours, theirs, every = ((n * (n - 1)).sum() / 2 for n in (counts, found, true, total))
    chance = ours * theirs / max(every, 1)
    room = (ours + theirs) / 2 - chance
    return {
        "adjusted_rand": float((both - chance) / room) if room > 1e-9 * every else 1.0,
        "rand": float(1 - (ours + theirs - 2 * both) / max(every, 1)),
        "variation": max(2 * _entropy(counts) - _entropy(found) - _entropy(true), 0.0),
        "covering": float((counts / (found[:, None] + true - counts)).max(axis=0) @ true / total),
    }


def confusion(table: Table, pairing: Mapping[int, int]) -> Confusion:
    """Pixels by their true value and the value that their id stands for, which is None for an id without a pair."""
    cells: Confusion = defaultdict(float)
    for row, column in zip(*table.counts.nonzero(), strict=True):
        cells[int(table.true[column]), pairing.get(int(table.found[row]))] += float(table.counts[row, column])
    return dict(cells)


def class_scores(cells: Confusion) -> tuple[float, dict[int, dict[str, float]]]:
    """Accuracy, and the scores of each true class. One that was never found has a precision of 0."""
    true: dict[int, float] = defaultdict(float)
    found: dict[int | None, float] = defaultdict(float)
    for (value, given), count in cells.items():
        true[value] += count
        found[given] += count
    right = {value: cells.get((value, value), 0.0) for value in sorted(true)}
    return sum(right.values()) / sum(true.values()), {
        value: {
            "iou": hits / (true[value] + found[value] - hits),
            "dice": 2 * hits / (true[value] + found[value]),
            "precision": hits / found[value] if hits else 0.0,
            "recall": hits / true[value],
        }
        for value, hits in right.items()
    }


def _boundary(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    edge = np.zeros(labels.shape, bool)
    for axis, differ in unlike(labels):
        first, _ = sides(edge, axis)
        first |= differ & np.logical_and(*sides(known, axis))
    return edge


def boundary_tolerance(extent: tuple[int, ...]) -> float:
    return float(np.clip(BOUNDARY_TOLERANCE * math.hypot(*extent), 1.5, 32))


def boundary_hits(
    found: np.ndarray,
    true: np.ndarray,
    known: np.ndarray,
    labelled: np.ndarray,
    tolerance: float,
    core: tuple[slice, ...],
) -> np.ndarray:
    """Within `core`, for each map: its boundary pixels that lie near the other's, and all of them."""
    # An unlabelled band along a true boundary hides it, so the truth is first extended across such gaps.
    if known.any() and not known.all():
        gap, nearest = ndimage.distance_transform_edt(~known, return_indices=True)
        true, known = true[*nearest], gap <= tolerance
    edges = _boundary(found, known & labelled), _boundary(true, known & labelled)
    hits, inside = np.zeros((2, 2)), np.zeros(known.shape, bool)
    inside[core] = True
    for side, (own, other) in enumerate((edges, edges[::-1])):
        points, others = places_of(own & inside).T, places_of(other).T
        gaps = KDTree(others).query(points, distance_upper_bound=tolerance + 1e-6)[0]
        hits[side] = np.isfinite(gaps).sum(), len(points)
    return hits


def boundary_f_score(hits: np.ndarray) -> float:
    if not hits[:, 1].any():
        return 1.0
    precision, recall = hits[:, 0] / np.maximum(hits[:, 1], 1)
    return float(2 * precision * recall / max(precision + recall, 1e-12))
