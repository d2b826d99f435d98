"""The generalised Swendsen-Wang move: bond equal neighbours, then score and reseat each block."""

import math
from typing import Any

import numpy as np

from segtool.partition.kernels.bonds import bond
from segtool.partition.kernels.draws import at_most_exp_minus, choose, uniform
from segtool.partition.kernels.restaurant import Restaurant, leave, offer_new_class, open_restaurant, seat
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
    inner,
    u64,
)
from segtool.runtime.jit import kernel


@inner
def _gather(graph: Graph, table: Array, room: Restaurant, block: Array, after: Array, head: Any) -> int:
    """Sum a block's statistics, and E_t, its edges to each table. Returns c, its number of sites."""
    count, site = 0, head
    clear_row(room.summed, 0)
    while True:
        count += 1
        add_row(room.summed, 0, graph.statistics, site, 1.0)
        for edge in range(graph.first[site], graph.first[site + u64(1)]):
            j = graph.neighbour[edge]
            if block[j] != head:
                room.table_pull[table[j]] += graph.weight[edge]
        site = u64(after[site])
        if site == 0:
            return count


@inner
def _score_classes(prior: Prior, natural: Array, room: Restaurant, occupied: int) -> None:
    """log F_k: the block's log-likelihood under class k, plus E_k, its edges to that class."""
    for k in room.menu:
        room.class_score[k] = dot_rows(room.summed, 0, natural, k)
    for place in range(occupied):
        t = room.seats[place]
        if prior.seating == OWN_CLASS:
            room.class_score[t] = dot_rows(room.summed, 0, natural, t)
        room.class_score[room.serves[t]] += room.table_pull[t]


@inner
def _score_tables(prior: Prior, room: Restaurant, occupied: int, count: int, delta: float, old: int) -> int:
    """Table t scores (Gamma(n_t + c) / Gamma(n_t))^rho F_k exp(-delta E_t). Returns the place of table `old`."""
    home = 0
    for place in range(occupied):
        t = room.seats[place]
        home = place if t == old else home
        rising = room.log_size[t] if count == 1 else math.lgamma(room.size[t] + count) - math.lgamma(room.size[t])
        room.scores[place] = prior.size_weight * rising + room.class_score[room.serves[t]] - delta * room.table_pull[t]
        room.table_pull[t] = 0
    return home


@inner
def _score_new_tables(
    prior: Prior, natural: Array, log_share: Array, room: Restaurant, occupied: int, count: int
) -> int:
    """A new table scores alpha Gamma(c)^rho F_k, in hdp times class k's share. Returns the number of all options."""
    if occupied == len(room.seats):
        return occupied
    opening = prior.log_alpha + (prior.size_weight * math.lgamma(count) if count > 2 else 0.0)
    if prior.seating == OWN_CLASS:
        room.scores[occupied] = opening + dot_rows(room.summed, 0, natural, room.seats[occupied])
        return occupied + 1
    for place in range(len(room.menu)):
        k = room.menu[place]
        barred = prior.seating == ONE_TABLE and room.serving[k] > 0
        room.scores[occupied + place] = -1e30 if barred else opening + log_share[k] + room.class_score[k]
    return occupied + len(room.menu)


@inner
def _assign(table: Array, label: Array, after: Array, head: Any, new: int, k: int) -> None:
    site = head
    while table[site] != new or label[site] != k:
        table[site], label[site] = new, k
        site = u64(after[site])
        if site == 0:
            break


@inner
def _rivals(prior: Prior, state: State, room: Restaurant, occupied: int, sites: int, temper: float) -> float:
    """An upper bound on the log of the summed weights of a site's options, where none of them has a neighbour."""
    total = 0.0
    for place in range(occupied):
        total += sites**prior.size_weight * math.exp(temper * max(state.peak[room.serves[room.seats[place]]], 0))
    if prior.seating == OWN_CLASS and occupied < len(room.seats):
        total += math.exp(prior.log_alpha + temper * max(state.peak[room.seats[occupied]], 0))
    for k in room.menu:
        total += math.exp(prior.log_alpha + state.log_share[k] + temper * max(state.peak[k], 0))
    # A table is at least half itself without one site.
    return math.log(total + 1e-300) + prior.size_weight * math.log(2)


@inner
def _sweep_group(
    graph: Graph,
    family: Family,
    prior: Prior,
    state: State,
    room: Restaurant,
    delta: float,
    links: Array,
    stream: Array,
) -> None:
    first, neighbour, weight, statistics = graph.first, graph.neighbour, graph.weight, graph.statistics
    table, natural, block, after = state.table, state.natural, links[0], links[1]
    lo, hi, occupied = graph.groups[room.group], graph.groups[room.group + 1], room.opened
    bond(graph, table, delta, lo, hi, block, after, stream)
    offer_new_class(family, prior, state, room, occupied, stream)
    size, serves, log_size = room.size, room.serves, room.log_size
    bounded = delta == 0 and prior.seating != MANY_TABLES and family.dimensions > 0 and hi > lo
    temper = 0.0
    for i in range(lo, hi if bounded else lo):
        temper = max(temper, statistics[i, 0])
    rivals = _rivals(prior, state, room, occupied, hi - lo, temper) if bounded else np.inf

    for head in range(u64(lo), u64(hi)):
        if block[head] != head:
            continue
        old, u = table[head], uniform(stream)
        if bounded and size[old] > 1:
            # Deep inside its class a site nearly always stays, which its own score and the bound can show.
            lead = dot_rows(statistics, head, natural, serves[old]) + prior.size_weight * log_size[old] - rivals
            for edge in range(first[head], first[head + u64(1)]):
                lead += weight[edge] if table[neighbour[edge]] == old else -1e6
            if lead > 0 and u * (1 + at_most_exp_minus(lead)) < 1:
                continue
        count, before = _gather(graph, table, room, block, after, head), occupied
        occupied = leave(room, occupied, old, count)
        _score_classes(prior, natural, room, occupied)
        home = _score_tables(prior, room, occupied, count, delta, old)
        options = _score_new_tables(prior, natural, state.log_share, room, occupied, count)
        choice = choose(room.scores, options, u, home)
        new = seat(prior, room, occupied, choice, count)
        _assign(table, state.label, after, head, new, serves[new])
        if choice >= occupied:
            occupied += 1
            offer_new_class(family, prior, state, room, occupied, stream)
        if bounded and (size[new] == count or occupied != before):
            rivals = _rivals(prior, state, room, occupied, hi - lo, temper)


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
        _sweep_group(graph, family, prior, state, open_restaurant(prior, state, group), delta, scratch, stream)
        streams[group] = stream[0]
