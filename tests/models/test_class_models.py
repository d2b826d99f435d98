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
from segtool.models import forest
from segtool.models.class_model import PROBABILITY_FLOOR, fit_class_model
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import kmeans, nearest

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
    ours = min(nearest(POINTS, kmeans(POINTS, 6, np.random.default_rng(seed), 30))[1].sum() for seed in range(10))
    assert ours == pytest.approx(KMeans(6, n_init=10, random_state=0).fit(POINTS.T).inertia_, rel=0.02)


def test_the_forest_predicts_as_well_as_scikit_learns():
    seen, unseen = POINTS[:, :1000], POINTS[:, 1000:]
    ours = forest.fit(seen, LABELS[:1000], 3, np.random.default_rng(0), [np.arange(4)] * 100).probabilities(unseen).T
    reference = ExtraTreesClassifier(100, min_samples_leaf=2, class_weight="balanced", random_state=0)
    theirs = reference.fit(seen.T, LABELS[:1000]).predict_proba(unseen.T)
    truth = np.eye(3)[LABELS[1000:]]
    assert ((ours - truth) ** 2).mean() < 1.05 * ((theirs - truth) ** 2).mean()
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.93


def test_votes_are_those_of_a_plain_walk_down_each_tree():
    fitted, points = fit_class_model("forest", POINTS, LABELS, 3, 0), -POINTS[:, :300]
    expected = np.zeros((300, 3))
    for i, point in enumerate(points.T):
        for node in fitted.roots:
            while fitted.child[node] != node:
                node = fitted.child[node] + (point[fitted.feature[node]] > fitted.threshold[node])
            expected[i] += fitted.votes[node] / len(fitted.roots)
    np.testing.assert_allclose(fitted.probabilities(points).T, expected, atol=1e-5)
    assert (fitted.probabilities(points, 5).argmax(axis=0) != expected.argmax(axis=1)).mean() < 0.01


def test_a_tree_splits_only_on_its_own_columns():
    fitted = forest.fit(POINTS, LABELS, 3, np.random.default_rng(0), [np.array([1, 3])])
    assert set(fitted.feature[np.isfinite(fitted.threshold)]) == {1, 3}


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic(classes):
    labels = np.minimum(LABELS, classes - 1)
    expected = LogisticRegression(class_weight="balanced").fit(POINTS.T, labels).predict_proba(POINTS.T)
    np.testing.assert_allclose(
        np.exp(fit_class_model("logistic", POINTS, labels, classes, 0).log_likelihood(POINTS)).T - PROBABILITY_FLOOR,
        expected,
        atol=1e-3,
    )


def test_binned_kernel_density_agrees_with_scipys():
    rng = np.random.default_rng(0)
    points, at = np.r_[rng.normal(-2, 0.5, 900), rng.exponential(1, 2000)][None], np.linspace(-3.5, 4, 60)[None]
    fitted = fit_class_model("kde", points, np.zeros(2900, int), 1, 0)
    np.testing.assert_allclose(np.exp(fitted.log_likelihood(at)[0]), stats.gaussian_kde(points)(at), atol=0.005)


@given(st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 70)), st.sampled_from([0, 5]))
def test_a_pixel_has_the_same_votes_whatever_packet_it_is_in(shape, quorum):
    fitted, points = fit_class_model("forest", POINTS, LABELS, 3, 0), POINTS[:, : np.prod(shape)]
    alone = np.hstack([fitted.probabilities(point[:, None], quorum) for point in points.T])
    np.testing.assert_allclose(fitted.probabilities(points.reshape(4, *shape), quorum).reshape(3, -1), alone, atol=1e-6)
