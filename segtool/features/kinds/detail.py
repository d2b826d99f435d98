"""The finest structure around a pixel: what tells membranes, vessels and grain from their ground."""

from collections.abc import Iterator

import numpy as np

from segtool.features.feature import Feature, View
from segtool.features.filters import blur, derivatives, wide_blurs

SCALES = (0.7, 1.5)
SHAPED_TONES = 3  # the others are only blurred


class Detail(Feature):
    halo = 24

    def groups(self, view: View) -> Iterator[np.ndarray]:
        tones = view.tones[:SHAPED_TONES]
        steepness = derivatives(tones, 1)[0]
        for scale, surround in zip(SCALES, wide_blurs(tones, [4.3 * scale for scale in SCALES]), strict=True):
            yield (smooth := blur(view.tones, scale))
            yield from derivatives(smooth[:SHAPED_TONES], scale)
            yield blur(steepness, 1.5 * scale)
            yield smooth[:SHAPED_TONES] - surround
