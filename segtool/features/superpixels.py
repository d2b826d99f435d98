"""Superpixels grown from a grid of seeds, cheapest pixel first (SNIC), and their contacts.

Unlike scikit-image's SLIC this needs one pass, keeps every superpixel connected, and honours a mask at no cost.
"""

import math

import numpy as np

from segtool.image.neighbours import unlike
from segtool.runtime.jit import kernel

BUCKETS = 1024


@kernel
def _grow(tones: np.ndarray, index: np.ndarray, seeds: np.ndarray, strides: np.ndarray, stiffness: np.ndarray) -> int:
    """`index` is flat and padded: -1 where free and -2 where left out. `tones` is (pixels, 3). Returns the count."""
    cost, claim = np.full(len(index), BUCKETS, np.int16), np.empty(len(index), np.int32)
    ways = 6 if strides[0] else 4
    offsets = np.empty(6, np.int64)
    for way in range(6):
        offsets[way] = strides[2 - way // 2] * (1 if way % 2 else -1)
    # A queue of linked lists by quantised cost; a heap would take most of the time.
    heads, entry, behind = (
        np.full(BUCKETS, -1, np.int32),
        np.empty(ways * len(index), np.int32),
        np.empty(ways * len(index), np.int32),
    )
    sums = np.zeros((len(seeds) + 1024, 7), np.float32)
    count, entries, lowest, scan = 0, 0, 0, 0
    for at in seeds:
        claim[at], entry[entries], behind[entries], heads[0] = count, at, heads[0], entries
        count, entries = count + 1, entries + 1
    while True:
        while lowest < BUCKETS and heads[lowest] < 0:
            lowest += 1
        if lowest < BUCKETS:
            at, heads[lowest] = entry[heads[lowest]], behind[heads[lowest]]
        else:  # islands of a mask that no seed fell on; past the table's room they share its last row
            while scan < len(index) and index[scan] != -1:
                scan += 1
            if scan == len(index):
                return count
            at, claim[scan], count = scan, min(count, len(sums) - 1), min(count + 1, len(sums))
        if index[at] != -1:
            continue
        own = index[at] = claim[at]
        z = np.uint32(at) // np.uint32(strides[0]) if strides[0] else np.uint32(0)
        y = np.uint32(at - z * strides[0]) // np.uint32(strides[1])
        place = (np.float32(at - z * strides[0] - y * strides[1]), np.float32(y), np.float32(z))
        for c in range(3):
            sums[own, c] += tones[at, c]
            sums[own, 3 + c] += place[c]
        sums[own, 6] += 1
        share = np.float32(1) / sums[own, 6]
        for way in range(ways):
            near = at + offsets[way]
            if index[near] == -1:
                distance = np.float32(0)
                for c in range(3):
                    moved = np.float32((way // 2 == c) * (1 if way % 2 else -1))
                    distance += (tones[near, c] - sums[own, c] * share) ** 2
                    distance += stiffness[2 - c] * (place[c] + moved - sums[own, 3 + c] * share) ** 2
                bucket = int(min(np.sqrt(distance) * 128, BUCKETS - 1))
                if bucket < cost[near]:
                    cost[near], claim[near], entry[entries], behind[entries] = bucket, own, near, heads[bucket]
                    heads[bucket], entries, lowest = entries, entries + 1, min(lowest, bucket)


def superpixels(
    tones: np.ndarray, valid: np.ndarray, count: int, near: np.ndarray, compactness: float = 0.5
) -> tuple[np.ndarray, int]:
    """Each pixel's superpixel, or -1 where it is left out, and their number. `near` is each axis's closeness."""
    volume = len(valid) > 1
    side = max((valid.sum() / count / near[near > 0].prod()) ** (1 / (2 + volume)), 2.0)
    border = [(int(volume),) * 2, (1, 1), (1, 1)]
    index = np.pad(np.where(valid, np.int32(-1), np.int32(-2)), border, constant_values=-2)
    colours = np.zeros((*index.shape, 3), np.float32)
    inner = tuple(slice(before, before + n) for (before, _), n in zip(border, valid.shape, strict=True))
    colours[*inner, : len(tones[:3])] = np.moveaxis(tones[:3], 0, -1)
    rows = [min(max(round(n / (side * c)), 1), n) if c else 1 for n, c in zip(valid.shape, near, strict=True)]
    grid = [
        ((np.arange(m) + 0.5) * n / m).astype(int) + s.start for m, n, s in zip(rows, valid.shape, inner, strict=True)
    ]
    seeds = np.ravel_multi_index(np.ix_(*grid), index.shape).ravel()
    strides = np.array([index[0].size * volume, index.shape[2], 1])
    stiffness = ((compactness / side / np.where(near > 0, near, 1)) ** 2).astype(np.float32)
    found = _grow(colours.reshape(-1, 3), index.ravel(), seeds[index.ravel()[seeds] == -1], strides, stiffness)
    return np.maximum(index[inner], -1), found


def boundaries(index: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (2, E) pairs of superpixels that touch, the (2, M) pixel pairs between them, and the pair of each."""
    flat, ends = index.ravel(), []
    for axis, differ in unlike(index):
        at, step = np.ravel_multi_index(differ.nonzero(), index.shape), math.prod(index.shape[axis + 1 :])
        ends.append(np.array([at, at + step]))
    pixels = np.concatenate(ends, axis=1)
    pixels = pixels[:, (flat[pixels] >= 0).all(axis=0)]
    sides = flat[pixels].astype(np.int64)
    keys, owner = np.unique(sides.min(axis=0) * count + sides.max(axis=0), return_inverse=True)
    return np.array(np.divmod(keys, count)), pixels, owner
