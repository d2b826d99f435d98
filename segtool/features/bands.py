"""An image's bands in common units, so that nothing later depends on dtype, scale, offset or repeated bands."""

import hashlib
from dataclasses import dataclass

import numpy as np

from segtool.sampling import Sample
from segtool.scene import Patch

# Values are rounded to this many steps a unit, which absorbs the rounding errors of another scale or offset.
STEPS = 4096
LIMIT = 1e4


@dataclass
class Bands:
    count: int  # in the image
    used: np.ndarray  # those that vary and repeat no other
    offset: np.ndarray  # for every band, as are the rest
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def given(cls, offset: np.ndarray, scale: np.ndarray) -> "Bands":
        return cls(len(offset), np.arange(len(offset)), offset, scale, offset - 2 * scale, offset + 2 * scale)

    @classmethod
    def fit(cls, sample: Sample) -> "Bands":
        count = len(sample.patches[0].values)
        table, used, seen = np.zeros((4, count)), [], set()
        for band in range(count):
            values = np.concatenate([valid_only(p.values[band], p.valid) for p in sample.patches]).astype(float)
            low, high = values.min(), values.max()
            ordered = np.sort(values[:: len(values) // 30_000 | 1])
            bottom, middle, top = ordered[[len(ordered) // 200, len(ordered) // 2, -1 - len(ordered) // 200]]
            # Quantiles, so that a hot pixel does not flatten the rest.
            table[:, band] = middle, (top - bottom or high - low or 4) / 4, low, high
            digest = (
                hashlib.sha256(_in_units(values, middle, table[1, band]) + np.float32(0)).digest() if count > 1 else b""
            )
            if high > low and digest not in seen:
                used.append(band)
                seen.add(digest)
        return cls(count, np.array(used or [0]), *table)

    @property
    def flat(self) -> bool:
        return bool((self.low == self.high).all())

    def standard(self, patch: Patch) -> np.ndarray:
        """The used bands, with about unit spread, and 0 where left out."""
        return _planes(patch, self.used, self.offset, self.scale)

    def unit_range(self, patch: Patch) -> np.ndarray:
        """Red, green and blue on one scale from 0 to 1."""
        chosen = np.arange(3) if self.count == 3 else self.used
        low, high = np.full(self.count, self.low[chosen].min()), np.full(self.count, self.high[chosen].max())
        return np.clip(_planes(patch, chosen, low, np.where(high > low, high - low, 1)), 0, 1)


def valid_only(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(..., z, y, x) as (..., N), keeping the valid pixels."""
    points = planes.reshape(*planes.shape[:-3], -1)
    return points if valid.all() else points.compress(valid.ravel(), axis=-1)


def _in_units(values: np.ndarray, offset: float, scale: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.subtract(values, offset, dtype=float)
        steps *= STEPS / scale
        plane = np.rint(steps, out=steps).astype(np.float32)
    plane *= np.float32(1 / STEPS)
    return np.clip(plane, -LIMIT, LIMIT, out=plane)


def _planes(patch: Patch, bands: np.ndarray, offset: np.ndarray, scale: np.ndarray) -> np.ndarray:
    planes = np.empty((len(bands), *patch.valid.shape), np.float32)
    for plane, band in zip(planes, bands, strict=True):
        plane[...] = _in_units(patch.values[band], offset[band], scale[band])
    if not patch.valid.all():
        np.copyto(planes, 0, where=~patch.valid)
    return planes
