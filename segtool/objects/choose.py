"""Which classes become objects: all but the ground, with the shades of one thing taken together."""

import re
from collections.abc import Sequence

import numpy as np
from skimage.measure import label

from segtool.errors import SegtoolError
from segtool.image.classes import Class
from segtool.image.neighbours import sides
from segtool.objects.distance import depth
from segtool.objects.scale import Scale

GROUND_NAMES = re.compile(r"back ?ground|bg", re.IGNORECASE)
RIM = 0.5  # a class that wraps another more thinly than this share of their joint radius is only its fading edge


def named(classes: Sequence[Class], words: Sequence[int | str], discovered: bool) -> list[int]:
    """The ids that a user's list stands for. An empty well may show fewer classes than were looked for."""
    known = {entry.name.casefold(): entry.id for entry in classes} | {str(entry.id): entry.id for entry in classes}
    missing = [word for word in words if str(word).casefold() not in known]
    if wrong := [str(word) for word in missing if not (discovered and isinstance(word, int))]:
        listing = ", ".join(f"{entry.id} ({entry.name})" for entry in classes[:12])
        raise SegtoolError(f"--objects names {', '.join(wrong)}, but the classes are {listing}; choose among those")
    return sorted({known[str(word).casefold()] for word in words if word not in missing})


def _sides(array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each pixel and of its neighbour, for both directions of each axis."""
    pairs = [sides(array, axis) for axis in range(3)]
    return pairs + [(after, before) for before, after in pairs]


def border_of(labels: np.ndarray, ends: Sequence[tuple[bool, bool]] = ((True, True),) * 3) -> np.ndarray:
    """Pixels beside those left out, or on the array's faces that `ends` marks."""
    border, absent = np.zeros(labels.shape, bool), labels == 0
    for axis in range(labels.shape[0] == 1, 3):
        for at, marked in zip((0, -1), ends[axis], strict=True):
            np.moveaxis(border, axis, 0)[at] |= marked
    if absent.any():
        for (here, _), (_, there) in zip(_sides(border), _sides(absent), strict=True):
            here |= there
    return border & ~absent


def ground_of(classes: Sequence[Class], samples: Sequence[np.ndarray]) -> int:
    """The class so named, or else the one that surrounds the others: one region of it runs along most of the border."""
    for entry in classes:
        if GROUND_NAMES.fullmatch(entry.name.strip()):
            return entry.id
    votes = np.zeros(max(entry.id for entry in classes) + 1)
    for labels in samples:
        border = border_of(labels)
        _, where, lengths = np.unique(label(labels, connectivity=1)[border], return_index=True, return_counts=True)
        votes[labels[border][where[lengths.argmax()]]] += lengths.max()
    return max(classes, key=lambda entry: votes[entry.id]).id


def join_shades(kinds: np.ndarray, samples: Sequence[np.ndarray], spacing: Sequence[float]) -> np.ndarray:
    """`kinds` maps class ids to kinds of object. A class that lies just under another's skin gets that one's kind.

    Asked for several classes, a fit divides bright cells into a dim ring and a core, and these are one cell.
    """
    masks = [(kinds > 0)[labels] for labels in samples]
    radius, contacts = Scale.of(masks, spacing).radius, []
    for labels, mask in zip(samples, masks, strict=True):
        for (here, there), (deep, _) in zip(_sides(labels), _sides(depth(mask, spacing)), strict=True):
            edge = (here != there) & (deep > 0)
            contacts.append((here[edge], there[edge], deep[edge]))
    if not contacts:
        return kinds
    inner, outer, depths = map(np.concatenate, zip(*contacts, strict=True))
    mean_depth = np.bincount(inner, depths, len(kinds)) / np.maximum(np.bincount(inner, minlength=len(kinds)), 1)
    joined = kinds.copy()
    for own in sorted(np.unique(inner), key=mean_depth.__getitem__):
        outward = (inner == own) & (mean_depth[outer] < mean_depth[own])
        if outward.any():
            wrapper = np.bincount(outer[outward]).argmax()
            if kinds[wrapper] and np.quantile(depths[outward & (outer == wrapper)], 0.25) < max(RIM * radius, 3):
                joined[own] = joined[wrapper]
    return joined
