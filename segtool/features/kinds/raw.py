"""The bands themselves."""

import numpy as np

from segtool.features.feature import Feature, View


class Raw(Feature):
    def planes(self, view: View) -> np.ndarray:
        return view.bands.standard(view.patch)
