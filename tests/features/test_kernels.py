"""The features' kernels against the library routines that they replace."""

import numpy as np
import pytest
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import color, graph, measure, segmentation, transform

from segtool.features import filters
from segtool.features.colour import lab
from segtool.features.geodesic import distances
from segtool.features.superpixels import superpixels
from segtool.image.moments import Moments
from segtool.image.pieces import pieces
from segtool.image.tiles import Window

RNG = np.random.default_rng(0)


@given(st.tuples(*[st.integers(1, 20)] * 3), st.floats(0.5, 6))
def test_blur(shape, sigma):
    volume = np.random.default_rng(0).random(shape).astype(np.float32)
    np.testing.assert_allclose(
        filters.blur(volume, sigma, sigma), ndimage.gaussian_filter(volume, sigma, truncate=3), atol=1e-5
    )


@given(st.tuples(st.integers(1, 4), st.integers(1, 20), st.integers(1, 20)), st.integers(0, 99))
def test_pieces(shape, seed):
    values = np.random.default_rng(seed).integers(3, size=shape).astype(np.uint16)
    ours, theirs = pieces(values, values > 0), measure.label(values, connectivity=3)
    assert len(set(zip(ours.ravel(), theirs.ravel(), strict=True))) == len(np.unique(ours)) == len(np.unique(theirs))


def test_slopes_and_curvatures():
    plane = ndimage.gaussian_filter(RNG.random((30, 40)), 1).astype(np.float32)
    down, across = np.gradient(plane)
    hessians = np.moveaxis(np.array([np.gradient(down), np.gradient(across)]), (0, 1), (2, 3))
    expected = np.array([2 * np.hypot(down, across), *np.moveaxis(4 * np.linalg.eigvalsh(hessians), 2, 0)[::-1]])
    np.testing.assert_allclose(filters.derivatives(plane, 2)[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=1e-5)


@given(st.integers(1, 6), st.integers(1, 9))
def test_moments_of_runs_at_a_large_offset(dimensions, run):
    labels = np.repeat(RNG.permutation(np.arange(60) % 4), run)
    points = (1e5 + RNG.standard_normal((dimensions, len(labels)))).astype(np.float32)
    moments = Moments.of(points, labels, 3)
    for k in range(3):
        own = points[:, labels == k].astype(float)
        np.testing.assert_allclose(moments.mean[k], own.mean(axis=1), rtol=1e-12)
        np.testing.assert_allclose(moments.covariance[k], np.cov(own, bias=True), atol=1e-8)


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
