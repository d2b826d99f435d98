"""The proposal of a split, after Jain and Neal: a launch state, then one restricted Gibbs scan.

The launch reads only which sites belong to the union, never how they are divided now. So it can be any heuristic, and
the scan's probability is the proposal's, in both directions.
"""

import math
from typing import NamedTuple

import numpy as np

from segtool.partition.kernels.draws import uniform
from segtool.partition.kernels.likelihoods import set_parameters
from segtool.partition.kernels.state import Array, Family, Graph, add_row, clear_row, dot_rows, inner, u64
from segtool.runtime.jit import helper

LONGEST_WALK = 64  # sites that seed the second half
ROUNDS = 3  # of 2-means
DECIDED = 7.0  # log-odds beyond which the scan spares its logarithms


class Halves(NamedTuple):
    """A union of sites in two parts."""

    side: Array  # of each site: 0, 1, or -1 outside the union
    odds: Array  # of each site: its log-likelihood under the second half, less that under the first
    field: Array  # the odds, smoothed
    totals: Array  # (2, S)
    natural: Array  # (2, S)


@helper
def empty_halves(graph: Graph) -> Halves:
    sites, width = graph.statistics.shape
    odds, field = np.empty(sites, np.float32), np.empty(sites, np.float32)
    return Halves(np.full(sites, -1, np.int8), odds, field, np.zeros((2, width)), np.zeros((2, width)))


@inner
def total_halves(graph: Graph, members: Array, halves: Halves) -> None:
    clear_row(halves.totals, 0)
    clear_row(halves.totals, 1)
    for i in members:
        add_row(halves.totals, halves.side[i], graph.statistics, i, 1.0)


@inner
def _set_odds(graph: Graph, members: Array, halves: Halves) -> None:
    add_row(halves.natural, 1, halves.natural, 0, -1.0)
    for i in members:
        halves.odds[i] = halves.field[i] = dot_rows(graph.statistics, i, halves.natural, 1)


@inner
def _fit(graph: Graph, family: Family, members: Array, halves: Halves, stream: Array) -> None:
    for half in range(2):
        set_parameters(family, halves.totals[half], halves.natural[half], stream, False)
    _set_odds(graph, members, halves)


@inner
def _smooth(graph: Graph, members: Array, halves: Halves, reach: float, passes: int) -> None:
    """Gauss-Seidel passes, there and back, toward the field that a Gaussian prior on the graph would give."""
    for turn in range(passes):
        for at in range(len(members)):
            i = members[len(members) - 1 - at if turn % 2 else at]
            total, mass = np.float32(0), np.float32(0)
            for edge in range(graph.first[i], graph.first[i + u64(1)]):
                j = graph.neighbour[edge]
                if halves.side[j] >= 0:
                    total, mass = total + graph.weight[edge] * halves.field[j], mass + graph.weight[edge]
            halves.field[i] = (halves.odds[i] + np.float32(reach) * total) / (np.float32(1) + np.float32(reach) * mass)


@inner
def _pull(graph: Graph, side: Array, i: int) -> float:
    """The Potts weight toward the second half, less that toward the first."""
    pull = np.float32(0)
    for edge in range(graph.first[i], graph.first[i + u64(1)]):
        near = side[graph.neighbour[edge]]
        pull += graph.weight[edge] * np.float32(np.int8(near == 1) - np.int8(near == 0))
    return float(pull)


@inner
def _worst_fitted(graph: Graph, family: Family, members: Array, halves: Halves, reach: float, stream: Array) -> int:
    """Where a small class would be hiding, which a random site would miss."""
    peak = set_parameters(family, halves.totals[0], halves.natural[0], stream, False)
    clear_row(halves.natural, 1)
    halves.natural[1, 0] = peak if family.dimensions else 0.0
    _set_odds(graph, members, halves)
    _smooth(graph, members, halves, reach, 2)
    worst = members[0]
    for i in members:
        worst = i if halves.field[i] > halves.field[worst] else worst
    return worst


@inner
def _seed(graph: Graph, family: Family, members: Array, halves: Halves, reach: float, stream: Array) -> None:
    """The first half is the whole union, and the second a short random walk within it."""
    for i in members:
        halves.side[i] = 0
    total_halves(graph, members, halves)
    site = members[int(uniform(stream) * len(members))]
    if uniform(stream) < 0.5:
        site = _worst_fitted(graph, family, members, halves, reach, stream)
    for _ in range(int(min(LONGEST_WALK, len(members)) ** uniform(stream))):
        add_row(halves.totals, 1, graph.statistics, site, 1.0)
        start, stop = graph.first[site], graph.first[site + 1]
        if stop > start:
            near = graph.neighbour[start + int(uniform(stream) * (stop - start))]
            site = near if halves.side[near] >= 0 else site


@inner
def launch(graph: Graph, family: Family, members: Array, halves: Halves, stream: Array) -> None:
    """Divide `members` by 2-means on their smoothed log-odds, at a random scale."""
    reach = 0.01 * 400 ** uniform(stream)
    _seed(graph, family, members, halves, reach, stream)
    for turn in range(ROUNDS):
        _fit(graph, family, members, halves, stream)
        _smooth(graph, members, halves, reach, 4 if turn == ROUNDS - 1 else 2)
        for i in members:
            halves.side[i] = halves.field[i] > 0
        total_halves(graph, members, halves)
    _fit(graph, family, members, halves, stream)
    for i in members[::-1]:
        halves.side[i] = halves.odds[i] + _pull(graph, halves.side, i) > 0


@inner
def scan(graph: Graph, members: Array, halves: Halves, label: Array, second: int, stream: Array) -> float:
    """Draw each member's side or, unless `second` is -1, put that class on side 1. Returns the log-probability."""
    floor = 0.5 / (len(members) + 1)  # no division is ruled out, or its merge could never be accepted
    log_rare, log_usual, total = math.log(floor), math.log1p(-floor), 0.0
    for i in members:
        odds = halves.odds[i] + _pull(graph, halves.side, i)
        rare = floor if abs(odds) > DECIDED else max(1 / (1 + math.exp(abs(odds))), floor)
        against = uniform(stream) < rare if second < 0 else (label[i] == second) != (odds > 0)
        if rare == floor:
            total += log_rare if against else log_usual
        else:
            total += math.log(rare if against else 1 - rare)
        halves.side[i] = (odds > 0) != against
    return total
