"""Growing extremely randomised trees.

scikit-learn's take longer to import than a whole training run may, and cross-validation grows hundreds.
"""

from typing import Any

import numpy as np

from segtool.runtime.jit import helper, kernel

u64: Any = np.uint64


@helper
def _below(state: np.ndarray, bound: int) -> int:
    """A random whole number under `bound`, from a linear congruential generator's high bits."""
    state[0] = state[0] * u64(6364136223846793005) + u64(1442695040888963407)
    return np.int64(((state[0] >> u64(32)) * u64(bound)) >> u64(32))  # type: ignore[return-value]


@helper
def _purity(left: np.ndarray, counts: np.ndarray, weights: np.ndarray, smallest: int) -> float:
    """What a split keeps of the weight, less its Gini impurity; 0 if either side is too small."""
    held = others = 0
    mass = squares = other_mass = other_squares = 0.0
    for k in range(len(counts)):
        own, other = left[k] * weights[k], (counts[k] - left[k]) * weights[k]
        held, others = held + left[k], others + counts[k] - left[k]
        mass, squares = mass + own, squares + own * own
        other_mass, other_squares = other_mass + other, other_squares + other * other
    return squares / mass + other_squares / other_mass if min(held, others) >= smallest else 0.0


@helper
def _best_split(
    points: np.ndarray,
    members: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    left: np.ndarray,
    weights: np.ndarray,
    tries: int,
    smallest: int,
    state: np.ndarray,
) -> tuple[float, int, Any]:
    """The purity, column and threshold of the best of a few random splits."""
    best, best_column, best_cut = 0.0, 0, np.float32(np.inf)
    for attempt in range(4 * tries):
        if attempt >= tries and best > 0:
            break
        column = columns[_below(state, len(columns))]
        row, at = points[column], 0
        # Between two random members, which needs no pass for the range and is not drawn into empty tails.
        a, b = row[members[_below(state, len(members))]], row[members[_below(state, len(members))]]
        cut = np.float32(a + (b - a) * (_below(state, 1024) + 0.5) / 1024)
        for k in range(len(counts)):
            under = 0
            for i in range(u64(at), u64(at + counts[k])):
                under += row[members[i]] <= cut
            left[k], at = under, at + counts[k]
        purity = _purity(left, counts, weights, smallest)
        if purity > best:
            best, best_column, best_cut = purity, column, cut
    return best, best_column, best_cut


@helper
def _partition(members: np.ndarray, values: np.ndarray, cut: float, spare: np.ndarray) -> int:
    """Move the members above the cut to the end, keeping each side's order. Returns how many stay."""
    kept = moved = 0
    for member in members:
        members[kept] = spare[moved] = member
        above = np.int64(values[member] > cut)
        kept, moved = kept + 1 - above, moved + above  # type: ignore[assignment]
    for i in range(moved):
        members[kept + i] = spare[i]
    return kept


@kernel
def grow(
    points: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    tries: int,
    smallest: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One tree on the `members` of (D, N) points, which are in order of class, splitting only on `columns`.

    Returns its nodes' features, thresholds, first children and class shares. `weights` is one for each class.
    """
    classes, room = len(weights), 2 * len(members) // smallest + 1
    feature, threshold = np.zeros(room, np.uint32), np.full(room, np.inf, np.float32)
    child, votes = np.arange(room).astype(np.uint32), np.zeros((room, classes), np.float32)
    start, stop, order = np.zeros(room, np.int64), np.full(room, len(members)), members.copy()
    spare, counts, left = np.empty_like(order), np.zeros(classes, np.int64), np.zeros(classes, np.int64)
    state, nodes = np.full(1, seed, np.uint64), 1
    for node in range(room):
        if node == nodes:
            break
        lo, hi, best, most = start[node], stop[node], 0.0, 0
        for k in range(classes):
            counts[k] = 0
        for i in range(u64(lo), u64(hi)):
            counts[labels[order[i]]] += 1
        for k in range(classes):
            most = max(most, counts[k])
        if most < hi - lo and hi - lo >= 2 * smallest:
            best, feature[node], threshold[node] = _best_split(
                points, order[lo:hi], columns, counts, left, weights, tries, smallest, state
            )
        if best == 0:
            total = 0.0
            for k in range(classes):
                total += counts[k] * weights[k]
            for k in range(classes):
                votes[node, k] = counts[k] * weights[k] / total
            continue
        middle = lo + _partition(order[lo:hi], points[feature[node]], threshold[node], spare)
        child[node], start[nodes], stop[nodes], start[nodes + 1], stop[nodes + 1] = nodes, lo, middle, middle, hi
        nodes += 2
    return feature[:nodes], threshold[:nodes], child[:nodes], votes[:nodes]
