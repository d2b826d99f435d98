"""Which examples are left out together. Pixels of one stroke are alike, so leaving out single ones would flatter."""

from typing import NamedTuple

import numpy as np

from segtool.fitting.supervised.examples import Examples, image_of

FOLDS = 3
NEVER = -1  # the fold of a class that only one group shows: it is always learned, and cannot be judged


class Folds(NamedTuple):
    left_out: str  # "strokes" or "images"
    strokes: np.ndarray  # sorted
    numbers: np.ndarray  # each stroke's fold
    judged: np.ndarray  # whether each class is ever left out

    def of(self, strokes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        place = np.minimum(np.searchsorted(self.strokes, strokes), len(self.strokes) - 1)
        known = (self.strokes[place] == strokes) & np.append(self.judged, False)[labels]
        return np.where(known, self.numbers[place], NEVER)

    @property
    def size(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def usable(self) -> bool:
        return self.judged.sum() >= 2


def _deal(left_out: str, groups: np.ndarray, examples: Examples, classes: int) -> Folds:
    """Deal each example's group to a fold, largest first, so that every class is spread over the folds."""
    names, group = np.unique(groups, return_inverse=True)
    counts = np.bincount(group * classes + examples.labels, minlength=len(names) * classes).reshape(-1, classes)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    load, fold = np.zeros((min(FOLDS, len(names)), classes)), np.zeros(len(names), int)
    for each in np.argsort(-shares.sum(axis=1), kind="stable"):
        fold[each] = (load @ (shares[each] + 1e-9)).argmin()
        load[fold[each]] += shares[each]
    distinct, first = np.unique(examples.strokes, return_index=True)
    return Folds(left_out, distinct, fold[group[first]], (load > 0).sum(axis=0) > 1)


def by_stroke(examples: Examples, classes: int) -> Folds:
    return _deal("strokes", examples.strokes, examples, classes)


def by_image(examples: Examples, classes: int) -> Folds:
    return _deal("images", image_of(examples.strokes), examples, classes)
