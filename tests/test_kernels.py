"""Each kernel that stands in for a library routine, against that routine."""

import numpy as np
import pytest
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage import color, graph, segmentation, transform
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from segtool.features import filters
from segtool.features.colour import lab
from segtool.features.superpixels import superpixels
from segtool.models.classifiers import PROBABILITY_FLOOR, Forest, fit_logistic
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import kmeans, nearest
from segtool.models.mixture import fit_mixtures
from segtool.models.moments import Moments
from segtool.partition.graph import STAY, from_pairs, walked
from segtool.tiles import Window
from segtool.wavelet.geodesic import distances

RNG = np.random.default_rng(0)
POINTS = RNG.standard_normal((4, 1500)).astype(np.float32)
LABELS = (POINTS[0] > 0).astype(int) + (POINTS[1] * POINTS[2] > 0.3)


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


def test_gaussian_densities():
    moments = Moments.of(POINTS, LABELS, 3)
    expected = [
        stats.multivariate_normal(m, c).logpdf(POINTS.T) for m, c in zip(moments.mean, moments.covariance, strict=True)
    ]
    np.testing.assert_allclose(
        Gaussians(moments.mean, moments.covariance, np.zeros(3)).log_likelihood(POINTS), expected, rtol=1e-4
    )


@given(st.integers(0, 1500))
def test_moments_join_exactly_at_a_large_offset(cut):
    points = POINTS.astype(float) + 1e9
    joined = Moments.of(points[:, :cut], LABELS[:cut], 3).joined(
        Moments.weighted(points[:, cut:], np.eye(3)[:, LABELS[cut:]])
    )
    np.testing.assert_allclose(joined.covariance[1], np.cov(POINTS[:, LABELS == 1], bias=True), atol=1e-5)


def test_kmeans():
    ours = nearest(POINTS, kmeans(POINTS, 6, RNG, rounds=30, starts=3))[1].sum()
    assert ours == pytest.approx(KMeans(6, n_init=3, random_state=0).fit(POINTS.T).inertia_, rel=0.02)


def test_forest():
    estimator = ExtraTreesClassifier(7, min_samples_leaf=3, random_state=0).fit(POINTS.T, LABELS)
    unseen = RNG.standard_normal((4, 700)).astype(np.float32)
    np.testing.assert_allclose(
        Forest.from_estimator(estimator, np.ones(3)).probabilities(unseen).T,
        estimator.predict_proba(unseen.T),
        atol=1e-6,
    )


def test_stopping_at_a_quorum_keeps_the_forests_labels():
    forest = Forest.from_estimator(
        ExtraTreesClassifier(24, min_samples_leaf=3, random_state=0).fit(POINTS.T, LABELS), np.ones(3)
    )
    np.testing.assert_array_equal(
        forest.probabilities(-POINTS, 5).argmax(axis=0), forest.probabilities(-POINTS).argmax(axis=0)
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic(classes):
    labels = np.minimum(LABELS, classes - 1)
    expected = LogisticRegression(class_weight="balanced").fit(POINTS.T, labels).predict_proba(POINTS.T)
    np.testing.assert_allclose(
        np.exp(fit_logistic(POINTS, labels, classes).log_likelihood(POINTS)).T - PROBABILITY_FLOOR, expected, atol=1e-3
    )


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


@given(st.integers(0, 1000), st.integers(0, 9))
def test_a_walk_is_a_power_of_the_transition_matrix(seed, steps):
    rng = np.random.default_rng(seed)
    weights, values = np.triu(rng.random((7, 7)) * (rng.random((7, 7)) < 0.4), 1), rng.random((7, 3))
    sites = from_pairs(np.array(weights.nonzero()), weights[weights > 0], values)
    both = weights + weights.T
    both += np.diag(both.sum(axis=1) == 0)
    transition = STAY * np.eye(7) + (1 - STAY) * both / both.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(walked(sites, values, steps), np.linalg.matrix_power(transition, steps) @ values, 1e-4)


def test_binned_kernel_density_agrees_with_scipys():
    rng = np.random.default_rng(0)
    points, at = np.r_[rng.normal(-2, 0.5, 900), rng.exponential(1, 2000)][None], np.linspace(-3.5, 4, 60)[None]
    fitted = fit_mixtures(points, np.zeros(2900, int), 1, rng, kde=True)
    np.testing.assert_allclose(np.exp(fitted.log_likelihood(at)[0]), stats.gaussian_kde(points)(at), atol=0.005)
