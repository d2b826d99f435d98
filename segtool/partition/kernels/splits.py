"""dp-mrf's moves on whole classes."""

import math

import numpy as np

from segtool.partition.kernels.draws import uniform
from segtool.partition.kernels.likelihoods import log_normaliser, log_union, set_parameters
from segtool.partition.kernels.state import (
    Array,
    Family,
    Graph,
    Prior,
    State,
    add_row,
    dot_rows,
)
from segtool.runtime.jit import helper, kernel

SPLIT_LIMIT = 4096  # sites; a larger union is never proposed, in either direction


@helper
def _outward_order(graph: Graph, label: Array, i: int, j: int, side: Array, order: Array) -> None:
    """The sites of i's and j's classes, breadth first from the two. Marks each with side 2: not yet placed."""
    order[0], order[1], side[i], side[j] = i, j, 2, 2
    listed, scan = 2, 0
    for at in range(len(order)):
        while at == listed:
            if side[scan] < 0 and (label[scan] == label[i] or label[scan] == label[j]):
                order[listed], side[scan], listed = scan, 2, listed + 1
            scan += 1
        for edge in range(graph.first[order[at]], graph.first[order[at] + 1]):
            near = graph.neighbour[edge]
            if side[near] < 0 and (label[near] == label[i] or label[near] == label[j]):
                order[listed], side[near], listed = near, 2, listed + 1


@helper
def _split_or_merge(
    graph: Graph, family: Family, prior: Prior, state: State, i: int, j: int, side: Array, stream: Array
) -> float:
    """Split the class of sites i and j between them, or merge their classes, by sequential allocation."""
    label, size = state.label, state.size[0]
    a, b = int(label[i]), int(label[j])
    split, members = a == b, size[a] + (size[b] if a != b else 0)
    b = int(size.argmin()) if split else b
    if members > SPLIT_LIMIT or (split and size[b]):
        return 0.0
    order, width = np.empty(members, np.int64), graph.statistics.shape[1]
    _outward_order(graph, label, i, j, side, order)
    halves, natural, counts, pull = np.zeros((2, width)), np.zeros((2, width)), np.zeros(2, np.int64), np.zeros(3)
    log_proposal, cut = 0.0, 0.0
    for at in range(members):
        site, chosen = order[at], at
        pull[:] = 0
        for edge in range(graph.first[site], graph.first[site + 1]):
            if side[graph.neighbour[edge]] >= 0:
                pull[side[graph.neighbour[edge]]] += graph.weight[edge]
        if at > 1:
            odds = dot_rows(graph.statistics, site, natural, 1) - dot_rows(graph.statistics, site, natural, 0)
            odds += pull[1] - pull[0]
            second = 1 / (1 + math.exp(min(max(-odds - prior.size_weight * math.log(counts[1] / counts[0]), -30), 30)))
            chosen = int(uniform(stream) < second if split else label[site] == b)
            log_proposal += math.log(second if chosen else 1 - second)
        side[site], cut = chosen, cut + pull[1 - chosen]
        counts[chosen] += 1
        add_row(halves, chosen, graph.statistics, site, 1.0)
        if counts[chosen] & (counts[chosen] - 1) == 0:
            set_parameters(family, halves[chosen], natural[chosen], stream, False)
    apart = (
        log_normaliser(family, halves[0]) + log_normaliser(family, halves[1]) - log_normaliser(family, np.zeros(width))
    )
    gain = apart - log_union(family, halves[0], halves[1], natural[0]) + prior.log_alpha - cut - log_proposal
    gain += prior.size_weight * (math.lgamma(counts[0]) + math.lgamma(counts[1]) - math.lgamma(members))
    accepted, sign = math.log(uniform(stream)) < (gain if split else -gain), 1 if split else -1
    for site in order:
        if accepted and side[site] == 1:
            label[site] = state.table[site] = b if split else a
        side[site] = -1
    if not accepted:
        return 0.0
    size[a], size[b], state.serves[0, b] = size[a] - sign * counts[1], size[b] + sign * counts[1], b
    add_row(state.totals, a, halves, 1, -1.0 * sign)
    add_row(state.totals, b, halves, 1, 1.0 * sign)
    return -sign * cut


@kernel
def split_and_merge(graph: Graph, family: Family, prior: Prior, state: State, attempts: int, stream: Array) -> float:
    """dp-mrf: Metropolis moves on whole classes, with parameters integrated out. Returns the change in Potts energy."""
    sites, change = len(state.label), 0.0
    side = np.full(sites, -1, np.int8)
    for attempt in range(attempts):
        i = j = int(uniform(stream) * sites)
        for _ in range(3 if attempt % 2 else 0):  # every other pair is close together
            start, stop = graph.first[j], graph.first[j + 1]
            j = graph.neighbour[start + int(uniform(stream) * (stop - start))] if stop > start else j
        j = j if attempt % 2 else int(uniform(stream) * sites)
        if i != j:
            change += _split_or_merge(graph, family, prior, state, i, j, side, stream)
    return change
