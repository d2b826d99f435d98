"""Random numbers."""

import math

import numpy as np

from segtool.partition.kernels.state import (
    Array,
    u64,
)
from segtool.runtime.jit import helper

NEGLIGIBLE = -18.0  # log-odds below which an option is never drawn


@helper
def uniform(stream: Array) -> float:
    """splitmix64, in (0, 1). A stream of its own lets each group draw the same numbers on any thread."""
    stream[0] += u64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> u64(31))) >> u64(12)) + 0.5) / 2.0**52


@helper
def standard_normal(stream: Array) -> float:
    return math.sqrt(-2 * math.log(uniform(stream))) * math.cos(2 * math.pi * uniform(stream))


@helper
def log_gamma_draw(shape: float, stream: Array) -> float:
    """The log of a Gamma(shape) draw, by Marsaglia and Tsang's method; a tiny shape would underflow otherwise."""
    boost = 0.0
    if shape < 1:
        boost, shape = max(math.log(uniform(stream)) / shape, -600.0), shape + 1
    d = shape - 1 / 3
    while True:
        x = standard_normal(stream)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(uniform(stream)) < 0.5 * x * x + d - d * v + d * math.log(v):
            return math.log(d * v) + boost


@helper
def at_most_exp_minus(x: float) -> float:
    """An upper bound on exp(-x) for x >= 0 that needs no exp."""
    return 1 / (1 + x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24)))))


@helper
def choose(scores: Array, count: int, u: float, first: int) -> int:
    """The index that the uniform `u` draws in proportion to exp(scores). The lowest `u` go to `first`."""
    top = scores[0]
    for i in range(1, count):
        top = max(top, scores[i])
    if scores[first] == top:  # most draws are all but decided, and a bound on the other options settles them
        rest = 0.0
        for i in range(count):
            rest += at_most_exp_minus(top - scores[i])
        if u * rest < 1:
            return first
    total = 0.0
    for i in range(count):
        scores[i] = math.exp(scores[i] - top) if scores[i] - top > NEGLIGIBLE else 0.0
        total += scores[i]
    left, chosen = u * total - scores[first], first
    for i in range(count):
        if left > 0 and i != first and scores[i] > 0:
            left, chosen = left - scores[i], i
    return chosen
