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
    floor, ceiling = low - span, high + span
    if (values.min(axis=1) >= floor).all() and (values.max(axis=1) <= ceiling).all():
        return Outliers()
    known = [] if explained is None else list(explained.T)
    low = np.min([low, *known, *(_highest_plateau(patch, -1) for patch in sample.patches)], axis=0)
    high = np.max([high, *known, *(_highest_plateau(patch, 1) for patch in sample.patches)], axis=0)
    specks = Specks(np.minimum(floor, low - (high - low) / 2), np.maximum(ceiling, high + (high - low) / 2), largest)
    count = sum(np.count_nonzero(specks.wild(*patch)) for patch in sample.patches)
    return Outliers(specks, float(count / values.shape[1])) if count else Outliers()
