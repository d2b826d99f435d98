"""Touching objects apart: a watershed of depth, whose cuts stand only at the necks of compact things.

Each pixel climbs to its own summit. Unlike flooding from markers, that gives the same cut in any window that holds it.
"""

import itertools
from typing import NamedTuple

import numpy as np

from segtool.objects.distance import depth
from segtool.objects.scale import Scale
from segtool.runtime.jit import helper, kernel

BLUR = 0.05  # of the typical radius: smooths away the depth's ripples
NECK = 0.05  # a neck lies at least this share below the lower of its summits
RIPPLE = 0.6  # and at least this many pixels below, which is what the grid alone does to a straight edge
CRUMB = 0.1  # of the typical radius: a lower summit is a bump on its neighbour
SHALLOW = 0.78  # a neck above this share of its summits may be only the unevenness of one long thing
LONG = 2.5  # the slenderness of a rod four times as long as wide
SLENDER = 2.1  # and of one a little over three times: what consists mostly of such limbs is not a clump


class Necks(NamedTuple):
    """Where basins meet, highest first."""

    basins: np.ndarray  # (n, 2)
    heights: np.ndarray


@helper
def _root(parents: np.ndarray, at: int) -> int:
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@kernel
def _climb(heights: np.ndarray, kinds: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> tuple:
    """Each pixel's basin, from 1, and each basin's summit. The arrays are flat, with a margin of kind 0."""
    parents, basins = np.arange(len(kinds), dtype=np.int32), np.zeros(len(kinds), np.int32)
    summits = [np.float32(0)]
    for p in range(len(kinds)):
        if kinds[p]:
            steepest = -1.0
            for k in range(len(offsets)):
                q = p + offsets[k]
                slope = (heights[q] - heights[p]) / lengths[k]
                if kinds[q] == kinds[p] and slope > steepest and (slope > 0 or (slope == 0 and q < p)):
                    parents[p], steepest = q, slope
            if parents[p] == p:
                basins[p] = len(summits)
                summits.append(heights[p])
    for p in range(len(kinds)):
        if kinds[p]:
            basins[p] = basins[_root(parents, p)]
    return basins, np.array(summits)


@kernel
def _necks(heights: np.ndarray, kinds: np.ndarray, basins: np.ndarray, offsets: np.ndarray) -> tuple:
    highest = {np.int64(0): np.float32(0)}
    for p in range(len(kinds)):
        if kinds[p]:
            for offset in offsets:
                q = p + offset
                if kinds[q] == kinds[p] and basins[q] != basins[p]:
                    key = (np.int64(min(basins[p], basins[q])) << 32) + max(basins[p], basins[q])
                    highest[key] = max(highest.get(key, np.float32(0)), min(heights[p], heights[q]))
    pairs, levels = np.empty((len(highest), 2), np.int64), np.empty(len(highest), np.float32)
    for k, (key, level) in enumerate(highest.items()):
        pairs[k, 0], pairs[k, 1], levels[k] = key >> 32, key & 0xFFFFFFFF, level
    return pairs[1:], levels[1:]


@kernel
def _merge(necks: Necks, summits: np.ndarray, share: float, ripple: float, crumb: float) -> np.ndarray:
    """For each basin, the highest one from which no deep neck parts it."""
    parents = np.arange(len(summits))
    for k in range(len(necks.heights)):
        a, b = _root(parents, necks.basins[k, 0]), _root(parents, necks.basins[k, 1])
        low, high = (a, b) if summits[a] < summits[b] else (b, a)
        if summits[low] - necks.heights[k] < max(share * summits[low], ripple) or summits[low] < crumb:
            parents[low] = high
    for k in range(len(parents)):
        parents[k] = _root(parents, k)
    return parents


@kernel
def _masses(basins: np.ndarray, heights: np.ndarray, spacing: np.ndarray, count: int) -> np.ndarray:
    """For each basin, the sums of 1, z, y, x, the squared distance from the origin, and the height."""
    sums = np.zeros((6, count))
    for z, y, x in np.ndindex(basins.shape):
        basin = basins[z, y, x]
        if basin:
            a, b, c = z * spacing[0], y * spacing[1], x * spacing[2]
            for k, term in enumerate((1.0, a, b, c, a * a + b * b + c * c, np.float64(heights[z, y, x]))):
                sums[k, basin] += term
    return sums


def _slenderness(groups: np.ndarray, masses: np.ndarray, dimensions: int) -> np.ndarray:
    """For each basin, its group's radius of gyration over its half-width: about 1 for a disc, less for a ball."""
    sums = np.array([np.bincount(groups, row)[groups] for row in masses])
    *centre, square, height = sums[1:] / np.maximum(sums[0], 1)
    gyration = np.sqrt(np.maximum(square - np.square(centre).sum(axis=0), 0))
    return gyration / np.maximum(dimensions * (height - 0.5) + 0.5, 1) / (dimensions / 2)  # cells in 3-D are often flat


def _objects(necks: Necks, summits: np.ndarray, masses: np.ndarray, crumb: float, dimensions: int) -> np.ndarray:
    """A number for each basin."""
    parts, things, wholes = (_merge(necks, summits, share, RIPPLE, crumb) for share in (NECK, 1 - SHALLOW, 2.0))
    slenderness = _slenderness(things, masses, dimensions)
    branching = np.bincount(wholes, masses[0] * np.sign(slenderness - SLENDER))[wholes] > 0
    branching &= _slenderness(wholes, masses, dimensions) > LONG
    return np.select([branching, slenderness > LONG], [wholes + 2 * len(parts), things + len(parts)], parts)


def split(kinds: np.ndarray, scale: Scale, brightness: np.ndarray | None = None) -> np.ndarray:
    """A number for each object of (z, y, x) `kinds`. A dip in `brightness`, which runs from 0 to 1, deepens a neck."""
    heights = scale.blur(depth(kinds, scale.spacing), max(BLUR * scale.radius, 0.7))
    if brightness is not None:
        heights *= np.sqrt(brightness)  # it counts for less than shape, since cells have dim spots too
    margin = [(int(n > 1),) * 2 for n in kinds.shape]
    padded, heights = np.pad(kinds.astype(np.uint16), margin), np.pad(heights, margin).ravel()
    steps = np.array([step for step in itertools.product(*(range(-n, n + 1) for n, _ in margin)) if any(step)], int)
    steps = steps.reshape(-1, 3)
    offsets = steps @ [padded[0].size, padded.shape[2], 1]
    basins, summits = _climb(heights, padded.ravel(), offsets, np.linalg.norm(steps * scale.spacing, axis=1))
    pairs, levels = _necks(heights, padded.ravel(), basins, offsets[offsets > 0])
    order = np.argsort(-levels, kind="stable")
    necks = Necks(pairs[order], levels[order])
    basins, heights = basins.reshape(padded.shape), heights.reshape(padded.shape)
    masses = _masses(basins, heights, np.array(scale.spacing), len(summits))
    numbers = _objects(necks, summits, masses, CRUMB * scale.radius, 2 + (len(kinds) > 1)).astype(np.int32)
    return numbers[basins[*(slice(n, -n or None) for n, _ in margin)]]
