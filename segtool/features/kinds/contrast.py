"""Distance from the median, compressed: objects differ more from one another than the dimmest does from the ground."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from segtool.features.bands import Bands, valid_only
from segtool.features.feature import Feature, View


@dataclass
class Contrast(Feature):
    knee: float = 1.0  # where the compression starts

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        return cls(max(float(np.sqrt(np.mean(valid_only(planes, valid) ** 2))), 1e-3))

    def planes(self, view: View) -> np.ndarray:
        planes = view.bands.standard(view.patch)
        distance = np.sqrt((planes * planes).mean(axis=0)) / np.float32(self.knee) + np.float32(1e-6)
        return planes * (np.arcsinh(distance) / distance / np.float32(self.knee))
