"""CIE Lab, with the image's darkest and brightest values as black and white."""

from typing import Self

import numpy as np

from segtool.errors import SegtoolError
from segtool.features.bands import Bands
from segtool.features.colour import lab
from segtool.features.feature import Feature, View

# Lab / 100 to about unit spread. Shading changes lightness more than hue, so hue counts for more.
SCALE = np.array([5, 7.5, 7.5], np.float32)[:, None, None, None]
MID_GREY = 0.5


class Colour(Feature):
    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        if bands.count != 3 and len(bands.used) not in (1, 3):
            raise SegtoolError(f"colour features need 3 bands, and this image has {bands.count}; use --features raw")
        return cls()

    def planes(self, view: View) -> np.ndarray:
        if len(view.bands.used) == 1:
            return view.bands.standard(view.patch)
        planes = lab(view.bands.unit_range(view.patch))
        planes[0] -= MID_GREY
        return np.multiply(planes, SCALE, out=planes)
