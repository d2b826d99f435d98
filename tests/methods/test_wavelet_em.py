import numpy as np
import pytest
from helpers import blobs, cells, error, halves, known, matched_error, noisy, photo, sparse
from scipy.special import softmax

import segtool
from segtool import SegtoolError

TRUTH = blobs((160, 160), size=14)


def stripes():
    y, x = np.mgrid[:192, :192]
    truth = blobs((192, 192), 2, size=30)
    return np.where(truth == 1, np.sin(x * 1.2), np.sin(y * 0.9)) + noisy(0 * truth, 0.3), truth


@pytest.mark.parametrize(("sigma", "most"), [(0.5, 0.008), (1.0, 0.03)])
def test_unsupervised_finds_the_classes_dark_to_bright(sigma, most):
    result = segtool.wavelet_em(noisy(TRUTH, sigma), classes=4)
    assert error(result.labels, TRUTH) < most
    np.testing.assert_allclose([c["mean"][0] for c in result.classes], [1, 2, 3, 4], atol=0.05 * sigma)


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_the_number_of_classes_is_chosen(count):
    assert len(segtool.wavelet_em(noisy(blobs((192, 192), count, size=16))).classes) == count


@pytest.mark.parametrize("seed", range(3))
def test_a_small_class_is_counted(seed):
    truth = halves(200, 200).copy()
    truth[20:32, 20:32] = 3
    assert error(segtool.wavelet_em(noisy(truth, seed=seed)).labels, truth) < 0.002


@pytest.mark.parametrize("features", ["texture", "colour,texture", "context", "spectral"])
def test_more_features_than_pixels(features):
    assert segtool.wavelet_em(photo()[:9:3, :6:3], features=features).labels.min() == 1


@pytest.mark.parametrize("features", ["auto", "texture"])
def test_a_picture_with_every_other_row_left_out(features):
    mask = np.broadcast_to(np.arange(len(photo()))[:, None] % 2, photo().shape[:2])
    labels = segtool.wavelet_em(photo(), classes=3, features=features, mask=mask).labels
    assert (labels[::2] == 0).all() and set(np.unique(labels[1::2])) == {1, 2, 3}


def test_a_photograph_gets_a_handful_of_classes():
    assert 2 <= len(segtool.wavelet_em(photo()).classes) <= 9


def test_full_covariances_tell_classes_with_equal_means_apart():
    truth, rng = halves(80, 90), np.random.default_rng(0)
    covariances = [[[1, 0.9], [0.9, 1]], [[1, -0.9], [-0.9, 1]]]
    image = np.where(truth[..., None] == 1, *(rng.multivariate_normal([0, 0], c, truth.shape) for c in covariances))
    assert (
        error(segtool.wavelet_em(image, classes=[{"mean": [0, 0], "covariance": c} for c in covariances]).labels, truth)
        < 0.005
    )
    learned = segtool.wavelet_em(image, labels=sparse(truth, 100))
    np.testing.assert_allclose([c["covariance"] for c in learned.classes], covariances, atol=0.1)


def test_one_labelled_pixel_a_class_is_enough_and_ids_survive():
    ids = np.array([0, 700, 3, 256, 9])
    result = segtool.wavelet_em(noisy(TRUTH), labels=ids[sparse(TRUTH, 1)])
    assert error(result.labels, ids[TRUTH]) < 0.01


@pytest.mark.parametrize(
    "options", [{}, {"classes": known()}, {"classes": known(), "solver": "gem"}, {"connected": True}]
)
def test_labelled_pixels_keep_their_label_against_the_evidence(options):
    truth = TRUTH[:96, :96] if len(np.unique(TRUTH[:96, :96])) == 4 else TRUTH
    labels = sparse(truth, 5)
    labels.flat[np.flatnonzero(truth == 1)[100]] = 4
    result = segtool.wavelet_em(noisy(truth), labels=labels, **options)
    np.testing.assert_array_equal(result.labels[labels > 0], labels[labels > 0])


@pytest.mark.parametrize("class_model", ["gaussian", "mixture", "kde", "logistic", "forest"])
def test_every_class_model_learns_and_survives_saving(class_model):
    image = noisy(TRUTH, 0.4)
    model = segtool.train([image], labels=[sparse(TRUTH, 150)], unlabelled=0, class_model=class_model)
    segtool.save_model("m.segmodel", model)
    direct, saved = (segtool.wavelet_em(noisy(TRUTH, 0.4, 1), model=m) for m in (model, "m.segmodel"))
    assert error(direct.labels, TRUTH) < 0.05
    np.testing.assert_array_equal(saved.probabilities, direct.probabilities)


def test_a_region_that_the_classifier_doubts_stays_doubtful():
    # Of the two examples with the middle tone, one is of each class.
    tones = np.repeat([[1.0, 2.0, 2.0, 3.0]], 60, axis=1).repeat(60, axis=0)
    labels = np.repeat([[1, 1, 2, 2]], 60, axis=1).repeat(60, axis=0)
    model = segtool.train([noisy(tones, 0.05)], labels=[labels], class_model="logistic", features="raw")
    result = segtool.wavelet_em(noisy(np.repeat([[1.0, 2.1]], 90, axis=1).repeat(90, axis=0), 0.05, 1), model=model)
    np.testing.assert_array_equal(result.probabilities.argmax(axis=0) + 1, result.labels)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-5)
    assert result.probabilities[1, :, 100:].max() < 0.9 < 0.95 < result.probabilities[0, :, :80].min()


def test_a_mixture_describes_a_class_of_two_tones():
    truth = halves(64, 90)
    image = noisy(np.where(truth == 1, 0, np.random.default_rng(0).choice([-2, 2], truth.shape)), 0.4)
    assert error(segtool.wavelet_em(image, labels=sparse(truth, 200), class_model="mixture").labels, truth) < 0.002


def test_scores_are_regularised_in_either_layout():
    scores = softmax(-2 * (noisy(TRUTH) - np.arange(1, 5)[:, None, None]) ** 2, axis=0)
    first = segtool.wavelet_em(noisy(TRUTH), scores=scores)
    assert error(first.labels, TRUTH) < 0.01 < 0.2 < error(scores.argmax(axis=0) + 1, TRUTH)
    assert (
        error(
            segtool.wavelet_em(noisy(TRUTH), scores=np.moveaxis(scores * 255, 0, 2).round().astype("u1")).labels,
            first.labels,
        )
        < 0.001
    )
    with pytest.raises(SegtoolError, match="logits"):
        segtool.wavelet_em(noisy(TRUTH), scores=scores - 0.5)


def test_connected_keeps_a_lookalike_out_of_the_object():
    shapes, labels = np.zeros((100, 200)), np.zeros((100, 200), int)
    shapes[30:70, 20:60] = shapes[30:70, 140:180] = 1
    labels[50, 30:50], labels[10, 10:190], labels[90, 100:190], labels[10:90, 100] = 1, 2, 2, 2
    plain, connected = (
        segtool.wavelet_em(noisy(shapes, 0.35), labels=labels, connected=c).labels for c in (False, True)
    )
    assert plain[50, 160] == connected[35, 25] == 1
    assert connected[50, 160] == 2


def test_connected_drops_a_nearby_patch_but_keeps_a_hole():
    shapes, labels = np.zeros((100, 160)), np.zeros((100, 160), int)
    shapes[20:80, 20:80], shapes[40:60, 45:65], shapes[35:65, 90:115] = 1, 0, 1
    labels[25:75, 30], labels[3, 10:150], labels[96, 10:150] = 1, 2, 2
    found = segtool.wavelet_em(noisy(shapes, 0.2), labels=labels, connected=True).labels == 1
    assert found[22:38, 22:78].all() and not found[:, 85:].any() and not found[50, 55]


def test_texture_features_part_equal_greys():
    image, truth = stripes()
    assert matched_error(segtool.wavelet_em(image, classes=2, features="texture").labels, truth) < 0.06


def test_many_bands_are_reduced():
    rng = np.random.default_rng(0)
    image = 0.3 * rng.standard_normal((5, 60))[TRUTH] + rng.standard_normal((*TRUTH.shape, 60))
    result = segtool.wavelet_em(image, classes=4, axes="YXC")
    assert result.report["features"] == ["spectral"]
    assert matched_error(result.labels, TRUTH) < 0.003
    assert len(result.classes[0]["mean"]) == 60


@pytest.mark.parametrize("sign", [1, -1])
def test_dim_cells_are_found_beside_bright_ones(sign):
    image, inside = cells()
    result = segtool.wavelet_em(sign * image, classes=2)
    found = result.labels == (2 if sign > 0 else 1)
    assert 2 * (found & inside).sum() / (found.sum() + inside.sum()) > 0.85


def test_a_reports_classes_serve_as_known_classes_even_when_singular():
    image = np.dstack([noisy(TRUTH)] * 2 + [np.full(TRUTH.shape, 7)])
    found = segtool.wavelet_em(image, classes=4)
    assert error(segtool.wavelet_em(image, classes=found.classes).labels, found.labels) < 0.002


def test_an_empty_class_is_reported_and_a_weight_shifts_the_balance():
    result = segtool.wavelet_em(noisy(halves()), classes=[*known(classes=2), {"mean": 90, "std": 1, "name": "absent"}])
    assert (result.classes[2]["pixels"], result.classes[2]["mean"], result.classes[2]["name"]) == (0, [90], "absent")
    tied = [{"mean": 1, "std": 1}, {"mean": 2, "std": 1, "weight": 0.9}]
    assert (segtool.wavelet_em(np.full((9, 9), 1.45), classes=tied).labels == 2).all()


def test_a_trained_model_leaves_an_empty_well_as_one_class():
    model = segtool.train([cells(seed)[0] for seed in range(3)], classes=2)
    assert (segtool.wavelet_em(noisy(np.zeros((90, 90)), 0.01), model=model).labels == 1).all()
