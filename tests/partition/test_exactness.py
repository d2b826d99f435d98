"""The sampler against the posterior enumerated in full, from formulas that share no code with it."""

import itertools
from collections import Counter
from functools import cache

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, multigammaln

from segtool.partition import families, graph
from segtool.partition.chain import Chain, Moves, Posterior
from segtool.partition.kernels.state import MANY_TABLES, ONE_TABLE, OWN_CLASS, Prior

ALPHA, GAMMA, BETA, TOLERANCE = 1.3, 0.8, 0.7, 0.02
SPLITS = (0, 16), (1, 16), (0.5, 16)
GREY = np.array([[0.1, 0.4, 2.0, 0.3, 1.6, 2.2]])
TWO_BANDS = np.array([GREY[0], [1.0, 0.7, -0.4, 1.3, 0.2, -0.9]])
COUNTS = np.array(
    [[3, 0, 1, 2, 0], [2, 1, 0, 1, 1], [0, 3, 1, 0, 2], [2.5, 0, 0.5, 2, 0], [0, 2, 2, 1, 1], [0, 1, 3, 0, 2]]
)
MASSES = np.array([0.6, 0.9, 0.5]), np.array([0.7, 1.2])


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [(items[0],), *rest]
        for i in range(len(rest)):
            yield [*rest[:i], (items[0], *rest[i]), *rest[i + 1 :]]


def gaussian(points, temper=1.0):
    d, strength, dof, scale = len(points), 0.2, len(points) + 2, 0.6 * np.eye(len(points))

    @cache
    def log_marginal(members):
        x, n = points[:, members], temper * len(members)
        gap = x.mean(axis=1) - 1
        posterior = scale + n * np.cov(x, bias=True).reshape(d, d) + strength * n / (strength + n) * np.outer(gap, gap)
        return (
            multigammaln((dof + n) / 2, d)
            - multigammaln(dof / 2, d)
            + dof / 2 * np.linalg.slogdet(scale)[1]
            - (dof + n) / 2 * np.linalg.slogdet(posterior)[1]
            + d / 2 * np.log(strength / (strength + n) / np.pi**n)
        )

    family = families.normal_inverse_wishart(np.ones(d), strength, dof, scale)
    return families.gaussian_statistics(points, temper), family, log_marginal


def histograms():
    @cache
    def log_marginal(members):
        spans = zip(MASSES, np.split(COUNTS[list(members)].sum(axis=0), [3]), strict=True)
        return sum(
            (gammaln(m + n) - gammaln(m)).sum() + gammaln(m.sum()) - gammaln(m.sum() + n.sum()) for m, n in spans
        )

    return COUNTS.astype(float), families.dirichlet_multinomial(*MASSES), log_marginal


LIKELIHOODS = {
    "grey": lambda: gaussian(GREY),
    "tempered": lambda: gaussian(GREY, 0.5),
    "two bands": lambda: gaussian(TWO_BANDS),
    "histograms": histograms,
}


def enumerate_states(groups, seating, rho):
    """Every assignment of classes, with its log prior less the Potts term."""
    for seated in itertools.product(*(partitions(group) for group in groups)):
        tables = [(g, table) for g, own in enumerate(seated) for table in own]
        prior = sum(np.log(ALPHA) + rho * gammaln(len(table)) for _, table in tables)
        for menu in [[(table,) for table in tables]] if seating == OWN_CLASS else partitions(tables):
            if seating == ONE_TABLE and any(len({g for g, _ in dish}) < len(dish) for dish in menu):
                continue
            top = sum(np.log(GAMMA) + gammaln(len(dish)) for dish in menu) - gammaln(len(tables) + GAMMA)
            yield [sum((table for _, table in dish), ()) for dish in menu], prior + top * (seating != OWN_CLASS)


def summarise(labellings, weights):
    labellings, weights = np.array(labellings), np.array(weights) / np.sum(weights)
    counts = np.bincount([len(set(row)) for row in labellings], weights, 7)
    return np.r_[counts, np.tensordot(weights, labellings[:, :, None] == labellings[:, None], 1).ravel()]


def exact(log_marginal, pairs, groups, seating, rho, beta=BETA):
    labellings, logs = [], []
    for classes, prior in enumerate_states(groups, seating, rho):
        labels = [next(k for k, members in enumerate(classes) if i in members) for i in range(6)]
        potts = beta * sum(labels[i] == labels[j] for i, j in pairs)
        labellings.append(labels)
        logs.append(prior + potts + sum(log_marginal(tuple(sorted(members))) for members in classes))
    return summarise(labellings, np.exp(logs - logsumexp(logs)))


def sampled(sites, family, seating, rho, deltas, splits=SPLITS, sweeps=24_000, redraw_every=2, start=(0,) * 6):
    posterior = Posterior(sites, family, Prior(np.log(ALPHA), np.log(GAMMA), float(rho), seating))
    chain, moves, seen = Chain(posterior, np.array(start), (1,)), Moves(deltas, splits, redraw_every), Counter()
    for _ in range(sweeps):
        chain.step(moves)
        seen[tuple(chain.state.label.tolist())] += 1
    return summarise(list(seen), list(seen.values()))


GRID = [(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5)]
ROWS = GRID[:4]


def grid(statistics, diagonals=False):
    return graph.lattice(np.ones((1, 2, 3), bool), statistics, np.full(3, BETA), diagonals)


@pytest.mark.parametrize(
    ("likelihood", "deltas", "rho", "splits"),
    [
        ("grey", (0,), 1, ()),
        ("grey", (0.5,), 1, SPLITS),
        ("grey", (), 1, ((0, 48),)),
        ("two bands", (), 0.3, ((1, 48),)),
        ("histograms", (), 0.5, ((0.5, 48),)),
        ("grey", (1,), 0.3, ()),
        ("grey", (2,), 1, SPLITS),
        ("tempered", (0, 0, 1), 0.1, SPLITS),
        ("two bands", (0.5,), 1, ()),
        ("two bands", (1,), 0.5, SPLITS),
        ("histograms", (0, 1), 1, ()),
        ("histograms", (0.5,), 0.2, SPLITS),
    ],
)
def test_dp_mrf_matches_enumeration(likelihood, deltas, rho, splits):
    statistics, family, log_marginal = LIKELIHOODS[likelihood]()
    truth = exact(log_marginal, GRID, [tuple(range(6))], OWN_CLASS, rho)
    assert np.abs(sampled(grid(statistics), family, OWN_CLASS, rho, deltas, splits) - truth).max() < TOLERANCE


@pytest.mark.parametrize("seating", [OWN_CLASS, ONE_TABLE])
def test_the_shortcut_for_sites_inside_a_class_keeps_the_posterior(seating):
    # Strong bonds and a sharp divide are what let sites take it.
    statistics, family, log_marginal = gaussian(np.array([[0.0, 0.1, 0.2, 4.0, 4.1, 4.3]]))
    pairs = [*ROWS, (2, 3)]
    sites = graph.from_pairs(np.array(pairs).T, np.full(5, 1.5), statistics)
    truth = exact(log_marginal, pairs, [tuple(range(6))], seating, 0.1, beta=1.5)
    assert np.abs(sampled(sites, family, seating, 0.1, (0, 0, 0, 1)) - truth).max() < TOLERANCE


def test_eight_neighbours_match_enumeration():
    statistics, family, log_marginal = gaussian(GREY)
    truth = exact(log_marginal, [*GRID, (0, 4), (1, 3), (1, 5), (2, 4)], [tuple(range(6))], OWN_CLASS, 1)
    assert np.abs(sampled(grid(statistics, True), family, OWN_CLASS, 1, (0.5,)) - truth).max() < TOLERANCE


@pytest.mark.parametrize(
    ("likelihood", "deltas", "rho", "seating", "groups"),
    [
        ("grey", (0.5,), 1, MANY_TABLES, [0, 1]),
        ("grey", (0, 1), 1, MANY_TABLES, [0, 0]),
        ("two bands", (1,), 0.4, MANY_TABLES, [0, 1]),
        ("histograms", (0, 2), 1, MANY_TABLES, [0, 1]),
        ("grey", (0, 0, 1), 0.1, ONE_TABLE, [0, 1]),
        ("histograms", (0.5,), 0.5, ONE_TABLE, [0, 0]),
    ],
)
def test_hdp_matches_enumeration(likelihood, deltas, rho, seating, groups):
    statistics, family, log_marginal = LIKELIHOODS[likelihood]()
    images = [graph.lattice(np.ones((1, 1, 3), bool), half, np.full(3, BETA)) for half in np.split(statistics, 2)]
    truth = exact(log_marginal, ROWS, [(0, 1, 2), (3, 4, 5)] if groups[1] else [tuple(range(6))], seating, rho)
    assert np.abs(sampled(graph.concatenate(images, groups), family, seating, rho, deltas) - truth).max() < TOLERANCE


@pytest.mark.parametrize("splits", [((0, 48),), ((0.6, 48),)])
def test_splits_and_merges_alone_keep_hdps_posterior(splits):
    statistics, family, log_marginal = gaussian(GREY)
    images = [graph.lattice(np.ones((1, 1, 3), bool), half, np.full(3, BETA)) for half in np.split(statistics, 2)]
    truth = exact(log_marginal, ROWS, [(0, 1, 2), (3, 4, 5)], ONE_TABLE, 0.4)
    found = sampled(graph.concatenate(images, [0, 1]), family, ONE_TABLE, 0.4, (), splits, redraw_every=0)
    assert np.abs(found - truth).max() < TOLERANCE


@pytest.mark.parametrize(("splits", "redraw_every"), [(((0, 48),), 0), ((), 1)])
def test_each_move_on_whole_tables_keeps_the_top_levels_posterior(splits, redraw_every):
    # With every site held at a table of its own, the top level is a Dirichlet process of concentration gamma.
    statistics, family, log_marginal = gaussian(GREY)
    states = list(partitions(tuple(range(6))))
    labellings = [[next(k for k, own in enumerate(state) if i in own) for i in range(6)] for state in states]
    logs = [
        sum(np.log(GAMMA) + gammaln(len(own)) + log_marginal(own) for own in state)
        + BETA * sum(labels[i] == labels[j] for i, j in GRID)
        for state, labels in zip(states, labellings, strict=True)
    ]
    found = sampled(grid(statistics), family, MANY_TABLES, 1, (), splits, redraw_every=redraw_every, start=range(6))
    assert np.abs(found - summarise(labellings, np.exp(logs - logsumexp(logs)))).max() < TOLERANCE


def test_the_comparison_fails_when_a_term_is_removed():
    statistics, family, log_marginal = gaussian(GREY)
    truth = exact(log_marginal, GRID, [tuple(range(6))], OWN_CLASS, 1)
    without_size_term = sampled(grid(statistics), family, OWN_CLASS, 0, (0.5,), sweeps=5000)
    assert np.abs(without_size_term - truth).max() > 3 * TOLERANCE


def test_the_traced_log_posterior_is_the_stated_one():
    statistics, family, log_marginal = gaussian(TWO_BANDS)
    chain = Chain(
        Posterior(grid(statistics), family, Prior(np.log(ALPHA), 0.0, 0.5, OWN_CLASS)), np.zeros(6, int), (0,)
    )
    for _ in range(50):
        traced, count = chain.step(Moves((0.5,), SPLITS))
        labels = chain.state.label
        classes = [tuple(np.flatnonzero(labels == k)) for k in set(labels)]
        stated = sum(np.log(ALPHA) + 0.5 * gammaln(len(c)) + log_marginal(c) for c in classes)
        assert traced == pytest.approx(stated + BETA * sum(labels[i] == labels[j] for i, j in GRID), abs=1e-4)
        assert count == len(classes)
