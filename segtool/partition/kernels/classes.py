"""Between sweeps: the classes' totals and parameters, and the log posterior."""

import math

import numpy as np

from segtool.partition.kernels.draws import log_gamma_draw, uniform
from segtool.partition.kernels.likelihoods import log_normaliser, set_parameters
from segtool.partition.kernels.state import (
    OWN_CLASS,
    Array,
    Family,
    Graph,
    Prior,
    State,
    add_row,
    clear_row,
    tables_by_class,
    u64,
)
from segtool.runtime.jit import kernel


@kernel
def recount(graph: Graph, state: State) -> float:
    """Total each class's statistics. Returns the Potts energy."""
    first, neighbour, weight, label, totals = graph.first, graph.neighbour, graph.weight, state.label, state.totals
    for k in range(len(totals)):
        clear_row(totals, k)
    agreement = 0.0
    for i in range(u64(len(label))):
        add_row(totals, label[i], graph.statistics, i, 1.0)
        around = np.float32(0)
        for edge in range(first[i], first[i + u64(1)]):
            around += weight[edge] * np.float32(label[neighbour[edge]] == label[i])
        agreement += float(around)
    return agreement / 2


@kernel
def score(family: Family, prior: Prior, state: State) -> tuple[float, int]:
    """The log posterior less its Potts term and a constant, and the number of classes."""
    total, classes, tables = 0.0, 0, tables_by_class(state)
    empty = log_normaliser(family, np.zeros(len(family.base)))
    for size in state.size.ravel():
        if size:
            total += prior.log_alpha + prior.size_weight * math.lgamma(size)
    for k in range(len(tables)):
        if tables[k]:
            total, classes = total + log_normaliser(family, state.totals[k]) - empty, classes + 1
            if prior.seating != OWN_CLASS:
                total += prior.log_gamma + math.lgamma(tables[k])
    if prior.seating != OWN_CLASS:
        total -= math.lgamma(tables.sum() + math.exp(prior.log_gamma))
    return total, classes


@kernel
def draw_classes(family: Family, prior: Prior, state: State, stream: Array) -> None:
    """Draw each class's parameters and, in hdp, the top-level measure: its unused part by stick-breaking."""
    tables, log_share = tables_by_class(state), state.log_share
    gamma = max(math.exp(prior.log_gamma), 1e-300)
    unused, total = math.exp(log_gamma_draw(gamma, stream)) if prior.seating != OWN_CLASS else 0.0, 0.0
    for k in range(len(tables)):
        log_share[k] = log_gamma_draw(tables[k], stream) if tables[k] else -np.inf
        total += math.exp(log_share[k])
    total += unused
    for k in range(len(tables)):
        if not tables[k] and unused > 1e-5 * total:
            piece = unused * -math.expm1(math.log(uniform(stream)) / gamma)
            log_share[k], unused = math.log(piece), unused - piece
        if log_share[k] > -np.inf:
            log_share[k] -= math.log(total)
            state.peak[k] = set_parameters(family, state.totals[k], state.natural[k], stream, True)
