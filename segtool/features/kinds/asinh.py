"""Brightness above black, compressed as far as it has a bright tail: shading and uneven staining multiply."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from segtool.features.bands import Bands, row_steps, spaced, valid_only
from segtool.features.feature import Feature, View

TAIL = 0.005  # of the pixels, beyond black and beyond white
KNEE = 0.3  # of the way from black to white, where the compression starts
NOISY = 0.12  # a step between neighbours, as a share of that way, that moves the knee past white: noise adds
SKEWED = 0.5  # below this skew the knee recedes, and without any the feature is linear


@dataclass
class Asinh(Feature):
    black: np.ndarray  # for each used band, as is the knee
    knee: np.ndarray

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        values = spaced(valid_only(planes, valid))
        black, white = np.quantile(values, [TAIL, 1 - TAIL], axis=1)
        values, span = values.clip(black[:, None], white[:, None]), white - black + 1e-3
        skew = ((values - values.mean(axis=1, keepdims=True)) ** 3).mean(axis=1) / (values.std(axis=1) + 1e-3) ** 3
        steps = np.abs(row_steps(planes, valid))
        step = steps.sum(axis=1) / max(steps.shape[1], 1) / span
        knee = span * (KNEE + (step / NOISY) ** 2) / np.clip(skew / SKEWED, 0.01, 1)
        return cls(black.astype(np.float32), knee.astype(np.float32))

    def planes(self, view: View) -> np.ndarray:
        black, knee = self.black[:, None, None, None], self.knee[:, None, None, None]
        return np.arcsinh((view.bands.standard(view.patch) - black) / knee) * knee
