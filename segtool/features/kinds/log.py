"""The logarithm of each band above its darkest value, for noise that grows with brightness."""

import numpy as np

from segtool.features.feature import Feature, View

FLOOR = np.float32(0.004)  # a thousandth of the range


class Log(Feature):
    def planes(self, view: View) -> np.ndarray:
        bands = view.bands
        darkest = ((bands.low - bands.offset) / bands.scale)[bands.used].astype(np.float32)
        return np.log(np.maximum(bands.standard(view.patch) - darkest[:, None, None, None], 0) + FLOOR)
