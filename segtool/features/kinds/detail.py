"""The finest structure around a pixel: what tells membranes, vessels and grain from their ground."""

import numpy as np

from segtool.features.feature import Feature, View
from segtool.features.filters import blur, derivatives, wide_blur

SCALES = (0.7, 1.5)
SHAPED_TONES = 3  # the others are only blurred


class Detail(Feature):
    halo = 24

    def planes(self, view: View) -> np.ndarray:
        tones, planes = view.tones[:SHAPED_TONES], []
        steepness = derivatives(tones, 1)[0]
        for scale in SCALES:
            smooth = blur(view.tones, scale)
            planes += [smooth, *derivatives(smooth[:SHAPED_TONES], scale)]
            planes += [blur(steepness, 1.5 * scale), smooth[:SHAPED_TONES] - wide_blur(tones, 4.3 * scale)]
        return np.concatenate(planes)
