"""What labels choose, what is said of it, and how the model meets other images."""

import numpy as np
import pytest
from helpers import blobs, error, halves, noisy, sparse
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

import segtool
from segtool.errors import SegtoolError


def dabs(truth, each=6, seed=0):
    """Square strokes of up to 7 a side, which stop at their class's boundary."""
    rng, labels = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    for k in np.unique(truth):
        for y, x in rng.permutation(np.argwhere(truth == k))[:each]:
            box = np.s_[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4]
            labels[box][truth[box] == k] = k
    return labels


def grains(seed):
    """Three classes of one mean and spread, which differ in the size of their grain."""
    truth, rng = blobs((192, 192), 3, seed, size=22), np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.standard_normal(truth.shape), size) for size in (0, 1, 2.5)]
    return np.choose(truth - 1, [field / field.std() for field in fields]), truth


@pytest.fixture(scope="module")
def textured():
    pairs = [grains(seed) for seed in range(2)]
    model = segtool.train([image for image, _ in pairs], labels=[dabs(truth, 10) for _, truth in pairs], unlabelled=0)
    image, truth = grains(5)
    return segtool.wavelet_em(image, model=model), truth, pairs


def test_surroundings_are_chosen_and_beat_a_forest_on_local_features(textured):
    result, truth, pairs = textured

    def features(image):
        filtered = [abs(ndimage.gaussian_laplace(image, sigma)) for sigma in (0.7, 1.5, 3)]
        return np.stack([image, *(ndimage.gaussian_filter(f, s) for f in filtered for s in (1, 3))], axis=-1)

    points, labels = (np.array(part) for part in zip(*((features(i), dabs(t, 10)) for i, t in pairs), strict=True))
    forest = RandomForestClassifier(50, random_state=0).fit(points[labels > 0], labels[labels > 0])
    peer = forest.predict(features(grains(5)[0]).reshape(truth.size, -1))
    assert error(result.labels, truth) < min(error(peer, truth.ravel()), 0.08)


def test_stated_confidence_is_near_the_accuracy(textured):
    result, truth, _ = textured
    assert result.probabilities.max(axis=0).mean() == pytest.approx(1 - error(result.labels, truth), abs=0.08)


def test_held_out_scores_are_reported_and_an_unjudged_class_is_named():
    image, truth = grains(0)
    labels = np.where(truth == 3, dabs(truth, 1), dabs(truth, 10))
    report = segtool.wavelet_em(image, labels=labels).report
    first, _, third = report["validation"]["classes"]
    assert 0.8 < first["iou"] <= first["accuracy"] <= 1
    assert third["accuracy"] is None
    assert any("too few strokes to judge class 3" in note for note in report["notes"])


def test_one_stroke_a_class_gives_a_plain_model_and_says_so():
    truth = blobs()
    result = segtool.wavelet_em(noisy(truth, 0.3), labels=dabs(truth, 1))
    assert error(result.labels, truth) < 0.01
    assert "validation" not in result.report
    assert any("too few strokes" in note for note in result.report["notes"])


@pytest.mark.parametrize("option", [{"class_model": "logistic"}, {"features": ["raw", "context"]}])
def test_a_given_option_is_obeyed(option):
    truth = blobs()
    assert option.items() <= segtool.wavelet_em(noisy(truth, 0.3), labels=dabs(truth), **option).report.items()


def test_a_thin_rare_class_neither_swells_nor_vanishes():
    y, x = np.mgrid[:200, :200]
    truth = 1 + ((y + 8 * np.sin(x / 15)) % 50 < 2)
    labels = segtool.wavelet_em(noisy(truth, 0.3), labels=dabs(truth, 12)).labels
    assert np.mean(labels == 2) == pytest.approx(np.mean(truth == 2), rel=0.1)
    assert np.mean(labels[truth == 2] == 2) > 0.88


def exposures(gains, **options):
    truths = [blobs((128, 128), 3, seed) for seed in range(len(gains))]
    images = [gain * 40 * noisy(truth, 0.25) for gain, truth in zip(gains, truths, strict=True)]
    return segtool.train(images, labels=[dabs(truth) for truth in truths], unlabelled=0, **options)


def test_images_are_read_on_their_own_scales_only_if_their_gains_differ():
    truth = blobs((128, 128), 3, 9)
    assert not exposures([1, 1, 1]).reference.normalises
    assert error(segtool.wavelet_em(90 * noisy(truth, 0.25), model=exposures([1, 1.7, 3])).labels, truth) < 0.03


@pytest.mark.parametrize("normalise", [None, "none", "image"])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_an_image_of_one_class_stays_one_class(normalise, k):
    model = exposures([1, 1, 1], normalise=normalise)
    assert error(segtool.wavelet_em(40 * noisy(np.full((96, 96), k), 0.25), model=model).labels, k) < 0.01


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (1 / 255, 0), (1.4, 0), (1, 28), (1, 40), (1, 1000)])
def test_other_units_are_adapted_to(gain, offset):
    truth, model = blobs((128, 128), 3, 9), exposures([1, 1])
    result = segtool.wavelet_em(gain * 40 * noisy(truth, 0.25) + offset, model=model)
    assert error(result.labels, truth) < 0.02
    assert "those that the model was fitted on" in result.report["notes"][0]


def test_an_image_of_one_class_in_other_units_is_refused():
    with pytest.raises(SegtoolError, match="fitted on"):
        segtool.wavelet_em(257 * 40 * noisy(np.full((96, 96), 2), 0.05), model=exposures([1, 1]))


@pytest.mark.parametrize("features", ["texture", "context", "detail"])
def test_named_surroundings_serve_plain_noisy_classes_too(features):
    truth = halves(64, 96)
    assert (
        error(segtool.wavelet_em(noisy(truth, 0.3), labels=sparse(truth, 60), features=features).labels, truth) < 0.05
    )
