"""Telling a stroke's paint from the blends that anti-aliasing and JPEG leave along its rim."""

import numpy as np

from segtool.errors import SegtoolError

BLEND = -1
SAME_PAINT = 40  # how far a soft stroke's own colour may scatter
SOFT_PAINTS = 8  # a stroke with this many colours was not drawn with hard edges
SMALLEST_STROKE = 30
MOST_PAINTS = 250
TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])


def _between(point: np.ndarray, ends: np.ndarray, tolerance: float) -> bool:
    """Whether `point` lies on the line between any two of `ends`."""
    span, along = ends[None] - ends[:, None], point - ends[:, None]
    share = (span * along).sum(axis=2) / np.maximum((span * span).sum(axis=2), 1)
    return bool(((share > 0) & (share < 1) & (np.abs(along - share[..., None] * span).max(axis=2) <= tolerance)).any())


def _fades_from(paint: np.ndarray, other: np.ndarray) -> bool:
    """Lossy formats keep colour at half size, so a stroke's edge keeps its hue and lightness and loses saturation."""
    (light, *tint), (other_light, *other_tint) = TO_YCBCR @ paint[:3], TO_YCBCR @ other[:3]
    strengths = np.hypot(*tint), np.hypot(*other_tint)
    same_hue = min(strengths) > 20 and np.dot(tint, other_tint) > 0.96 * np.prod(strengths)
    return bool(same_hue and abs(light - other_light) < SAME_PAINT)


def _has_body(index: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each paint, whether it fills 3 x 3 squares more often than crossing blends do by chance."""
    padded, inner = np.pad(index, ((0, 0), (1, 1), (1, 1)), mode="edge"), np.ones(index.shape, bool)
    for dy, dx in np.ndindex(3, 3):
        inner &= padded[:, dy : dy + index.shape[1], dx : dx + index.shape[2]] == index
    return np.bincount(index[inner], minlength=len(counts)) > counts // 50


def true_paints(index: np.ndarray, paints: np.ndarray, ground: int, lossy: bool) -> np.ndarray:
    """For each row of `paints`, the row that it stands for, or BLEND. `index` is each pixel's row."""
    counts, owner = np.bincount(index.ravel(), minlength=len(paints)), np.arange(len(paints))
    solid = _has_body(index, counts) & (not lossy)
    solid[ground] = True
    if solid.all():
        return owner
    from scipy import ndimage

    strength = np.linalg.norm(paints - paints[ground], axis=1).astype(np.float32)
    faint = strength <= (2 * SAME_PAINT if lossy else 0)
    owner[faint & ~solid] = BLEND
    inked = ~faint[index]
    own = index[inked]
    on_rim = np.bincount(own, ndimage.maximum_filter(strength[index], (1, 5, 5))[inked] > strength[own], len(paints))
    stroke = ndimage.label(ndimage.maximum_filter(inked, (1, 3, 3)))[0][inked]
    pairs = np.unique(own.astype(np.int64) << 32 | stroke)
    homes = np.split(pairs & 0xFFFFFFFF, np.searchsorted(pairs >> 32, np.arange(1, len(paints))))
    sizes, shades = np.bincount(stroke), np.bincount(pairs & 0xFFFFFFFF)
    grey = (paints[:, :3] == paints[:, :1]).all()
    # A row of single grey pixels with as many values is an index map, not a soft stroke.
    soft = (sizes > SMALLEST_STROKE) & (shades >= SOFT_PAINTS) & (sizes > 1.3 * shades * grey) | lossy

    kept = [int(paint) for paint in np.flatnonzero(solid) if paint != ground]
    for paint in (p for p in np.argsort(-counts * strength**4, kind="stable") if not solid[p] and not faint[p]):
        home, gaps = homes[paint], np.linalg.norm(paints - paints[paint], axis=1)
        beside = [p for p in kept if np.isin(home, homes[p], assume_unique=True).any()]
        if soft[home].mean() >= 0.5:
            like = min(kept, key=gaps.__getitem__, default=ground)
            minor = counts[gaps < SAME_PAINT].sum() < 0.15 * sizes[home].sum()
            mixed = _between(paints[paint], paints[[ground, *(beside if grey else kept)]], SAME_PAINT * (1 + lossy) / 2)
            if like != ground and gaps[like] < SAME_PAINT * (1 + lossy) and (like in beside or not grey):
                owner[paint] = like
            elif lossy and (faded := [p for p in kept if _fades_from(paints[paint], paints[p])]):
                owner[paint] = faded[0]
            elif mixed or (minor and (beside or lossy)):
                owner[paint] = BLEND
        elif on_rim[paint] >= 0.8 * counts[paint] and _between(
            paints[paint], paints[[ground, *filter(solid.__getitem__, beside)]], 6
        ):
            owner[paint] = BLEND if counts[~solid].sum() > 4 else paint
        if owner[paint] == paint:
            kept.append(int(paint))
        if len(kept) > MOST_PAINTS and not grey:
            raise SegtoolError("it holds hundreds of scattered colours; paint the strokes on a blank layer")
    return owner


def erase_rims(index: np.ndarray, owner: np.ndarray, paints: np.ndarray, ground: int, fewest: int) -> None:
    """In place. The rim of a strong stroke passes through the very colour of a weaker one, and is not that class.

    A paint that is left with under `fewest` pixels was only ever a rim.
    """
    from scipy import ndimage

    blend = owner == BLEND
    strength = np.where(blend, 0, np.linalg.norm(paints[owner] - paints[ground], axis=1)).astype(np.float32)[index]
    index[(ndimage.maximum_filter(strength, (1, 3, 3)) > strength) & (index != ground)] = blend.argmax()
    left = np.bincount(owner[~blend], np.bincount(index.ravel(), minlength=len(owner))[~blend], len(owner))
    owner[left[owner] < fewest] = BLEND
