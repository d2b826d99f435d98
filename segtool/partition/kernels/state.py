"""The arrays that the moves work on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from segtool.runtime.jit import helper

type Array = np.ndarray
u64: Any = np.uint64
OWN_CLASS, ONE_TABLE, MANY_TABLES = 0, 1, 2  # how many tables of a group may serve one class


class Graph(NamedTuple):
    """Each site's edges are first[i]:first[i + 1]; every edge is listed from both ends."""

    first: Array
    neighbour: Array
    weight: Array
    statistics: Array  # (sites, S), tempered
    groups: Array  # each group's first site, then the number of sites


class Family(NamedTuple):
    """Normal-inverse-Wishart if `dimensions`, else one Dirichlet-multinomial for each span of words.

    `base` is the prior as pseudo-statistics. Gaussian statistics are 1, x and the lower triangle of x x'.
    """

    dimensions: int
    dof: float
    base: Array
    spans: Array


class Prior(NamedTuple):
    log_alpha: float
    log_gamma: float
    size_weight: float
    seating: int


class State(NamedTuple):
    table: Array  # of each site, within its group
    label: Array  # of each site: its table's class
    size: Array  # (groups, tables)
    serves: Array  # (groups, tables)
    totals: Array  # (classes, S) statistics
    natural: Array  # (classes, S) parameters
    peak: Array  # (classes,) the highest log-density under those; inf where unknown
    log_share: Array  # (classes,) top-level weights; -inf off the menu


def _counting_references(counts: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled: Any = helper(function)
        compiled.targetoptions["_nrt"] = counts
        return compiled

    return decorate


# An inner helper allocates nothing; counting references to the arrays that it is passed would double its time.
# What it calls inherits that, unless marked as allocating.
inner, allocating = _counting_references(False), _counting_references(True)


@inner
def dot_rows(a: Array, i: Any, b: Array, k: Any) -> float:
    total = 0.0
    for s in range(u64(a.shape[1])):
        total += a[u64(i), s] * b[u64(k), s]
    return total


@inner
def add_row(target: Array, k: Any, source: Array, i: Any, sign: float) -> None:
    for s in range(u64(source.shape[1])):
        target[u64(k), s] += sign * source[u64(i), s]


@inner
def clear_row(rows: Array, k: Any) -> None:
    for s in range(rows.shape[1]):
        rows[k, s] = 0


@helper
def tables_by_class(state: State) -> Array:
    tables = np.zeros(len(state.totals), np.int64)
    for group in range(len(state.size)):
        for t in range(state.size.shape[1]):
            tables[state.serves[group, t]] += state.size[group, t] > 0
    return tables
