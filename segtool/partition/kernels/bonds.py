"""Swendsen-Wang bonds, which join sites of one table into blocks, and the graph of those blocks."""

import math
from typing import Any

import numpy as np

from segtool.partition.kernels.draws import uniform
from segtool.partition.kernels.state import Array, Graph, add_row, u64
from segtool.runtime.jit import helper, kernel


@helper
def _root(parent: Array, i: Any) -> Any:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@helper
def bond(graph: Graph, table: Array, delta: float, lo: int, hi: int, block: Array, after: Array, stream: Array) -> None:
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


@kernel
def bonded_blocks(graph: Graph, table: Array, delta: float, links: Array, stream: Array) -> None:
    """Bond every group. `links` takes the `block` and `after` of `bond`."""
    for group in range(len(graph.groups) - 1):
        bond(graph, table, delta, graph.groups[group], graph.groups[group + 1], links[0], links[1], stream)


@kernel
def whole_blocks(groups: Array, table: Array, links: Array) -> None:
    """Make one block of each table."""
    block, after, heads = links[0], links[1], np.empty(table.max() + 1, np.int64)
    for group in range(len(groups) - 1):
        heads[:] = -1
        for i in range(groups[group], groups[group + 1]):
            head = heads[table[i]] = i if heads[table[i]] < 0 else heads[table[i]]
            block[i], after[i] = head, 0
            if head != i:
                after[i], after[head] = after[head], i


@kernel
def contract(graph: Graph, links: Array, scale: float) -> tuple[Graph, Array]:
    """The graph whose sites are the blocks, with its weights times `scale`; and each site's block in it."""
    block, after, unit, count, cut = links[0], links[1], np.empty(links.shape[1], np.uint32), 0, 0
    groups = np.zeros(len(graph.groups), np.int64)
    for group in range(len(groups) - 1):
        for i in range(u64(graph.groups[group]), u64(graph.groups[group + 1])):
            unit[i], count = count if block[i] == i else unit[block[i]], count + (block[i] == i)
            for edge in range(graph.first[i], graph.first[i + u64(scale > 0)]):
                cut += block[graph.neighbour[edge]] != block[i]
        groups[group + 1] = count
    first, neighbour, weight = np.zeros(count + 1, np.uint32), np.empty(cut, np.uint32), np.zeros(cut, np.float32)
    statistics, listed, edges = np.zeros((count, graph.statistics.shape[1])), np.full(count, -1, np.int64), 0
    for head in range(u64(len(unit))):
        own, site = unit[head], head
        while block[head] == head:
            add_row(statistics, own, graph.statistics, site, 1.0)
            for edge in range(graph.first[site], graph.first[site + u64(scale > 0)]):
                other = unit[graph.neighbour[edge]]
                if other != own:
                    if listed[other] < first[own]:
                        listed[other], neighbour[edges], edges = edges, other, edges + 1
                    weight[listed[other]] += scale * graph.weight[edge]
            site = u64(after[site])
            if site == 0:
                first[own + 1] = edges
                break
    return Graph(first, neighbour[:edges], weight[:edges], statistics, groups), unit
