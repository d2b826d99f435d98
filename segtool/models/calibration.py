"""Turning the solver's probabilities into ones that can be read as frequencies."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Calibration:
    """The prior takes each pixel for fresh evidence, so it is certain of a whole region on which the model is not."""

    pixelwise: float = 0.0  # the share of each probability that is the pixel's own, unsmoothed, posterior
    temperature: float = 1.0

    def __bool__(self) -> bool:
        return self.pixelwise > 0 or self.temperature != 1

    def applied(self, smoothed: np.ndarray, own: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """New (K, ...) probabilities, in which each pixel's label stays the likeliest class."""
        shares = own - smoothed
        shares *= np.float32(self.pixelwise)
        shares += smoothed
        top = shares.max(axis=0) + np.float32(1e-4)
        for k, plane in enumerate(shares):
            np.copyto(plane, top, where=labels == k)
        if self.temperature != 1:
            np.log(np.maximum(shares, np.float32(1e-8), out=shares), out=shares)
            np.exp(shares / np.float32(self.temperature), out=shares)
        shares /= shares.sum(axis=0)
        return shares
