"""What kind of image this is, judged from its content alone. Every `auto` choice starts here."""

import numpy as np

from segtool.features import filters
from segtool.features.bands import Bands, spaced, valid_only
from segtool.sampling import Sample

REGIONS = "regions"  # flat regions, clean or under noise that is independent from pixel to pixel
OBJECTS = "objects"  # small shaded things on an even ground, such as cells
NATURAL = "natural"  # anything else: photographs, textures, scans

LAG = 4
WHITE = 0.87  # neighbours differ nearly as much as pixels LAG apart
SMALLEST_NATURAL = 24  # a side below this shows too little to judge


def principal_axes(points: np.ndarray) -> np.ndarray:
    """Rows are the directions of (D, N) points' spread, widest first, each pointing toward bright."""
    centred = spaced(points).astype(float)
    centred -= centred.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(centred @ centred.T)[1].T[::-1]
    return (axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]).astype(np.float32)


def _runs(plane: np.ndarray, valid: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(LAG + 1, N): the values along short rows and columns that start at a sample of the pixels `where`."""
    runs, stride = [], int(where.sum()) // 10_000 | 1
    for axis, step in ((2, 1), (1, plane.shape[2])):
        fits = where.copy()
        np.moveaxis(fits, axis, 0)[-LAG:] = False
        at = np.flatnonzero(fits)[::stride] + step * np.arange(LAG + 1)[:, None]
        runs.append(plane.ravel()[at[:, valid.ravel()[at].all(axis=0)]])
    return np.concatenate(runs, axis=1)


def _turns(first: np.ndarray, middle: np.ndarray, last: np.ndarray) -> float:
    """How often the middle value is the highest or lowest of three: two times in three, for independent noise."""
    bends = (middle - first) * (middle - last)
    return np.count_nonzero(bends > 0) / max(int(np.count_nonzero(bends)), 1) + 1 / np.sqrt(len(bends))


def _is_white(runs: np.ndarray) -> bool:
    near, far = np.abs(runs[[1, LAG]] - runs[0])
    moving = (near > 0) | (far > 0)  # saturated and padded areas have no noise to judge
    if moving.sum() < 50 or (near == 0).mean() > 0.85:
        return True
    # The largest differences cross boundaries, and say nothing of the noise.
    small, large = (np.sort(gaps[moving])[: moving.sum() * 3 // 4].mean() for gaps in (near, far))
    # Where boundaries are so dense that this fails, turning points still tell.
    return bool(
        small >= (WHITE - 2 / np.sqrt(moving.sum())) * large
        or min(_turns(*runs[:3]), _turns(*runs[::2]) + 0.02) > 0.645
    )


def classify(sample: Sample, bands: Bands) -> str:
    valid = sample.mosaic([patch.valid for patch in sample.patches])
    planes = sample.mosaic([bands.standard(patch) for patch in sample.patches])
    if bands.flat or max(valid.shape[1:]) < SMALLEST_NATURAL:
        return REGIONS
    plane = np.tensordot(principal_axes(valid_only(planes, valid))[0], planes, 1)
    values = valid_only(plane, valid)
    ordered = np.sort(values[:: len(values) // 50_000 | 1])
    if np.count_nonzero(np.diff(ordered)) < 12 and len(np.unique(values)) <= 12:
        return REGIONS
    smooth = filters.blur(plane, 1.5)
    far_off = valid & (np.abs(smooth) > 0.5 * np.abs(smooth).max())
    if all(_is_white(_runs(plane, valid, where)) for where in (valid, far_off)):
        return REGIONS
    least, low, middle, high, most = ordered[(np.array([0.002, 0.01, 0.5, 0.99, 0.998]) * len(ordered)).astype(int)]
    lopsided = min((middle - low) / max(most - low, 1e-6), (high - middle) / max(high - least, 1e-6)) < 0.15
    coarse = valid_only(filters.wide_blur(plane, min(np.sqrt(plane[0].size) / 16, 32)), valid)
    broad = coarse.var() / values.var()
    if not lopsided or broad > 0.4:
        return NATURAL
    return OBJECTS if broad < 0.22 or _largest_blob(smooth, 0.3 * max(most, -least)) < 0.045 * len(values) else NATURAL


def _largest_blob(plane: np.ndarray, level: float) -> int:
    """One large bright thing on a dark ground is a photograph's subject, not a cell."""
    from scipy.ndimage import label

    return int(np.bincount(label(np.abs(plane) > level)[0].ravel(), minlength=2)[1:].max())
