"""Geweke's test, on a lattice with ten billion partitions.

Redrawing the data given the labels, and the labels by the sampler, in turn, must leave the labels' prior unchanged.
"""

import numpy as np
import pytest

from segtool.partition import families, graph
from segtool.partition.chain import Chain, Moves, Posterior
from segtool.partition.kernels.classes import recount
from segtool.partition.kernels.state import OWN_CLASS, Prior

SIDE, ALPHA, BETA, STRENGTH, DOF, SCALE = 4, 3.0, 0.25, 1.0, 6.0, 4.0
SITES = SIDE**2


def measures(labels):
    """The number of classes, the unlike neighbours and the largest class, for (draws, sites) labels."""
    square, sizes = labels.reshape(-1, SIDE, SIDE), (labels[:, :, None] == labels[:, None]).sum(axis=2)
    cut = sum((np.diff(square, axis=axis) != 0).sum(axis=(1, 2)) for axis in (1, 2))
    return np.array([(1 / sizes).sum(axis=1), cut, sizes.max(axis=1)])


@pytest.fixture(scope="module")
def prior_draws():
    """Exact: Chinese restaurant draws, each kept with the probability that its Potts factor gives."""
    rng, count = np.random.default_rng(0), 150_000
    labels = np.zeros((count, SITES), np.int8)
    for i in range(1, SITES):
        copied = labels[np.arange(count), rng.integers(i, size=count)]
        labels[:, i] = np.where(rng.random(count) < ALPHA / (ALPHA + i), i, copied)
    found = measures(labels)
    return found[:, rng.random(count) < np.exp(-BETA * found[1])]


def z_scores(prior_draws, moves, alpha=ALPHA, steps=8000):
    rng = np.random.default_rng(1)
    sites = graph.lattice(np.ones((1, SIDE, SIDE), bool), np.zeros((SITES, 3)), np.full(3, BETA))
    family = families.normal_inverse_wishart(np.zeros(1), STRENGTH, DOF, SCALE * np.eye(1))
    chain = Chain(Posterior(sites, family, Prior(np.log(alpha), 0.0, 1.0, OWN_CLASS)), np.zeros(SITES, int), (2,))
    labels, slots = np.empty((steps, SITES), int), len(chain.state.totals)
    for step in range(steps):
        spread = np.sqrt(SCALE / rng.chisquare(DOF, slots))
        mean, own = rng.normal(0, spread / np.sqrt(STRENGTH)), chain.state.label
        sites.statistics[:] = families.gaussian_statistics(rng.normal(mean[own], spread[own])[None])
        recount(sites, chain.state)
        chain.step(moves)
        labels[step] = chain.state.label
    batches = measures(labels).reshape(3, 25, -1).mean(axis=2)
    variance = batches.var(axis=1, ddof=1) / 25 + prior_draws.var(axis=1) / prior_draws.shape[1]
    return np.abs(batches.mean(axis=1) - prior_draws.mean(axis=1)) / np.sqrt(variance)


TOGETHER = Moves((0, 0.7), ((0, 16), (1, 16), (0.5, 16)))


@pytest.mark.slow
@pytest.mark.parametrize("moves", [Moves((0, 1)), Moves((), ((0, 48),)), Moves((), ((1, 48),)), TOGETHER])
def test_the_moves_keep_the_joint_distribution(prior_draws, moves):
    assert z_scores(prior_draws, moves).max() < 3.5


def test_the_comparison_notices_a_wrong_concentration(prior_draws):
    assert z_scores(prior_draws, TOGETHER, alpha=1.4 * ALPHA, steps=4000).max() > 3.5
