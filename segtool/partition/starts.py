"""States for a chain to start from, found by greedy merging under its own posterior."""

import numpy as np

from segtool.partition import graph
from segtool.partition.chain import MOST_CLASSES, Posterior
from segtool.partition.kernels.greedy import merge_greedily


def merged(posterior: Posterior, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Join sites while the posterior rises. `weights` scales the data."""
    sites, prior, count = posterior.graph, posterior.prior, len(posterior.graph.statistics)
    touching, data = graph.touching(sites, np.arange(count), count), sites.statistics * weights
    owners = merge_greedily(posterior.family, data, touching, prior.log_alpha, prior.size_weight, MOST_CLASSES // 2)
    return graph.packed(owners)


def dispersed(posterior: Posterior, rng: np.random.Generator) -> np.ndarray:
    return merged(posterior, weights=rng.lognormal(0, 0.5, (len(posterior.graph.statistics), 1)))
