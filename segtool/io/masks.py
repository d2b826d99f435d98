"""Masks whose values mean something: cloud, quality and land-cover layers."""

from functools import partial

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.lazy import Computed
from segtool.settings import Settings


def _kept(mask: Scene, values: tuple[int, ...], bits: int, window: Window) -> np.ndarray:
    stored, valid = mask.read(window)
    if values:  # a value that is asked for counts, even if it is the file's nodata
        valid = mask.unmasked(window) & np.isin(stored[0], values)
    return (valid & ~(np.where(valid, stored[0], 0).astype(np.int64) & bits).astype(bool))[None]


def interpreted(mask: Scene, settings: Settings) -> Scene:
    """As a plain mask, under --mask-values and --mask-bits."""
    if not (settings.mask_values or settings.mask_bits):
        return mask
    if mask.bands > 1:
        raise SegtoolError(f"the mask has {mask.bands} bands, so its values are unclear; save the one that counts")
    bits = sum(1 << bit for bit in set(settings.mask_bits or ()))
    kept = Computed(partial(_kept, mask, tuple(settings.mask_values or ()), bits), mask.grid, 1, np.dtype(bool), [mask])
    return Scene(kept, kept.axes)
