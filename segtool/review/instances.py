"""Objects against a truth that has an id for each. In both maps 0 is the ground."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

PIECES_PER_ID = 1.5  # an object may be cut in two by a neighbour; a class comes in many pieces


class Matches(NamedTuple):
    found: float
    true: float
    matched: float

    def scores(self) -> dict[str, float]:
        """Finding nothing where there is nothing is right. A count's error needs a true count to be a share of."""
        scores = {
            "object_precision": self.matched / self.found if self.found else float(not self.true),
            "object_recall": self.matched / self.true if self.true else float(not self.found),
            "object_f1": 2 * self.matched / (self.found + self.true) if self.found or self.true else 1.0,
            "objects": self.found,
            "true_objects": self.true,
        }
        return scores | ({"count_error": abs(self.found - self.true) / self.true} if self.true else {})


def _numbered(frames: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """From 0, and apart for each frame, since a tracked cell is an object in every one."""
    places = np.unique(ids, return_inverse=True)[1]
    return np.unique(frames * (places.max(initial=0) + 1) + places, return_inverse=True)[1]


class Overlaps:
    """The pixels that each pair of ids shares, gathered by blocks. Only pairs that meet are kept."""

    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []

    def add(self, frame: int, found: np.ndarray, true: np.ndarray) -> None:
        either = (found != 0) | (true != 0)
        (ids, rows), (values, columns) = (np.unique(each[either], return_inverse=True) for each in (found, true))
        cells, counts = np.unique(rows * len(values) + columns, return_counts=True)
        rows, columns = np.divmod(cells, len(values) or 1)
        self.parts.append(np.array([np.full(len(cells), frame), ids[rows], values[columns], counts], np.int64))

    def matches(self) -> Matches:
        """A pair matches if it shares over half of its union, which no other pair of either then can."""
        frames, found, true, counts = np.concatenate(self.parts, axis=1)
        rows, columns = _numbered(frames, found), _numbered(frames, true)
        pairs = _numbered(rows, columns)
        shared, ours, theirs = (np.bincount(each, counts)[each] for each in (pairs, rows, columns))
        matched = (found != 0) & (true != 0) & (2 * shared > ours + theirs - shared)
        return Matches(*(len(np.unique(each)) for each in (rows[found != 0], columns[true != 0], pairs[matched])))


def has_ids(blocks: Iterable[np.ndarray], classes: int) -> bool:
    """Whether these truths hold objects and not classes: each value is one piece, on a ground or among many."""
    from skimage.measure import label

    pieces, ids, likely = 0, 0, False
    for block in blocks:
        values = np.unique(block)
        pieces, ids = pieces + label(block, return_num=True)[1], ids + int(np.count_nonzero(values))
        likely = likely or 0 in values or len(values) > classes
    return bool(likely and pieces <= PIECES_PER_ID * ids)
