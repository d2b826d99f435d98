"""Site graphs: pixel lattices, lists of weighted pairs, and several graphs as the groups of one."""

import itertools
from collections.abc import Sequence

import numpy as np

from segtool.partition.kernels.state import Graph
from segtool.runtime.jit import floats, kernel

STAY = 0.1  # the chance that a walk rests for a step, without which it could swing between two sites


@kernel
def _lattice(
    site: np.ndarray, offsets: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, neighbour = np.zeros(count + 1, np.uint32), np.empty(count * len(offsets), np.uint32)
    weight, edges = np.empty(len(neighbour), np.float32), 0
    for at in range(len(site)):
        if site[at] >= 0:
            for way in range(len(offsets)):
                if site[at + offsets[way]] >= 0:
                    neighbour[edges], weight[edges] = site[at + offsets[way]], weights[way]
                    edges += 1
            first[site[at] + 1] = edges
    return first, neighbour[:edges], weight[:edges]


def lattice(valid: np.ndarray, statistics: np.ndarray, beta: np.ndarray, diagonals: bool = False) -> Graph:
    """The valid pixels of (z, y, x), in order. `beta` is the weight along each axis; diagonals take that of x."""
    padded = np.pad(valid, [(int(len(valid) > 1),) * 2, (1, 1), (1, 1)])
    site = np.where(padded.ravel(), np.cumsum(padded, dtype=np.int32) - 1, np.int32(-1))
    strides = np.array([padded[0].size, padded.shape[2], 1])
    ways = [(sign * strides[axis], beta[axis]) for axis in range(len(valid) == 1, 3) for sign in (-1, 1)]
    if diagonals and len(valid) == 1:
        ways += [(dy * strides[1] + dx, beta[2]) for dy, dx in itertools.product((-1, 1), repeat=2)]
    offsets, weights = map(np.array, zip(*ways, strict=True))
    first, neighbour, weight = _lattice(site, offsets, weights.astype(np.float32), len(statistics))
    return Graph(first, neighbour, weight, statistics, np.array([0, len(statistics)]))


@kernel
def _weaken(sites: Graph, values: np.ndarray, steepest: float, share: float) -> None:
    change = np.zeros(len(sites.weight), np.float32)
    for row in values:
        for i in range(np.uint64(len(row))):
            for edge in range(sites.first[i], sites.first[i + np.uint64(1)]):
                change[edge] += abs(row[i] - row[sites.neighbour[edge]])
    for edge in range(len(change)):
        # In sixteenths, since the sampler takes an exponential each time that the weight changes.
        sites.weight[edge] *= 1 - (1 - share) * np.rint(16 * min(change[edge] / (2 * steepest), 1)) / 16


def weaken(sites: Graph, probabilities: np.ndarray, steepest: float, share: float) -> None:
    """In place: lower each weight as its ends' (K, sites) probabilities differ, to `share` of itself at `steepest`."""
    _weaken(sites, floats(probabilities), float(steepest), float(share))


def from_pairs(pairs: np.ndarray, weights: np.ndarray, statistics: np.ndarray) -> Graph:
    """`pairs` is (2, E), each edge once."""
    source, target = np.concatenate([pairs, pairs[::-1]], axis=1)
    order = np.argsort(source, kind="stable")
    first = np.searchsorted(source[order], np.arange(len(statistics) + 1)).astype(np.uint32)
    weight = np.tile(weights, 2)[order].astype(np.float32)
    return Graph(first, target[order].astype(np.uint32), weight, statistics, np.array([0, len(statistics)]))


def concatenate(graphs: Sequence[Graph], groups: Sequence[int]) -> Graph:
    """`groups` gives each graph's group, in rising order."""
    if len(graphs) == 1:
        return graphs[0]
    sites = np.cumsum([0, *(len(graph.statistics) for graph in graphs)])
    edges = np.cumsum([0, *(len(graph.neighbour) for graph in graphs)])
    return Graph(
        np.concatenate([[0], *(g.first[1:] + at for g, at in zip(graphs, edges, strict=False))]).astype(np.uint32),
        np.concatenate([g.neighbour + np.uint32(at) for g, at in zip(graphs, sites, strict=False)]),
        np.concatenate([graph.weight for graph in graphs]),
        np.concatenate([graph.statistics for graph in graphs]),
        np.append(sites[np.unique(groups, return_index=True)[1]], sites[-1]),
    )


@kernel
def _walk(first: np.ndarray, neighbour: np.ndarray, weight: np.ndarray, values: np.ndarray, steps: int) -> np.ndarray:
    after, count = np.empty_like(values), np.uint64(values.shape[1])
    for _ in range(steps):
        for i in range(np.uint64(len(values))):
            mass = np.float32(1e-20)
            for edge in range(first[i], first[i + np.uint64(1)]):
                mass += weight[edge]
            stay = np.float32(STAY if mass > 1e-10 else 1)
            for k in range(count):
                after[i, k] = stay * values[i, k]
            for edge in range(first[i], first[i + np.uint64(1)]):
                share, j = (np.float32(1) - stay) * weight[edge] / mass, neighbour[edge]
                for k in range(count):
                    after[i, k] += share * values[j, k]
        values, after = after, values
    return values


def walked(graph: Graph, values: np.ndarray, steps: int) -> np.ndarray:
    """The mean of (sites, K) `values` where a random walk from each site ends, taking edges by their weight."""
    return _walk(graph.first, graph.neighbour, graph.weight, np.array(values, np.float32, order="C"), steps)


def packed(labels: np.ndarray) -> np.ndarray:
    """The same classes, numbered from 0 without gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def totals(statistics: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(labels, column, count) for column in statistics.T])


def touching(graph: Graph, labels: np.ndarray, count: int) -> np.ndarray:
    """The summed weight of the edges between each pair of labels."""
    source, target = np.repeat(labels, np.diff(graph.first)), labels[graph.neighbour]
    cut = source != target
    pairs = source[cut].astype(np.intp) * count + target[cut]
    return np.bincount(pairs, graph.weight[cut], count**2).astype(float).reshape(count, count)
