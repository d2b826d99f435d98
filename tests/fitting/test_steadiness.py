"""The same answer every time, and a note where another is nearly as good."""

import numpy as np
import pytest
from helpers import blobs, cells, error, halves, matched_error, noisy, photo
from scipy import ndimage

import segtool

IMAGES = {"coffee": photo(), "galaxies": photo("galaxies.png"), "cells": cells()[0]}


@pytest.mark.parametrize("classes", [3, None])
@pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
def test_a_flip_or_a_crop_moves_few_pixels_and_a_seed_none(image, classes):
    def labels(view, **options):
        return segtool.wavelet_em(view, classes=classes, **options).labels

    first = labels(image)
    assert first.max() > 1
    np.testing.assert_array_equal(labels(image, seed=1), first)
    assert matched_error(labels(image[:, ::-1])[:, ::-1], first) < 0.03
    assert matched_error(labels(image[3:, 3:]), first[3:, 3:]) < 0.03


def test_the_seed_does_not_choose_a_large_images_tiles():
    image = np.tile(photo()[..., 1], (3, 3))
    first, second = (segtool.wavelet_em(image, classes=3, seed=seed).labels for seed in (0, 1))
    np.testing.assert_array_equal(first, second)


def test_single_grey_levels_are_not_classes():
    image, inside = cells()
    ground = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(image.shape), 1)
    result = segtool.wavelet_em(np.rint(6 + 3 * ground + 40 * image).astype(np.uint8))
    assert len(result.classes) <= 3
    assert np.mean(result.labels[~ndimage.binary_dilation(inside, iterations=3)] == 1) > 0.99


def test_a_close_count_gets_a_note_and_a_clear_one_none():
    truth = blobs((128, 128), 3, size=12)
    gaps = np.r_[0, np.linspace(0.04, 0.16, 25), 0.5]
    results = [segtool.wavelet_em(noisy(np.array([0, 0, 3, 3 + gap])[truth], 0.1)) for gap in gaps]
    assert [len(results[end].classes) for end in (0, -1)] == [2, 3]
    assert not results[0].report["notes"] and not results[-1].report["notes"]
    assert any("about as well" in note for result in results for note in result.report["notes"])


def test_a_fit_that_did_not_converge_says_so(monkeypatch):
    monkeypatch.setattr("segtool.fitting.mixture.spatial.ROUNDS", 1)
    report = segtool.wavelet_em(noisy(blobs(), 1.5), classes=4).report
    assert not report["converged"] and "did not converge" in report["notes"][0]


def test_two_classes_are_found_under_noise_three_times_their_contrast():
    truth = blobs((160, 160), 2, size=20)
    assert error(segtool.wavelet_em(noisy(truth, 3), classes=2).labels, truth) < 0.08


def test_the_samplers_count_passes_through_doubt_as_contrast_falls():
    reports = [segtool.dp_mrf(noisy(gap * halves(96, 96), 1)).report for gap in (1.5, 0.6, 0.4, 0.35, 0.3, 0.2, 0)]
    two = [report["k_posterior"].get("2", 0) for report in reports]
    assert two[0] > 0.95 and two[-1] < 0.05 and (np.diff(two) < 0.1).all()
    doubtful = [report for report, share in zip(reports, two, strict=True) if 0.25 < share < 0.75]
    assert doubtful and all("in doubt" in report["notes"][0] for report in doubtful)
