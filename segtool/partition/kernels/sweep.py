"""The generalised Swendsen-Wang move: bond equal neighbours, then reseat each block."""

import math
from typing import Any

import numpy as np

from segtool.partition.kernels.draws import at_most_exp_minus, choose, uniform
from segtool.partition.kernels.likelihoods import set_parameters
from segtool.partition.kernels.state import (
    MANY_TABLES,
    ONE_TABLE,
    OWN_CLASS,
    Array,
    Family,
    Graph,
    Prior,
    State,
    add_row,
    clear_row,
    dot_rows,
    u64,
)
from segtool.runtime.jit import helper, kernel


@helper
def _root(parent: Array, i: Any) -> Any:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@helper
def _bond(
    graph: Graph, table: Array, delta: float, lo: int, hi: int, block: Array, after: Array, stream: Array
) -> None:
    """Bond equal neighbours. block[i] becomes the first site of i's block, and after[i] the next one or 0."""
    first, neighbour, weight = graph.first, graph.neighbour, graph.weight
    last_weight, chance = -1.0, 0.0
    for i in range(u64(lo), u64(hi)):
        block[i], after[i] = i, 0
        own = np.uint32(i)
        for edge in range(first[i], first[i + u64(1)] if delta > 0 else first[i]):
            j = neighbour[edge]
            if j < i and table[j] == table[i]:
                if weight[edge] != last_weight:
                    last_weight, chance = weight[edge], -math.expm1(-delta * weight[edge])
                other = _root(block, j)
                if other != own and uniform(stream) < chance:
                    block[max(own, other)] = own = min(own, other)
    for i in range(u64(lo), u64(hi if delta > 0 else lo)):
        head = block[i] = block[block[i]]
        if head != i:
            after[i], after[head] = after[head], i


@helper
def _rising(size: Any, more: Any) -> float:
    return math.log(size) if more == 1 else math.lgamma(size + more) - math.lgamma(size)


@helper
def _rivals(graph: Graph, prior: Prior, state: State, group: int, seats: Array, occupied: int) -> float:
    """An upper bound on the log of the summed weights of a site's options, where none of them has a neighbour."""
    lo, hi, serves = graph.groups[group], graph.groups[group + 1], state.serves[group]
    temper, total = graph.statistics[lo, 0], 0.0
    for place in range(occupied):
        total += (hi - lo) ** prior.size_weight * math.exp(temper * state.peak[serves[seats[place]]])
    if prior.seating == OWN_CLASS and occupied < len(seats):
        total += math.exp(prior.log_alpha + temper * state.peak[seats[occupied]])
    for k in range(0 if prior.seating == OWN_CLASS else len(state.peak)):
        total += math.exp(prior.log_alpha + state.log_share[k] + temper * state.peak[k])
    return math.log(total + 1e-300) + prior.size_weight * math.log(
        2
    )  # a table is at least half itself without one site


@helper
def _sweep_group(
    graph: Graph,
    family: Family,
    prior: Prior,
    state: State,
    group: int,
    delta: float,
    block: Array,
    after: Array,
    stream: Array,
) -> None:
    first, neighbour, weight, statistics = graph.first, graph.neighbour, graph.weight, graph.statistics
    table, label, natural, log_share = state.table, state.label, state.natural, state.log_share
    size, serves, rho, own_class = state.size[group], state.serves[group], prior.size_weight, prior.seating == OWN_CLASS
    lo, hi, slots, classes = graph.groups[group], graph.groups[group + 1], len(size), len(natural)
    _bond(graph, table, delta, lo, hi, block, after, stream)

    # `seats` lists the occupied tables first. In dp-mrf the next one holds the prior draw that a new class takes.
    seats, menu, serving = np.empty(slots, np.uint32), np.empty(classes, np.uint32), np.zeros(classes, np.int32)
    log_size, occupied, free, dishes = np.zeros(slots), 0, slots, 0
    for t in range(slots):
        if size[t]:
            seats[occupied], log_size[t], occupied = t, math.log(size[t]), occupied + 1
            serving[serves[t]] += 1
        else:
            free -= 1
            seats[free] = t
    for k in range(0 if own_class else classes):
        if log_share[k] > -np.inf:
            menu[dishes], dishes = k, dishes + 1
    nothing, summed = np.zeros(statistics.shape[1]), np.zeros((1, statistics.shape[1]))
    if own_class and occupied < slots:
        state.peak[seats[occupied]] = set_parameters(family, nothing, natural[seats[occupied]], stream, True)
    table_pull, class_pull, scores = np.zeros(slots), np.zeros(classes), np.empty(slots + classes)

    bounded = delta == 0 and prior.seating != MANY_TABLES and family.dimensions > 0 and hi > lo
    rivals = _rivals(graph, prior, state, group, seats, occupied) if bounded else np.inf

    for head in range(u64(lo), u64(hi)):
        if block[head] != head:
            continue
        count, site, old, home, u = 0, head, table[head], 0, uniform(stream)
        if rivals < np.inf and size[old] > 1:
            # Deep inside its class a site nearly always stays, which its own score and the bound can show.
            lead = dot_rows(statistics, head, natural, serves[old]) + rho * log_size[old] - rivals
            for edge in range(first[head], first[head + u64(1)]):
                lead += weight[edge] if table[neighbour[edge]] == old else -1e6
            if lead > 0 and u * (1 + at_most_exp_minus(lead)) < 1:
                continue
        clear_row(summed, 0)
        while True:
            count += 1
            add_row(summed, 0, statistics, site, 1.0)
            for edge in range(first[site], first[site + u64(1)]):
                j = neighbour[edge]
                if block[j] != head:
                    table_pull[table[j]] += weight[edge]
            site = u64(after[site])
            if site == 0:
                break
        left = size[old] - count
        log_before = log_size[old]
        # For a large table, a first-order step is exact to 1e-7 and spares a logarithm for each site.
        log_size[old] = log_before - 1 / (left + 0.5) if count == 1 and left > 100 else math.log(max(left, 1))
        size[old] = left
        if left == 0:
            occupied -= 1
            serving[serves[old]] -= 1
            for place in range(occupied):
                if seats[place] == old:
                    seats[place], seats[occupied] = seats[occupied], old
        for place in range(dishes):
            class_pull[menu[place]] = dot_rows(summed, 0, natural, menu[place])
        for place in range(occupied):
            t = seats[place]
            class_pull[serves[t]] = table_pull[t] + (
                dot_rows(summed, 0, natural, t) if own_class else class_pull[serves[t]]
            )
        for place in range(occupied):
            t = seats[place]
            home = place if t == old else home
            reward = log_size[t] if count == 1 else _rising(size[t], count)
            scores[place], table_pull[t] = rho * reward + class_pull[serves[t]] - delta * table_pull[t], 0
        options, opening = occupied, prior.log_alpha + (rho * math.lgamma(count) if count > 2 else 0.0)
        if occupied < slots:
            if own_class:
                scores[options], options = opening + dot_rows(summed, 0, natural, seats[occupied]), options + 1
            for place in range(dishes):
                k = menu[place]
                barred = prior.seating == ONE_TABLE and serving[k] > 0
                scores[options], options = -1e30 if barred else opening + log_share[k] + class_pull[k], options + 1
        choice = choose(scores, options, u, home)
        new = seats[min(choice, occupied)]
        if choice >= occupied:
            serves[new] = new if own_class else menu[choice - occupied]
            serving[serves[new]] += 1
            occupied += 1
            if own_class and occupied < slots:
                state.peak[seats[occupied]] = set_parameters(family, nothing, natural[seats[occupied]], stream, True)
        if bounded and (size[new] == 0 or left == 0):
            rivals = _rivals(graph, prior, state, group, seats, occupied)
        size[new] += count
        log_size[new] = log_before if new == old else math.log(size[new])
        site = head
        while new != old or label[site] != serves[new]:
            table[site], label[site] = new, serves[new]
            site = u64(after[site])
            if site == 0:
                break


@kernel
def sweep(
    graph: Graph,
    family: Family,
    prior: Prior,
    state: State,
    groups: Array,
    delta: float,
    scratch: Array,
    streams: Array,
) -> None:
    """One generalised Swendsen-Wang sweep of each of `groups`. Given the classes' parameters they are independent."""
    for group in groups:
        stream = streams[group : group + 1].copy()  # neighbours in memory would share a cache line across threads
        _sweep_group(graph, family, prior, state, group, delta, scratch[0], scratch[1], stream)
        streams[group] = stream[0]
