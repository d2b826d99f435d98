"""An image's bands in common units, so that nothing later depends on dtype, scale, offset or repeated bands."""

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np

from segtool.image.sample import Sample
from segtool.image.scene import Patch
from segtool.runtime.jit import kernel

# Values are rounded to this many steps a unit, which absorbs the rounding errors of another scale or offset.
STEPS = 4096
LIMIT = 1e4
CHUNK = 2**16


@dataclass
class Bands:
    count: int  # in the image
    used: np.ndarray  # those that vary and repeat no other
    offset: np.ndarray  # for every band, as are the rest
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    limit: float  # in the common units, beyond which values are clipped

    @classmethod
    def given(cls, offset: np.ndarray, scale: np.ndarray) -> Bands:
        return cls(len(offset), np.arange(len(offset)), offset, scale, offset - 2 * scale, offset + 2 * scale, LIMIT)

    @classmethod
    def fit(cls, sample: Sample) -> Bands:
        values = sample.values()
        count, low, high = len(values), values.min(axis=1).astype(float), values.max(axis=1).astype(float)
        ordered = np.sort(spaced(values).astype(float, order="C"), axis=1)
        # Quantiles, so that a hot pixel does not flatten the rest.
        bottom, middle, top = ordered[:, (np.array([0.005, 0.5, 0.995]) * ordered.shape[1]).astype(int)].T
        scale = np.where(top > bottom, top - bottom, np.where(high > low, high - low, 4)) / 4
        bands = cls(count, np.arange(count), middle, scale, low, high, LIMIT)
        planes = bands.standard(Patch(values[:, None, None], np.ones((1, 1, values.shape[1]), bool)))[:, 0, 0]
        distinct = {
            hashlib.sha256(planes[band] + np.float32(0)).digest(): band for band in np.flatnonzero(high > low)[::-1]
        }
        bands.used = np.array(sorted(distinct.values()) or [0])
        # What no two pixels in a row come near is a fault of the sensor, and would wreck any class's variance.
        size = np.maximum(planes.max(axis=0), -planes.min(axis=0))
        bands.limit = float(np.clip(4 * np.minimum(size[1:], size[:-1]).max(initial=0), 12, LIMIT))
        return bands

    @property
    def flat(self) -> bool:
        return bool((self.low == self.high).all())

    def standard(self, patch: Patch) -> np.ndarray:
        """The used bands, with about unit spread, and 0 where left out."""
        return _planes(patch, self.used, self.offset, self.scale, self.limit)

    def unit_range(self, patch: Patch) -> np.ndarray:
        """Red, green and blue on one scale from 0 to 1."""
        chosen = np.arange(3) if self.count == 3 else self.used
        low, high = np.full(self.count, self.low[chosen].min()), np.full(self.count, self.high[chosen].max())
        return _planes(patch, chosen, low, np.where(high > low, high - low, 1), 1)


def valid_only(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(..., z, y, x) as (..., N), keeping the valid pixels."""
    points = planes.reshape(*planes.shape[:-3], -1)
    return points if valid.all() else points.compress(valid.ravel(), axis=-1)


def spacing_for(dimensions: int, count: int) -> int:
    """A step through so many points that leaves enough for quantiles and covariances."""
    return count // (30_000 if dimensions < 20 else 8000) | 1


def spaced(points: np.ndarray) -> np.ndarray:
    """Of (D, N) points."""
    return points[:, :: spacing_for(*points.shape)]


def row_steps(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(D, N): `spaced` differences between valid neighbours along x."""
    return spaced(valid_only(np.diff(planes, axis=3), valid[..., 1:] & valid[..., :-1]))


def paired(points: np.ndarray, labels: np.ndarray, most: int = 8000) -> tuple[np.ndarray, np.ndarray]:
    """`spaced` points, with their own of N labels."""
    step = slice(None, None, len(labels) // most | 1)
    return points[:, step], labels[step]


@kernel
def _in_steps(values: np.ndarray, offset: np.ndarray, gain: np.ndarray, most: float, out: np.ndarray) -> None:
    for band in range(len(values)):
        centre, factor = offset[band], gain[band]
        for i in range(values.shape[1]):
            out[band, i] = min(max(np.rint((values[band, i] - centre) * factor), -most), most) / STEPS


def _planes(patch: Patch, bands: np.ndarray, offset: np.ndarray, scale: np.ndarray, limit: float) -> np.ndarray:
    values = patch.values if len(bands) == len(patch.values) else patch.values[bands]
    planes, exact = np.empty(values.shape, np.float32), np.float32 if np.can_cast(values.dtype, np.float32) else float
    offset, gain = offset[bands].astype(float), STEPS / scale[bands].astype(float)
    depth, height, width = patch.valid.shape
    # A piece of every band at a time stays in the cache, however the bands are interleaved.
    rows, columns = max(CHUNK // len(bands) // width, 1), max(CHUNK // len(bands), 1)
    for z, y, x in itertools.product(range(depth), range(0, height, rows), range(0, width, columns)):
        piece = slice(None), z, slice(y, y + rows), slice(x, x + columns)
        own = values[piece].astype(exact, order="C")
        steps = np.empty(own.shape, np.float32)
        _in_steps(own.reshape(len(own), -1), offset, gain, float(limit * STEPS), steps.reshape(len(own), -1))
        planes[piece] = steps
    if not patch.valid.all():
        np.copyto(planes, 0, where=~patch.valid)
    return planes


def principal_axes(points: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Rows are the directions of (D, N) points' spread, widest first, each pointing toward bright."""
    centred = (spaced(points) if weights is None else points).astype(float)
    centred -= np.average(centred, axis=1, weights=weights, keepdims=True)
    axes = np.linalg.eigh((centred if weights is None else centred * weights) @ centred.T)[1].T[::-1]
    return (axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]).astype(np.float32)
