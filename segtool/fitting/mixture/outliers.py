"""The range of an image's sound values, outside which small pieces are outliers: dust and hot pixels."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from segtool.features.bands import spaced
from segtool.image.neighbours import sides
from segtool.image.sample import Sample
from segtool.image.scene import Patch
from segtool.image.specks import Specks

BULK = 0.02  # of the pixels at either end, which outliers could be
LAGS = (1, 1, 2)  # minima at these lags in turn span a square of 5 pixels a side


class Outliers(NamedTuple):
    specks: Specks | None = None
    share: float = 0.0


def _highest_plateau(patch: Patch, sign: int) -> np.ndarray:
    """For each band times `sign`, the highest value that a whole square of pixels reaches."""
    values = np.where(patch.valid, sign * patch.values.astype(float), -np.inf)
    eroded = reduce(lambda own, step: np.minimum(*sides(own, *step)), product((-1, -2), LAGS), values)
    return sign * eroded.max(axis=(1, 2, 3), initial=-np.inf)


def find_outliers(sample: Sample, explained: np.ndarray | None = None, largest: int = Specks.largest) -> Outliers:
    """`explained` is (bands, N): values that a class is known to hold. No piece above `largest` is an outlier."""
    values = sample.values()
    low, high = np.quantile(spaced(values).astype(float), [BULK, 1 - BULK], axis=1)
    span = np.where(high > low, high - low, np.inf)
    bulk = Specks(low - span, high + span)
    if (values.min(axis=1) >= bulk.low).all() and (values.max(axis=1) <= bulk.high).all():
        return Outliers()
    # What fills a square or a large piece is part of the picture, and so are small pieces like it.
    sound = [np.column_stack([low, high]), *([] if explained is None else [explained])]
    sound += [patch.values[:, bulk.outside(*patch) & ~bulk.wild(*patch)] for patch in sample.patches]
    held = np.hstack(sound)
    low = np.min([held.min(axis=1), *(_highest_plateau(patch, -1) for patch in sample.patches)], axis=0)
    high = np.max([held.max(axis=1), *(_highest_plateau(patch, 1) for patch in sample.patches)], axis=0)
    margin = (high - low) / 2
    specks = Specks(np.minimum(bulk.low, low - margin), np.maximum(bulk.high, high + margin), largest)
    count = sum(np.count_nonzero(specks.wild(*patch)) for patch in sample.patches)
    return Outliers(specks, float(count / values.shape[1])) if count else Outliers()
