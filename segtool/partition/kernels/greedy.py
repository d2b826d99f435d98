"""Greedy merging under the posterior, which starts a chain."""

import numpy as np

from segtool.partition.kernels.likelihoods import lgamma, log_normaliser, log_union
from segtool.partition.kernels.state import Array, Family, add_row
from segtool.runtime.jit import kernel


@kernel
def merge_greedily(
    family: Family,
    totals: Array,
    touching: Array,
    log_alpha: float,
    size_weight: float,
    most: int,
) -> Array:
    """Merge units while the posterior rises, or while there are more than `most`. Returns each unit's survivor.

    Units that do not touch are considered last. The arrays are updated in place.
    """
    count, scratch = len(totals), np.zeros(totals.shape[1])
    log_weight = log_alpha - log_normaliser(family, scratch)
    owner, own, alive = np.arange(count), np.empty(count), np.ones(count, np.bool_)
    gains, partner, stale = np.full((count, count), -np.inf), np.zeros(count, np.int64), np.ones(count, np.bool_)
    sizes = np.ones(count)
    left, everywhere = count, False
    for a in range(count):
        own[a] = log_normaliser(family, totals[a]) + size_weight * lgamma(sizes[a])
    while left > 1:
        for a in range(count):
            for b in range(count if stale[a] and alive[a] else 0):
                if alive[b] and (b > a or not stale[b]) and (everywhere or touching[a, b] > 0):
                    joint = log_union(family, totals[a], totals[b], scratch) + size_weight * lgamma(sizes[a] + sizes[b])
                    gains[a, b] = gains[b, a] = joint - own[a] - own[b] + touching[a, b] - log_weight
                    partner[b] = -1
                    partner[a] = -1
        kept, best = 0, -np.inf
        for a in range(count):
            if alive[a]:
                stale[a] = False
                if partner[a] < 0 or not alive[partner[a]]:
                    partner[a] = gains[a].argmax()
                if gains[a, partner[a]] > best:
                    kept, best = a, gains[a, partner[a]]
        if not everywhere and (best == -np.inf or (best <= 0 and left <= most)):
            everywhere = True
            stale[:] = True
            continue
        if best <= 0 and left <= most:
            break
        lost = partner[kept]
        add_row(totals, kept, totals, lost, 1.0)
        sizes[kept], alive[lost], stale[kept], left = sizes[kept] + sizes[lost], False, True, left - 1
        own[kept] = log_normaliser(family, totals[kept]) + size_weight * lgamma(sizes[kept])
        for b in range(count):
            touching[kept, b] = touching[b, kept] = touching[kept, b] + touching[lost, b]
            gains[b, lost] = -np.inf
            owner[b] = kept if owner[b] == lost else owner[b]
    return owner
