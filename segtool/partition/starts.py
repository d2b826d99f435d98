"""States for a chain to start from, found by greedy merging under its own posterior."""

from collections.abc import Sequence

import numpy as np

from segtool.partition import families, graph
from segtool.partition.chain import MOST_CLASSES, Posterior
from segtool.partition.kernels.greedy import merge_greedily
from segtool.partition.kernels.state import OWN_CLASS, Family
from segtool.partition.kernels.tables import join_classes

CLUSTERED_REGIONS = 500
RARE_SITES, RARE_SURPRISE = 20, 1.5  # nats for each observation


def merged(posterior: Posterior, labels: np.ndarray | None = None, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Join the classes of `labels`, or else single sites, while the posterior rises. `weights` scales the data."""
    sites, prior = posterior.graph, posterior.prior
    units = np.arange(len(sites.statistics)) if labels is None else graph.packed(labels)
    sizes = np.bincount(units).astype(float)
    totals = sites.statistics if labels is None else graph.totals(sites.statistics, units, len(sizes))
    owners = merge_greedily(
        posterior.family,
        totals * weights,
        sizes,
        graph.touching(sites, units, len(sizes)),
        prior.log_alpha,
        prior.size_weight,
        0 if labels is None else len(sizes),
        MOST_CLASSES // 2,
    )
    return graph.packed(owners)[units]


def dispersed(posterior: Posterior, rng: np.random.Generator) -> np.ndarray:
    return merged(posterior, weights=rng.lognormal(0, 0.5, (len(posterior.graph.statistics), 1)))


def _with_rare_classes(family: Family, parts: np.ndarray, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Give classes to regions that are unlike their own class in every observation, however few those are.

    Total evidence cannot find them: it is as great for a large region that is merely lit differently.
    """
    shares = families.log_shares(family, graph.totals(parts, classes, classes.max() + 1))
    own, weights = families.log_shares(family, parts), parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-12)
    fit = (weights * shares[classes]).sum(axis=1)
    best = np.where(sizes >= RARE_SITES, (weights * own).sum(axis=1), -np.inf)
    while (best - fit).max() > RARE_SURPRISE and classes.max() < MOST_CLASSES // 2:
        new = weights @ own[(best - fit).argmax()]
        joins = new > fit + RARE_SURPRISE / 2
        classes, fit = np.where(joins, classes.max() + 1, classes), np.where(joins, new, fit)
    return graph.packed(classes)


def shared(posterior: Posterior, pieces: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Cluster the regions of several pieces into classes: a few hundred by merging, and the rest one at a time."""
    family, prior = posterior.family, posterior.prior
    firsts = np.cumsum([0, *(regions.max() + 1 for regions in pieces)])
    regions = np.concatenate([own + first for own, first in zip(pieces, firsts, strict=False)])
    parts = graph.totals(posterior.graph.statistics, regions, firsts[-1])
    # Regions are drawn in proportion to their size, so slivers do not crowd out the rest.
    chosen, rest = np.split(np.argsort(rng.exponential(size=len(parts)) / parts.sum(axis=1)), [CLUSTERED_REGIONS])
    log_weight, count = prior.log_alpha if prior.seating == OWN_CLASS else prior.log_gamma, len(chosen)
    share, apart = parts[chosen].sum() / parts.sum(), np.zeros((count, count))
    classes = np.zeros(len(parts), np.int64)
    classes[chosen] = graph.packed(
        merge_greedily(family, parts[chosen], np.ones(count), apart, log_weight * share, 1.0, count, MOST_CLASSES // 2)
    )
    totals = graph.totals(parts[chosen], classes[chosen], MOST_CLASSES)
    tables = np.bincount(classes[chosen], minlength=MOST_CLASSES)
    classes[rest] = join_classes(family, totals, tables, parts[rest], log_weight)
    return _with_rare_classes(family, parts, classes, np.bincount(regions))[regions]
