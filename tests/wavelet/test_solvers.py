import numpy as np
import pytest
import pywt
from helpers import blobs, brier_over_hard, error, known, noisy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import segtool
from segtool.wavelet.fast import FastSolver
from segtool.wavelet.gem import Frame, GemSolver
from segtool.wavelet.kernels.haar import clipped_details


def evidence_for(truth, sigma):
    image = noisy(truth, sigma).reshape(-1, *truth.shape[-2:])
    return (-((image - np.arange(1, 5)[:, None, None, None]) ** 2) / (2 * sigma**2)).astype(np.float32)


@pytest.mark.parametrize("shape", [(32, 48), (16, 16, 16)])
@pytest.mark.parametrize("levels", [1, 2])
def test_the_tuned_shrinkage_agrees_with_pywavelets(shape, levels):
    field, radii = np.random.default_rng(0).standard_normal(shape), [0.7, 0.2][:levels]
    coarse, *details = pywt.swtn(field, "haar", levels, trim_approx=True, norm=True)
    for level, radius in zip(details, radii[::-1], strict=True):
        share = np.minimum(1, radius / np.sqrt(sum(band**2 for band in level.values())))
        level.update({key: band * share for key, band in level.items()})
    expected = pywt.iswtn([0 * coarse, *details], "haar", norm=True)

    strides = [0, *np.array(field.strides) // 8][-3:]
    margin = 2 * sum(strides)
    flat = np.pad(field.ravel(), margin).astype(np.float32)
    planes, out = np.array([np.full_like(flat, radius) for radius in radii]), np.zeros_like(flat)
    shifts, work = np.outer(2 ** np.arange(levels), strides), np.zeros((2 * levels + 1, len(flat)), np.float32)
    clipped_details(flat, planes, shifts, work, out, np.uint64(margin), np.uint64(margin + field.size))
    inner = (slice(4, -4),) * len(shape)
    np.testing.assert_allclose(out[margin:-margin].reshape(shape)[inner], expected[inner], atol=1e-4)


@pytest.mark.parametrize(("wavelet", "decimated"), [("haar", False), ("haar", True), ("db2", True), ("sym4", False)])
def test_the_objective_of_plain_gem_never_falls(wavelet, decimated):
    evidence = evidence_for(blobs((32, 32), size=4), 0.7).astype(float)
    solver = GemSolver(wavelet, 2, decimated, threshold=0.2, inner=2, iterations=15)
    objective = [
        logsumexp(evidence + np.log(prior), axis=0).sum() - 0.2 * sum(np.abs(band).sum() for band in theta[1:])
        for theta, prior in solver.ascend(evidence, Frame(wavelet, 2, decimated, (2, 3)))
    ]
    assert np.diff(objective).min() > -1e-8
    assert objective[-1] > objective[0] + 10


@pytest.mark.parametrize(("sigma", "most"), [(0.3, 0.002), (0.5, 0.005), (1.0, 0.02), (1.5, 0.045)])
def test_defaults_serve_every_noise_level(sigma, most):
    truth = blobs((256, 256), size=22)
    assert error(segtool.wavelet_em(noisy(truth, sigma), classes=known(sigma)).labels, truth) < most


@pytest.mark.parametrize("sigma", [0.5, 1.0])
def test_probabilities_beat_hard_labels(sigma):
    truth = blobs((320, 320), size=20)
    assert brier_over_hard(segtool.wavelet_em(noisy(truth, sigma), classes=known(sigma)), truth) < 0.85


@pytest.mark.parametrize("solver", ["fast", "gem"])
def test_reordering_classes_only_renames_them(solver):
    image, order = noisy(blobs((64, 64))), np.array([2, 0, 3, 1])
    plain = segtool.wavelet_em(image, classes=known(), solver=solver)
    shuffled = segtool.wavelet_em(image, classes=[known()[k] for k in order], solver=solver)
    np.testing.assert_array_equal(order[shuffled.labels - 1] + 1, plain.labels)
    np.testing.assert_allclose(shuffled.probabilities, plain.probabilities[order], atol=0.01)


@pytest.mark.parametrize("solver", [FastSolver(), GemSolver(levels=2, epsilon=0, iterations=8, threshold=0.3)])
@pytest.mark.parametrize("axis", [2, 3])
def test_opposite_edges_do_not_leak(solver, axis):
    evidence = np.zeros((2, 1, 60, 60), np.float32)
    evidence[0] = 0.1
    changed = evidence.copy()
    np.moveaxis(changed[1], axis - 1, 0)[-2:] = 30
    near_edges = [solver.solve(e).probabilities.take(range(3), axis) for e in (evidence, changed)]
    assert near_edges[1][0].min() > near_edges[0][0].min() - 0.01


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 3), st.sampled_from([1, 2, 5, None]))
def test_any_size_gives_a_valid_result(height, width, bands, classes):
    image = np.random.default_rng(height).random((height, width, bands))
    result = segtool.wavelet_em(image, classes=classes, axes="YXC")
    assert result.labels.shape == (height, width)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(result.probabilities.argmax(axis=0) + 1, result.labels)
    assert 0 <= result.probabilities.min() <= result.probabilities.max() <= 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 3)])
@pytest.mark.parametrize("options", [{}, {"solver": "gem"}, {"solver": "gem", "decimated": True, "wavelet": "db2"}])
def test_the_smallest_images(shape, options):
    assert (segtool.wavelet_em(np.full(shape, 3.0), classes=known(), **options).labels == 3).all()


@pytest.mark.parametrize("sigma", [0.5, 1.0])
def test_tiles_leave_no_seams(sigma):
    evidence = evidence_for(blobs((384, 384), size=25), sigma)
    assert error(FastSolver().solve(evidence).labels, FastSolver(tile=384).solve(evidence).labels) < 0.001


def test_labels_are_identical_for_any_jobs():
    image = noisy(blobs((700, 1100), size=40))
    one, three = (segtool.wavelet_em(image, classes=4, jobs=jobs) for jobs in (1, 3))
    np.testing.assert_array_equal(one.probabilities, three.probabilities)


def test_smoothness_runs_from_pixel_by_pixel_to_coarse():
    image = noisy(blobs((128, 128), size=5), 0.7)
    labels = [segtool.wavelet_em(image, classes=known(0.7), smoothness=s).labels for s in (0, 0.3, 1, 8)]
    lengths = [np.count_nonzero(np.diff(each)) for each in labels]
    assert lengths == sorted(set(lengths), reverse=True)
    assert error(labels[0], np.clip(np.rint(image), 1, 4)) < 0.001


@pytest.mark.parametrize("options", [{"decimated": True}, {"decimated": True, "threshold": 0.4}, {"threshold": 0.5}])
def test_every_form_of_gem_beats_pixel_by_pixel(options):
    truth = blobs((64, 64), size=12)
    assert (
        error(segtool.wavelet_em(noisy(truth), classes=known(), solver="gem", **options).labels, truth) < 0.1
    )  # against 0.22
