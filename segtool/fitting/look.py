"""What kind of image this is, judged from its content alone. It decides what `auto` features and sites mean."""

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.fitting import noise

REGIONS = "regions"  # flat regions, clean or under noise
OBJECTS = "objects"  # small shaded things on an even ground, such as cells
NATURAL = "natural"  # anything else: photographs, textures, scans

SMALLEST_NATURAL = 24  # a side below this shows too little to judge
FEW_LEVELS = 12
CLEAR_LEVELS = 7  # under correlated noise, more could as well be shading


def _is_drawn(cells: np.ndarray) -> bool:
    """Flat levels whose edges were anti-aliased or compressed. The commonest level may be a photograph's backdrop."""
    shares = np.sort(np.histogram(cells, 100)[0])[-2::-1]
    return bool((noise.roughness(cells, 1) < 1e-4).mean() > 1 / 3 and shares[:8].sum() > 0.55 * shares.sum())


def _largest_blob(plane: np.ndarray, level: float) -> int:
    """One large bright thing on a dark ground is a photograph's subject, not a cell."""
    from scipy.ndimage import label

    return int(np.bincount(label(np.abs(plane) > level)[0].ravel(), minlength=2)[1:].max())


def _shows_objects(plane: np.ndarray, smooth: np.ndarray, valid: np.ndarray, ordered: np.ndarray) -> bool:
    least, low, middle, high, most = ordered[(np.array([0.002, 0.01, 0.5, 0.99, 0.998]) * len(ordered)).astype(int)]
    if min((middle - low) / max(most - low, 1e-6), (high - middle) / max(high - least, 1e-6)) >= 0.15:
        return False  # the ground is not at one end of the range
    coarse = filters.wide_blur(plane, min(np.sqrt(plane[0].size) / 16, 32))
    broad = valid_only(coarse, valid).var() / valid_only(plane, valid).var()
    return broad < 0.22 or (broad <= 0.4 and _largest_blob(smooth, 0.3 * max(most, -least)) < 0.045 * valid.sum())


def classify(found: noise.Noise, valid: np.ndarray) -> str:
    if max(valid.shape[1:]) < SMALLEST_NATURAL:
        return REGIONS
    plane, cells = found.main, found.cells
    values = valid_only(plane, valid)
    ordered = np.sort(values[:: len(values) // 50_000 | 1])
    if np.count_nonzero(np.diff(ordered)) < FEW_LEVELS and len(np.unique(values)) <= FEW_LEVELS:
        return REGIONS
    if not found.white and _shows_objects(plane, filters.blur(plane, 1.5), valid, ordered):
        return OBJECTS
    if cells.shape[1] < noise.FEWEST_CELLS:
        return REGIONS if found.white else NATURAL
    if _is_drawn(cells[0]) or all(map(noise.is_fine_grained, cells)):
        return REGIONS
    if not found.white and not noise.is_even(cells[0]):
        return NATURAL
    plain = found.grain == 1 and found.white
    return REGIONS if plain or max(map(noise.levels, cells, found.grains, strict=True)) <= CLEAR_LEVELS else NATURAL
