"""The two conjugate families: marginal likelihoods, and draws of a class's parameters."""

import math

import numpy as np

from segtool.partition.kernels.draws import log_gamma_draw, standard_normal
from segtool.partition.kernels.state import (
    Array,
    Family,
    allocating,
    dot_rows,
)
from segtool.runtime.jit import helper


@helper
def _wishart_scale(family: Family, statistics: Array, lower: Array) -> float:
    """The Cholesky factor of the posterior scale matrix, into `lower`. Returns the log of its determinant."""
    base, d = family.base, family.dimensions
    strength, at, log_determinant = base[0] + statistics[0], d + 1, 0.0
    for i in range(d):
        for j in range(i + 1):
            value = (
                base[at]
                + statistics[at]
                - (base[1 + i] + statistics[1 + i]) * (base[1 + j] + statistics[1 + j]) / strength
            )
            for k in range(j):
                value -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(max(value, 1e-14 * (base[at] + statistics[at]))) if i == j else value / lower[j, j]
            at += 1
        log_determinant += 2 * math.log(lower[i, i])
    return log_determinant


@helper
def log_normaliser(family: Family, statistics: Array) -> float:
    """Less its value for no data, this is the log marginal likelihood."""
    d, total = family.dimensions, 0.0
    if d:
        n = statistics[0]
        for i in range(d):
            total += math.lgamma((family.dof + n - i) / 2)
        total -= (family.dof + n) / 2 * _wishart_scale(family, statistics, np.empty((d, d)))
        return total - d / 2 * (math.log(family.base[0] + n) + n * math.log(math.pi))
    for span in range(len(family.spans) - 1):
        mass = 0.0
        for word in range(family.spans[span], family.spans[span + 1]):
            count = family.base[word] + max(statistics[word], 0.0)
            total, mass = total + lgamma(count), mass + count
        total -= lgamma(mass)
    return total


@helper
def lgamma(x: float) -> float:
    """Stirling's series, good to 1e-7 and several times as fast as the library's."""
    y = x + 4
    series = (1 / 12 - (1 / 360 - 1 / (1260 * y * y)) / (y * y)) / y
    return (y - 0.5) * math.log(y) - y + 0.9189385332046727 + series - math.log(x * (x + 1) * (x + 2) * (x + 3))


@helper
def log_union(family: Family, a: Array, b: Array, scratch: Array) -> float:
    for s in range(len(a)):
        scratch[s] = a[s] + b[s]
    return log_normaliser(family, scratch)


@helper
def _set_gaussian(family: Family, statistics: Array, natural: Array, stream: Array, random: bool) -> float:
    d = family.dimensions
    lower, bartlett, root, shift = np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d)), np.zeros(d)
    _wishart_scale(family, statistics, lower)
    strength, dof = family.base[0] + statistics[0], family.dof + statistics[0]
    constant = -d / 2 * math.log(2 * math.pi)
    for i in range(d):
        log_square = math.log(2) + log_gamma_draw((dof - i) / 2, stream) if random else math.log(dof)
        bartlett[i, i] = math.exp(log_square / 2)
        constant += log_square / 2 - math.log(lower[i, i])
        for j in range(i if random else 0):
            bartlett[i, j] = standard_normal(stream)
    # The precision is root root', and shift is root' times the mean.
    for j in range(d):
        for i in range(d - 1, -1, -1):
            value = bartlett[i, j]
            for k in range(i + 1, d):
                value -= lower[k, i] * root[k, j]
            root[i, j] = value / lower[i, i]
            shift[j] += root[i, j] * (family.base[1 + i] + statistics[1 + i]) / strength
        shift[j] += standard_normal(stream) / math.sqrt(strength) if random else 0.0
    natural[0], at = constant, d + 1
    for i in range(d):
        natural[0] -= 0.5 * shift[i] ** 2
        natural[1 + i] = 0
        for j in range(d):
            natural[1 + i] += root[i, j] * shift[j]
        for j in range(i + 1):
            natural[at] = dot_rows(root, i, root, j) * (-0.5 if i == j else -1.0)
            at += 1
    return constant


@allocating
def set_parameters(family: Family, statistics: Array, natural: Array, stream: Array, random: bool) -> float:
    """Set a class's natural parameters to a posterior draw, or else a typical value. Returns its peak."""
    if family.dimensions:
        return _set_gaussian(family, statistics, natural, stream, random)
    for span in range(len(family.spans) - 1):
        words, total = range(family.spans[span], family.spans[span + 1]), 0.0
        for word in words:
            count = family.base[word] + max(statistics[word], 0.0)
            natural[word] = log_gamma_draw(count, stream) if random else math.log(count)
            total += math.exp(natural[word])
        for word in words:
            natural[word] -= math.log(total)
    return np.inf
