"""Minimum noise fraction: the mixtures of bands whose spread is largest against their pixel-to-pixel noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from segtool.features.bands import Bands, principal_axes, row_steps, spaced, valid_only
from segtool.features.feature import Feature, View

COMPONENTS = 20


@dataclass
class Spectral(Feature):
    components: np.ndarray  # (components, bands), least noisy first

    @classmethod
    def fit(cls, bands: Bands, planes: np.ndarray, valid: np.ndarray) -> Self:
        steps = row_steps(planes, valid).astype(float)
        noise = steps @ steps.T / max(2 * steps.shape[1], 1) + 1e-3 * np.eye(len(planes))
        whiten = np.linalg.inv(np.linalg.cholesky(noise))
        points = whiten @ spaced(valid_only(planes, valid))
        axes = principal_axes(points)[:COMPONENTS]
        return cls((axes @ whiten / max((axes[:8] @ points).std(axis=1).mean(), 1e-6)).astype(np.float32))

    def planes(self, view: View) -> np.ndarray:
        return np.tensordot(self.components, view.bands.standard(view.patch), 1)
