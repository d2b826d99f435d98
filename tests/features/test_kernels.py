"""The features' kernels against the library routines that they replace."""

import numpy as np
import pytest
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import color, graph, segmentation, transform

from segtool.features import filters
from segtool.features.colour import lab
from segtool.features.geodesic import distances
from segtool.features.superpixels import superpixels
from segtool.image.moments import Moments
from segtool.image.tiles import Window

RNG = np.random.default_rng(0)


@given(st.tuples(*[st.integers(1, 20)] * 3), st.floats(0.5, 6))
def test_blur(shape, sigma):
    volume = np.random.default_rng(0).random(shape).astype(np.float32)
    np.testing.assert_allclose(
        filters.blur(volume, sigma, sigma), ndimage.gaussian_filter(volume, sigma, truncate=3), atol=1e-5
    )


@pytest.mark.parametrize("factor", [2, 4])
def test_enlarge_whole_and_by_window(factor):
    small = RNG.random((1, 9, 11)).astype(np.float32)
    expected = transform.resize(small, (1, 9 * factor, 11 * factor), order=1, mode="edge")
    np.testing.assert_allclose(filters.enlarge(small, factor, expected.shape[1:]), expected, atol=1e-5)
    window = Window(0, (0, 5, 9), (1, 17, 22))
    np.testing.assert_allclose(filters.enlarge_window(small, factor, window), expected[window.slices], atol=1e-5)


def test_lab():
    rgb = photo() / np.float32(255)
    np.testing.assert_allclose(np.moveaxis(lab(np.moveaxis(rgb, 2, 0)), 0, 2) * 100, color.rgb2lab(rgb), atol=0.1)


def test_geodesic_distances():
    cost, seeds = np.exp(4 * ndimage.gaussian_filter(RNG.standard_normal((50, 60)), 4)), np.zeros((1, 50, 60), bool)
    seeds[0, 20, 10] = True
    np.testing.assert_allclose(
        distances(cost[None], seeds)[0], graph.MCP_Geometric(cost).find_costs([(20, 10)])[0], rtol=0.1
    )


def test_superpixels_are_connected_and_as_uniform_as_slic():
    tones = color.rgb2lab(photo()).transpose(2, 0, 1)[:, None].astype(np.float32) / 20
    index, count = superpixels(tones, np.ones(tones.shape[1:], bool), 400, np.array([0, 1, 1.0]))
    assert all(ndimage.label(index[0] == k)[1] == 1 for k in range(0, count, 7))
    slic = segmentation.slic(photo(), 400, start_label=0)
    ours, theirs = (
        np.trace(Moments.of(tones.reshape(3, -1), x.ravel(), x.max() + 1).scatter.sum(axis=0)) for x in (index, slic)
    )
    assert ours < theirs
