"""Class models against scipy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from segtool.image.moments import Moments
from segtool.models.class_model import PROBABILITY_FLOOR, Forest, fit_logistic
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import kmeans, nearest
from segtool.models.mixture import fit_mixtures

RNG = np.random.default_rng(0)


POINTS = RNG.standard_normal((4, 1500)).astype(np.float32)


LABELS = (POINTS[0] > 0).astype(int) + (POINTS[1] * POINTS[2] > 0.3)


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
    ours = nearest(POINTS, kmeans(POINTS, 6, np.random.default_rng(0), rounds=30, starts=10))[1].sum()
    assert ours == pytest.approx(KMeans(6, n_init=10, random_state=0).fit(POINTS.T).inertia_, rel=0.02)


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


def test_binned_kernel_density_agrees_with_scipys():
    rng = np.random.default_rng(0)
    points, at = np.r_[rng.normal(-2, 0.5, 900), rng.exponential(1, 2000)][None], np.linspace(-3.5, 4, 60)[None]
    fitted = fit_mixtures(points, np.zeros(2900, int), 1, rng, kde=True)
    np.testing.assert_allclose(np.exp(fitted.log_likelihood(at)[0]), stats.gaussian_kde(points)(at), atol=0.005)
