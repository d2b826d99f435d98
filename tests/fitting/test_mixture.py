"""The mixture's estimators, each against known parameters or another library."""

from itertools import combinations

import numpy as np
import pytest
from helpers import blobs, cells, noisy
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn.cluster import KMeans

from segtool.fitting.mixture.count import _jarque_bera, class_objectives, one_class_objective
from segtool.fitting.mixture.em import fit_mixture
from segtool.fitting.mixture.noise import denoised, noise_variances
from segtool.fitting.mixture.objective import best_count, objective
from segtool.fitting.mixture.start import Histogram, first_labels, otsu, partitions
from segtool.image.tiles import whole

PICTURE, VOLUME = np.array([0.0, 1, 1]), np.ones(3)


def planes_of(image):
    planes = np.float32(image).reshape(1, -1, *image.shape[-2:])
    return planes, np.ones(planes.shape[1:], bool)


def histogram_of(points):
    return Histogram.of(np.float32(points)[:, None, None], np.ones((1, 1, points.shape[1]), bool))


@pytest.mark.parametrize("sigma", [0.02, 0.3, 3])
@pytest.mark.parametrize(("shape", "near"), [((200, 200), PICTURE), ((24, 64, 64), VOLUME)])
def test_noise_is_measured_past_edges_and_gaps(shape, near, sigma):
    planes, valid = planes_of(noisy(blobs(shape, size=20), sigma))
    valid[..., 10:30, :] = False
    planes[:, ~valid] = 0
    assert noise_variances(planes, valid, near)[0] ** 0.5 == pytest.approx(sigma, rel=0.15)


def test_denoising_beats_the_best_gaussian_blur():
    truth = blobs((200, 200), size=14)
    image = noisy(truth, 0.3)
    ours = np.mean((denoised(*planes_of(image), PICTURE, np.array([0.09]))[0, 0] - truth) ** 2)
    assert ours < 0.7 * min(np.mean((ndimage.gaussian_filter(image, s) - truth) ** 2) for s in (0.7, 1, 1.5, 2, 3))


def test_denoising_keeps_what_noise_cannot_explain():
    lines = 1.0 * (np.indices((60, 60)).sum(axis=0) % 7 == 0)
    np.testing.assert_allclose(denoised(*planes_of(lines), PICTURE, np.array([1e-4]))[0, 0], lines, atol=1e-3)


@given(st.integers(0, 1000), st.floats(0.01, 2))
def test_denoising_keeps_the_mean_ignores_gaps_and_commutes_with_flips(seed, sigma):
    planes, _ = planes_of(noisy(blobs((33, 41), 2, seed, 5), sigma, seed))
    valid, noise = np.random.default_rng(seed).random(planes.shape[1:]) > 0.2, np.array([sigma**2])
    smooth = denoised(planes, valid, PICTURE, noise)
    assert smooth[:, valid].mean() == pytest.approx(planes[:, valid].mean(), abs=1e-4)
    other = denoised(np.where(valid, planes, 7)[..., ::-1, ::-1], valid[..., ::-1, ::-1], PICTURE, noise)
    np.testing.assert_allclose(other[..., ::-1, ::-1][:, valid], smooth[:, valid], atol=1e-3)


@given(st.lists(st.integers(1, 50), min_size=5, max_size=9))
def test_otsus_thresholds_are_the_best_of_all(counts):
    values, counts = np.arange(len(counts)) ** 1.5, np.array(counts, float)

    def within(labels):
        means = np.bincount(labels, counts * values) / np.maximum(np.bincount(labels, counts), 1e-9)
        return np.average((values - means[labels]) ** 2, weights=counts)

    for classes, found in enumerate(otsu(values, counts, 4), 1):
        every = (np.digitize(range(len(values)), cuts) for cuts in combinations(range(1, len(values)), classes - 1))
        assert found.within == pytest.approx(min(map(within, every))) == pytest.approx(within(found.labels))


@pytest.mark.parametrize("seed", range(3))
def test_the_start_is_as_good_as_many_random_ones(seed):
    rng = np.random.default_rng(seed)
    points = (3 * rng.standard_normal((7, 4)))[rng.integers(7, size=3000)] + 0.4 * rng.standard_normal((3000, 4))
    *_, (found, *_) = partitions(histogram_of(points.T), 7)
    assert found.within < 1.03 * KMeans(7, n_init=10, random_state=0).fit(points).inertia_ / len(points)


def test_a_tie_between_two_partitions_is_noticed():
    levels = histogram_of(np.random.default_rng(0).normal(np.arange(6).repeat(400), 0.02)[None])
    assert first_labels(levels, 5)[1]
    assert not first_labels(levels, 6)[1]


@pytest.mark.parametrize("outliers", [0, 200])
def test_em_recovers_a_known_mixture(outliers):
    rng, means, shares = np.random.default_rng(0), np.array([0, 1, 2.5]), [0.6, 0.3, 0.1]
    values = np.r_[rng.normal(rng.choice(means, 20_000, p=shares), 0.3), rng.uniform(5, 8, outliers)]
    points = np.float32(values)[None]
    classes, settled = fit_mixture(points, np.ones(len(values)), np.digitize(values, [0.4, 1.6]))
    assert settled
    np.testing.assert_allclose(classes.means.ravel(), means, atol=0.03)
    np.testing.assert_allclose(classes.covariances.ravel() ** 0.5, 0.3, atol=0.02)
    np.testing.assert_allclose(np.exp(classes.log_weights), shares, atol=0.015)


def test_em_says_when_it_has_not_settled():
    values = np.random.default_rng(0).normal(np.repeat([0, 1, 2], 3000), 0.4)
    start = np.digitize(values, [1.9, 2.1])
    assert not fit_mixture(np.float32(values)[None], np.ones(len(values)), start)[1]


@pytest.mark.parametrize("count", [2, 3, 5, 9])
@pytest.mark.parametrize("blur", [0, 1.5])
def test_the_objective_is_least_at_the_true_count(count, blur):
    planes, valid = planes_of(noisy(ndimage.gaussian_filter(1.0 * blobs((256, 256), count, size=20), blur), 0.2))
    noise = noise_variances(planes, valid, PICTURE)
    assert best_count(class_objectives(denoised(planes, valid, PICTURE, noise), valid, noise, 12)) == count


def test_a_continuum_of_tones_earns_few_classes():
    assert best_count(np.array([9, *(objective(1 / k**2, 1, k) for k in range(2, 25))])) == 2


def test_jarque_bera_is_scipys():
    values = np.random.default_rng(0).gamma(3, size=(1, 5000))
    assert 5000 * _jarque_bera(values) == pytest.approx(stats.jarque_bera(values[0]).statistic, rel=1e-3)


@pytest.mark.parametrize("mottle", [0, 1, 2, 3])
def test_one_class_suits_a_gaussian_field_and_nothing_else(mottle):
    rng = np.random.default_rng(mottle)
    ground = ndimage.gaussian_filter(rng.standard_normal((200, 200)), mottle)
    ground = 0.1 * ground / ground.std() + 0.03 * rng.standard_normal(ground.shape)
    halved = objective(1 - 2 / np.pi, 1, 2)
    ground += 0.3 * np.linspace(-1, 1, 200) ** 2
    empty, held = (
        one_class_objective(*planes_of(own), [whole((1, 200, 200))]) for own in (ground, ground + cells()[0])
    )
    assert empty < halved < held
