"""hdp's moves on whole tables."""

import math

import numpy as np

from segtool.partition.kernels.draws import choose, uniform
from segtool.partition.kernels.likelihoods import log_normaliser, log_union
from segtool.partition.kernels.state import (
    ONE_TABLE,
    Array,
    Family,
    Graph,
    Prior,
    State,
    add_row,
    clear_row,
    tables_by_class,
)
from segtool.runtime.jit import helper, kernel


@helper
def _class_scores(
    family: Family, totals: Array, own: Array, tables: Array, part: Array, log_gamma: float, scores: Array
) -> None:
    """Log-odds of a table's joining each class. The first unused class stands for a new one."""
    scratch, opened = np.empty(len(part)), False
    for k in range(len(tables)):
        if tables[k] or not opened:
            scores[k] = (
                log_union(family, totals[k], part, scratch) - own[k] + (math.log(tables[k]) if tables[k] else log_gamma)
            )
            opened |= tables[k] == 0
        else:
            scores[k] = -1e30


@kernel
def redraw_tables(graph: Graph, family: Family, prior: Prior, state: State, stream: Array) -> float:
    """hdp: each whole table redraws its class, with parameters integrated out. Returns the change in Potts energy."""
    totals, tables, slots = state.totals, tables_by_class(state), state.size.shape[1]
    own, scores, pull, change = np.empty(len(totals)), np.empty(len(totals)), np.empty(len(totals)), 0.0
    for k in range(len(totals)):
        own[k] = log_normaliser(family, totals[k])
    place = np.zeros(slots, np.int64)
    for group in range(len(state.size)):
        size, serves, sites = (
            state.size[group],
            state.serves[group],
            range(graph.groups[group], graph.groups[group + 1]),
        )
        seats = np.nonzero(size)[0]
        for p in range(len(seats)):
            place[seats[p]] = p
        parts, touching = np.zeros((len(seats), totals.shape[1])), np.zeros((len(seats), len(seats)))
        for i in sites:
            add_row(parts, place[state.table[i]], graph.statistics, i, 1.0)
            for edge in range(graph.first[i], graph.first[i + 1]):
                if state.table[graph.neighbour[edge]] != state.table[i]:
                    touching[place[state.table[i]], place[state.table[graph.neighbour[edge]]]] += graph.weight[edge]
        for p in range(len(seats)):
            old = serves[seats[p]]
            tables[old] -= 1
            add_row(totals, old, parts, p, -1.0)
            if not tables[old]:
                clear_row(totals, old)
            own[old] = log_normaliser(family, totals[old])
            _class_scores(family, totals, own, tables, parts[p], prior.log_gamma, scores)
            pull[:] = 0
            for q in range(len(seats)):
                pull[serves[seats[q]]] += touching[p, q]
                barred = prior.seating == ONE_TABLE and q != p
                scores[serves[seats[q]]] += -1e30 if barred else touching[p, q]
            new = serves[seats[p]] = choose(scores, len(scores), uniform(stream), old)
            tables[new] += 1
            add_row(totals, new, parts, p, 1.0)
            own[new], change = log_normaliser(family, totals[new]), change + pull[new] - pull[old]
        for i in sites:
            state.label[i] = serves[state.table[i]]
    return change
