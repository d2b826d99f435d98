"""Swendsen-Wang bonds, which join sites of one table into blocks."""

import math
from typing import Any

import numpy as np

from segtool.partition.kernels.draws import uniform
from segtool.partition.kernels.state import Array, Graph, u64
from segtool.runtime.jit import helper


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
