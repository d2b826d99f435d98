"""From superpixels' probabilities back to pixels."""

from dataclasses import dataclass

import numpy as np

from segtool.features import filters
from segtool.features.extract import Features, filled
from segtool.fitting.mrf.superpixel_graph import unpacked
from segtool.image.scene import Patch
from segtool.image.tiles import Window
from segtool.wavelet.fast import Solution


@dataclass
class SampledSuperpixels:
    """Each frame's packed sites, their shape and reduction, and the sites' probabilities."""

    frames: list[tuple[bytes, tuple[int, ...], int, np.ndarray]]
    features: Features

    @property
    def halo(self) -> int:
        return 0 if self.frames[0][2] == 1 else self.frames[0][2]

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        packed, shape, factor, shares = self.frames[core.frame]
        (z, y, x), (_, bottom, right) = outer.start, outer.stop
        index = unpacked(packed, shape)[
            z : outer.stop[0], y // factor : -(-bottom // factor), x // factor : -(-right // factor)
        ]
        if factor > 1:
            index = _snapped(index, filled(self.features.tones(patch)[:3], patch.valid), factor)
        index = index[core.within(outer).slices]
        return Solution(
            shares.argmax(axis=1).take(index),
            np.ascontiguousarray(shares.T).take(index, axis=1) if probabilities else None,
            True,
        )


def _snapped(index: np.ndarray, tones: np.ndarray, factor: int) -> np.ndarray:
    """Each full-size pixel takes the site of the nearby working pixel that it most resembles."""
    small, (height, width) = filters.shrink(tones, factor), tones.shape[2:]
    best, least = np.zeros(tones.shape[1:], np.int16), np.full(tones.shape[1:], np.inf, np.float32)
    centres = [(np.arange(n, dtype=np.float32) + 0.5) / factor - 0.5 for n in (height, width)]
    for step in np.ndindex(2, 2):
        rows, columns = (
            np.clip(np.floor(at).astype(int) + d, 0, n - 1)
            for at, d, n in zip(centres, step, index.shape[1:], strict=True)
        )
        site = index.take(rows, axis=1).take(columns, axis=2)
        gap = tones - small.take(rows, axis=2).take(columns, axis=3)
        apart = ((rows - centres[0]) ** 2)[:, None] + (columns - centres[1]) ** 2
        cost = np.where(site < 0, np.inf, (gap * gap).sum(axis=0) + 0.05 * apart.astype(np.float32))
        best, least = np.where(cost < least, site, best), np.minimum(cost, least)
    return best
