"""The kernels of the paper's algorithm, against the same algorithm on PyWavelets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segtool.wavelet.gem import Frame, GemSolver


@pytest.mark.parametrize("threshold", ["bayesshrink", 0.2])
@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.sampled_from([0, 0.5, 1, 3]))
def test_every_e_step_gives_pywavelets_prior(threshold, levels, rows, columns, classes, smoothness):
    rng = np.random.default_rng([levels, rows, columns])
    regions = np.kron(rng.standard_normal((classes, 1, rows, columns)), np.ones((2**levels, 2**levels)))
    evidence = 6 * regions + 3 * rng.standard_normal(regions.shape)
    evidence[1:, 0, 0, 0] = -1e6  # a pinned pixel
    solver = GemSolver(levels=levels, threshold=threshold, inner=3, iterations=6, smoothness=smoothness)
    frame = Frame("haar", levels, False, (2, 3))
    priors = list(solver.priors(evidence, frame))
    assert priors[0].dtype == np.float32  # so the kernels did the work
    np.testing.assert_allclose(priors, [prior for _, prior in solver.ascend(evidence, frame)], atol=2e-5)
