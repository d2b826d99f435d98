"""Finding the range of an image's sound values, outside which small pieces are specks."""

from typing import NamedTuple

import numpy as np

from segtool.features.bands import spaced
from segtool.image.sample import Sample
from segtool.image.specks import Specks

BULK = 0.02  # of the pixels at either end, which specks could be


class Outliers(NamedTuple):
    specks: Specks | None = None
    share: float = 0.0


def find_outliers(sample: Sample, explained: np.ndarray | None = None) -> Outliers:
    """`explained` is (bands, N): values that a class is known to hold."""
    values = sample.values()
    low, high = np.quantile(spaced(values).astype(float), [BULK, 1 - BULK], axis=1)
    if not (span := high - low).any():
        return Outliers()
    span = np.where(span > 0, span, np.inf)
    specks = Specks(low - span, high + span)
    if (values.min(axis=1) >= specks.low).all() and (values.max(axis=1) <= specks.high).all():
        return Outliers()
    # What lies in large pieces is sound too, and so are small pieces like them.
    sound = [patch.values[:, specks.wild(*patch)[1]] for patch in sample.patches] + (
        [] if explained is None else [explained]
    )
    ends = np.concatenate([*sound, np.column_stack([low, high])], axis=1)
    low, high = ends.min(axis=1), ends.max(axis=1)
    span = np.where(high > low, high - low, np.inf)
    specks = Specks(np.minimum(specks.low, low - span / 2), np.maximum(specks.high, high + span / 2))
    count = sum(np.count_nonzero(specks.wild(*patch)[0]) for patch in sample.patches)
    return Outliers(specks, float(count / values.shape[1])) if count else Outliers()
