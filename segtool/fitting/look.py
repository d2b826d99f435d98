"""What kind of image this is, judged from its content alone. Every `auto` choice starts here."""

from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import principal_axes, valid_only
from segtool.fitting import noise

REGIONS = "regions"  # flat regions, clean or under noise
OBJECTS = "objects"  # small shaded things on an even ground, such as cells
NATURAL = "natural"  # anything else: photographs, textures, scans

SMALLEST_NATURAL = 24  # a side below this shows too little to judge
FEW_LEVELS = 12
CLEAR_LEVELS = 7  # under correlated noise, more could as well be shading
FEWEST_CELLS = 30


class Look(NamedTuple):
    kind: str
    grain: float = 1.0  # pixels that share one draw of the noise
    speckled: bool = False  # noise grows in proportion to brightness, as in radar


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


def _judged_by_cells(cells: np.ndarray, white: bool) -> Look:
    """`cells` are of the main components, and `white` says whether the first one's noise is."""
    if _is_drawn(cells[0]) or all(map(noise.is_fine_grained, cells)):
        return Look(REGIONS)
    if not white and not noise.is_even(cells[0]):
        return Look(NATURAL)
    # JPEG blurs hue more than lightness. Crowded boundaries can pass for grain, so white noise is given none.
    grains = [1.0 if white else noise.grain(cells[0]), *map(noise.grain, cells[1:])]
    if white and max(grains) == 1:
        return Look(REGIONS, speckled=noise.is_speckled(cells[0]))
    return Look(REGIONS, max(grains)) if max(map(noise.levels, cells, grains)) <= CLEAR_LEVELS else Look(NATURAL)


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
    white = all(noise.is_white(noise.sample_runs(plane, valid, where)) for where in (valid, far_off))
    if not white and _shows_objects(plane, smooth, valid, ordered):
        return Look(OBJECTS)
    cells = noise.sample_cells(components, valid)
    if cells.shape[1] < FEWEST_CELLS:
        return Look(REGIONS if white else NATURAL)
    return _judged_by_cells(cells, white)
