"""Optical density: stains absorb light, so their amounts add in the logarithm of what comes through."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from segtool.features.bands import Bands, spaced, valid_only
from segtool.features.feature import Feature, View

STRAY_LIGHT = np.float32(0.02)  # of the brightest value; it keeps black finite
PUREST = 0.02  # the share of the stained pixels at each end of their range of hues that are taken for one stain


def optical_density(transmitted: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(transmitted, 0) + STRAY_LIGHT)


def sample_densities(bands: Bands, planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(used bands, N), from a sample's standardised bands."""
    values = spaced(valid_only(planes, valid)) * bands.scale[bands.used, None] + bands.offset[bands.used, None]
    low, high = bands.low[bands.used].min(), bands.high[bands.used].max()
    return optical_density((values - low) / (high - low or 1))


@dataclass
class Density(Feature):
    """The amounts of the two stains whose hues bound the image's, the patchier first: it marks things."""

    unmixing: np.ndarray  # (stains, used bands)

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        densities = sample_densities(bands, planes, valid)
        stained = densities[:, densities.sum(axis=0) >= np.quantile(densities.sum(axis=0), 0.25)]
        if len(densities) != 3 or stained.shape[1] < 10:
            return cls(np.eye(len(densities), dtype=np.float32))
        plane = np.linalg.eigh(stained @ stained.T)[1].T[:0:-1]
        plane[0] *= np.sign(plane[0].sum()) or 1
        hues = np.quantile(np.arctan2(*(plane @ stained)[::-1]), [PUREST, 1 - PUREST])
        unmixing = np.linalg.pinv((np.column_stack([np.cos(hues), np.sin(hues)]) @ plane).T, rcond=1e-3)
        amounts = unmixing @ densities
        patchiness = np.quantile(amounts, 0.95, axis=1) / (np.abs(np.median(amounts, axis=1)) + 0.01)
        return cls(unmixing[np.argsort(-patchiness)].astype(np.float32))

    def planes(self, view: View) -> np.ndarray:
        densities = optical_density(view.bands.unit_range(view.patch))
        return np.tensordot(self.unmixing, densities[view.bands.used] if view.bands.count == 3 else densities, 1)
