"""What a model's training images were like, for telling whether a new image is like them."""

from dataclasses import dataclass

import numpy as np

BINS = 64


@dataclass
class Reference:
    """In the bands' units, after any normalisation."""

    bands: np.ndarray  # the few that the histograms describe
    low: np.ndarray  # for each of those, where its bins start and end
    high: np.ndarray
    histograms: np.ndarray  # (K, bands, bins)
    means: np.ndarray  # (images, all bands), of the training images as they were
    spreads: np.ndarray
    contrast: np.ndarray  # spread over pixel-to-pixel noise: of a single class, and of a whole image
    normalises: bool = False  # each image is read on its own scale

    def fits(self, bands: int, classes: int) -> bool:
        shown = self.bands.shape
        sizes = self.low.shape == self.high.shape == shown and self.histograms.shape == (classes, *shown, BINS)
        scales = self.means.shape == self.spreads.shape == (len(self.means) or 1, bands) and self.contrast.shape == (2,)
        signs = all((part >= 0).all() for part in (self.histograms, self.spreads, self.contrast))
        signs &= bool((self.histograms <= 1 + 1e-6).all())
        return bool(
            sizes and scales and signs and np.isin(self.bands, range(bands)).all() and (self.low < self.high).all()
        )
