"""Metropolis-Hastings moves that split a class or merge two, with the classes' parameters integrated out.

A site here may stand for a bonded block or a table, of `sizes` sites. A split costs a few passes over its class.
"""

import math
from typing import NamedTuple

import numpy as np

from segtool.partition.kernels.draws import uniform
from segtool.partition.kernels.launch import Halves, empty_halves, launch, scan, total_halves
from segtool.partition.kernels.likelihoods import log_normaliser, log_union
from segtool.partition.kernels.state import ONE_TABLE, Array, Family, Graph, Prior, add_row, inner, u64
from segtool.runtime.jit import helper, kernel

# A split draws one of this many tickets, or of the classes if they are more. A blank ticket does nothing, so the work
# for each site is the same whatever the number of classes, though the number of attempts may not depend on the state.
TICKETS = 16


class Census(NamedTuple):
    classes: Array  # those that are occupied
    counts: Array  # (slots, groups) sites
    totals: Array  # (slots, S)
    touching: Array  # (slots, slots) Potts weight between classes


@helper
def _census(graph: Graph, sizes: Array, label: Array) -> Census:
    slots = label.max() + 1
    counts, touching = np.zeros((slots, len(graph.groups) - 1)), np.zeros((slots, slots))
    totals, occupied = np.zeros((slots, graph.statistics.shape[1])), np.zeros(slots, np.bool_)
    for group in range(len(graph.groups) - 1):
        for i in range(u64(graph.groups[group]), u64(graph.groups[group + 1])):
            k = label[i]
            counts[k, group], occupied[k] = counts[k, group] + sizes[i], True
            add_row(totals, k, graph.statistics, i, 1.0)
            for edge in range(graph.first[i], graph.first[i + u64(1)]):
                if label[graph.neighbour[edge]] != k:
                    touching[k, label[graph.neighbour[edge]]] += graph.weight[edge]
    return Census(np.nonzero(occupied)[0], counts, totals, touching)


@inner
def _log_prior_ratio(prior: Prior, first: Array, second: Array, tables: int) -> float:
    """Of two classes with these counts in each group, over their union. `tables` is M, with the two apart."""
    total, m_first, m_second, both = 0.0, 0, 0, 0
    for group in range(len(first)):
        a, b = first[group], second[group]
        m_first, m_second = m_first + (a > 0), m_second + (b > 0)
        if a and b:
            total += prior.log_alpha + prior.size_weight * (math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b))
            both += 1
    if prior.seating == ONE_TABLE:
        gamma = math.exp(prior.log_gamma)
        total += prior.log_gamma + math.lgamma(m_first) + math.lgamma(m_second) - math.lgamma(m_first + m_second - both)
        total += math.lgamma(tables - both + gamma) - math.lgamma(tables + gamma)
    return total


@helper
def _log_likelihood_ratio(family: Family, first: Array, second: Array) -> float:
    scratch = np.zeros(len(first))
    apart = log_normaliser(family, first) + log_normaliser(family, second) - log_normaliser(family, scratch)
    return apart - log_union(family, first, second, scratch)


@inner
def _log_pick_ratio(merged: int) -> float:
    """The chance of picking an ordered pair to merge, over that of picking their union, one of `merged`, to split."""
    return math.log(max(TICKETS, merged) / (merged * (merged + 1)))


@inner
def _members(label: Array, a: int, b: int, room: Array) -> int:
    count = 0
    for i in range(len(label)):
        room[count] = i
        count += (label[i] == a) | (label[i] == b)
    return count


@helper
def _count_halves(graph: Graph, sizes: Array, members: Array, side: Array) -> tuple[Array, float]:
    """(2, groups) counts, and the Potts weight between the halves."""
    counts, cut, group = np.zeros((2, len(graph.groups) - 1)), 0.0, 0
    for i in members:
        while i >= graph.groups[group + 1]:
            group += 1
        counts[side[i], group] += sizes[i]
        for edge in range(graph.first[i], graph.first[i + u64(side[i])]):
            cut += graph.weight[edge] * (side[graph.neighbour[edge]] == 0)
    return counts, cut


@helper
def _split_gain(
    graph: Graph, family: Family, prior: Prior, sizes: Array, census: Census, members: Array, halves: Halves
) -> float:
    """The log posterior of the proposed halves over that of their union."""
    counts, cut = _count_halves(graph, sizes, members, halves.side)
    if not (counts[0].any() and counts[1].any()):
        return -np.inf
    total_halves(graph, members, halves)
    tables = np.count_nonzero(census.counts) + np.count_nonzero(counts[0] * counts[1])
    gain = _log_likelihood_ratio(family, halves.totals[0], halves.totals[1]) - cut
    return gain + _log_prior_ratio(prior, counts[0], counts[1], tables)


@helper
def _merge_loss(family: Family, prior: Prior, census: Census, a: int, b: int) -> float:
    """The same ratio, for two classes that exist."""
    loss = _log_likelihood_ratio(family, census.totals[a], census.totals[b]) - census.touching[a, b]
    return loss + _log_prior_ratio(prior, census.counts[a], census.counts[b], np.count_nonzero(census.counts))


@kernel
def split_and_merge(
    graph: Graph, family: Family, prior: Prior, sizes: Array, label: Array, slots: int, attempts: int, stream: Array
) -> bool:
    """Half of the attempts are splits, into at most `slots` classes. Returns whether `label` changed."""
    census, halves, room = _census(graph, sizes, label), empty_halves(graph), np.empty(len(label) + 1, np.uint32)
    changed = False
    for _ in range(attempts):
        count, split, needed = len(census.classes), uniform(stream) < 0.5, math.log(uniform(stream))
        ticket = int(uniform(stream) * (max(TICKETS, count) if split else count))
        if (ticket >= count or count >= slots) if split else count == 1:
            continue
        a = b = census.classes[ticket]
        if not split:
            b = census.classes[(ticket + 1 + int(uniform(stream) * (count - 1))) % count]
            needed += _merge_loss(family, prior, census, a, b) + _log_pick_ratio(count - 1)
            if needed > 0:  # not even a certain way back would do, so most merges end here at no cost
                continue
        members = room[: _members(label, a, b, room)]
        launch(graph, family, members, halves, stream)
        log_proposal = scan(graph, members, halves, label, -1 if split else b, stream)
        if split:
            gain = _split_gain(graph, family, prior, sizes, census, members, halves)
            accepted = needed < gain + _log_pick_ratio(count) - log_proposal
        else:
            accepted = needed < log_proposal
        free = np.count_nonzero(census.classes == np.arange(count))
        for i in members:
            if accepted and halves.side[i]:
                label[i] = free if split else a
            halves.side[i] = -1
        if accepted:
            census, changed = _census(graph, sizes, label), True
    return changed


@kernel
def merge_losses(graph: Graph, family: Family, prior: Prior, sizes: Array, label: Array) -> Array:
    """What the log posterior would lose by merging each pair of classes."""
    census = _census(graph, sizes, label)
    return np.array([_merge_loss(family, prior, census, a, b) for a in census.classes for b in census.classes if a < b])
