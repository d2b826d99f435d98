"""Walks on the site graph."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from segtool.partition.graph import STAY, from_pairs, walked


@given(st.integers(0, 1000), st.integers(0, 9))
def test_a_walk_is_a_power_of_the_transition_matrix(seed, steps):
    rng = np.random.default_rng(seed)
    weights, values = np.triu(rng.random((7, 7)) * (rng.random((7, 7)) < 0.4), 1), rng.random((7, 3))
    sites = from_pairs(np.array(weights.nonzero()), weights[weights > 0], values)
    both = weights + weights.T
    both += np.diag(both.sum(axis=1) == 0)
    transition = STAY * np.eye(7) + (1 - STAY) * both / both.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(walked(sites, values, steps), np.linalg.matrix_power(transition, steps) @ values, 1e-4)
