"""What kind of image this is, judged from its content alone. Every `auto` choice starts here."""

from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import spaced, valid_only

REGIONS = "regions"  # flat regions, clean or under noise
OBJECTS = "objects"  # small shaded things on an even ground, such as cells
NATURAL = "natural"  # anything else: photographs, textures, scans

LAG = 4
WHITE = 0.87  # neighbours differ nearly as much as pixels LAG apart
SMALLEST_NATURAL = 24  # a side below this shows too little to judge
FEW_LEVELS = 12
CELL = 16  # the side of the squares in which noise is measured
FEWEST_CELLS = 30


class Look(NamedTuple):
    kind: str
    grain: float = 1.0  # pixels that share one draw of the noise
    speckled: bool = False  # noise grows in proportion to brightness, as in radar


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


def _cells(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(planes, N, CELL, CELL): a sample of the squares that are wholly valid."""

    def cut(array: np.ndarray) -> np.ndarray:
        *before, height, width = array.shape
        rows, columns = height // CELL, width // CELL
        return array[..., : rows * CELL, : columns * CELL].reshape(*before, rows, CELL, columns, CELL).swapaxes(-3, -2)

    whole = np.argwhere(cut(valid).all(axis=(3, 4)))
    return cut(planes)[:, *whole[:: len(whole) // 300 | 1].T]


def _roughness(cells: np.ndarray, lag: int) -> np.ndarray:
    """For each cell, half the mean square difference of pixels `lag` apart."""
    down, across = cells[:, lag:] - cells[:, :-lag], cells[..., lag:] - cells[..., :-lag]
    return ((down * down).mean(axis=(1, 2)) + (across * across).mean(axis=(1, 2))) / 4


def _has_even_noise(cells: np.ndarray) -> bool:
    """Whether the cells show flat regions under one noise, which optics, resampling or JPEG may have correlated.

    A photograph's roughness varies from place to place, and keeps growing with distance.
    """
    near, far = _roughness(cells, LAG), _roughness(cells, 2 * LAG)
    least, usual = np.quantile(near, [0.05, 0.5])
    return bool(0 < usual < min(2.1 * least, cells.mean(axis=(1, 2)).var()) and np.median(far / (near + 1e-12)) < 1.35)


def _grain(cells: np.ndarray) -> float:
    """The area over which the noise is correlated."""
    rough = _roughness(cells, LAG + 1)
    quiet, lags = cells[rough <= np.median(rough)], np.array([*range(1, LAG + 1), 2 * LAG])
    curve = np.array([_roughness(quiet, lag).mean() for lag in lags])
    curve -= lags * (curve[-1] - curve[-2]) / LAG  # boundaries add in proportion to the lag
    length = 1 + 2 * np.clip(1 - curve / curve[-1], 0, 1).sum() if curve[-1] > 1e-6 else 1
    return float(length**2) if length > 1.25 else 1.0


def _levels(cells: np.ndarray, grain: float) -> int:
    """How many levels, each as narrow as the noise allows, hold most of the quieter cells. Shading needs many."""
    rough = _roughness(cells, LAG)
    quiet = rough <= np.median(rough)
    error = np.sqrt(np.median(rough[quiet]) * grain) / CELL + 1e-4
    counts = np.sort(np.unique(cells[quiet].mean(axis=(1, 2)) // (4 * error), return_counts=True)[1])[::-1]
    return int(np.searchsorted(np.cumsum(counts), 0.85 * counts.sum())) + 1


def _is_speckled(cells: np.ndarray) -> bool:
    noise, level = np.sqrt(_roughness(cells, 1)), cells.mean(axis=(1, 2)) - cells.min()
    dark, bright = (noise[order].mean() for order in np.array_split(np.argsort(level), 20)[::19])
    ratios = np.quantile(noise / (level + 1e-9), [0.1, 0.9])
    return bool(bright > 5 * dark > 0 and ratios[0] > 0.15 and ratios[1] < 2 * ratios[0])


def _is_drawn(cells: np.ndarray) -> bool:
    """Flat levels whose edges were anti-aliased or compressed. The commonest level may be a photograph's backdrop."""
    shares = np.sort(np.histogram(cells, 100)[0])[-2::-1]
    return bool((_roughness(cells, 1) < 1e-4).mean() > 1 / 3 and shares[:8].sum() > 0.55 * shares.sum())


def _shows_objects(plane: np.ndarray, smooth: np.ndarray, valid: np.ndarray, ordered: np.ndarray) -> bool:
    least, low, middle, high, most = ordered[(np.array([0.002, 0.01, 0.5, 0.99, 0.998]) * len(ordered)).astype(int)]
    if min((middle - low) / max(most - low, 1e-6), (high - middle) / max(high - least, 1e-6)) >= 0.15:
        return False  # the ground is not at one end of the range
    coarse = filters.wide_blur(plane, min(np.sqrt(plane[0].size) / 16, 32))
    broad = valid_only(coarse, valid).var() / valid_only(plane, valid).var()
    return broad < 0.22 or (broad <= 0.4 and _largest_blob(smooth, 0.3 * max(most, -least)) < 0.045 * valid.sum())


def classify(planes: np.ndarray, valid: np.ndarray) -> Look:
    """`planes` are standardised bands."""
    if max(valid.shape[1:]) < SMALLEST_NATURAL:
        return Look(REGIONS)
    components = np.tensordot(principal_axes(valid_only(planes, valid))[:3], planes, 1)
    plane, values = components[0], valid_only(components[0], valid)
    ordered = np.sort(values[:: len(values) // 50_000 | 1])
    if np.count_nonzero(np.diff(ordered)) < FEW_LEVELS and len(np.unique(values)) <= FEW_LEVELS:
        return Look(REGIONS)
    smooth = filters.blur(plane, 1.5)
    far_off = valid & (np.abs(smooth) > 0.5 * np.abs(smooth).max())
    white = all(_is_white(_runs(plane, valid, where)) for where in (valid, far_off))
    if not white and _shows_objects(plane, smooth, valid, ordered):
        return Look(OBJECTS)
    cells = _cells(components, valid)
    if cells.shape[1] < FEWEST_CELLS:
        return Look(REGIONS if white else NATURAL)
    if _is_drawn(cells[0]):
        return Look(REGIONS)
    if white or _has_even_noise(cells[0]):
        grains = list(map(_grain, cells))
        if (white and max(grains) == 1) or max(map(_levels, cells, grains)) <= 7:
            return Look(REGIONS, max(grains), _is_speckled(cells[0]))
    return Look(NATURAL)


def _largest_blob(plane: np.ndarray, level: float) -> int:
    """One large bright thing on a dark ground is a photograph's subject, not a cell."""
    from scipy.ndimage import label

    return int(np.bincount(label(np.abs(plane) > level)[0].ravel(), minlength=2)[1:].max())
