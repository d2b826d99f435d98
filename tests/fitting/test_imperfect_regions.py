"""Flat regions as instruments and file formats really deliver them."""

import io

import numpy as np
import pytest
from helpers import blobs, error, halves, matched_error, noisy, sparse
from PIL import Image
from scipy import ndimage

import segtool

TRUTH = blobs((192, 192), size=18)


def jpeg(levels, quality):
    stream = io.BytesIO()
    Image.fromarray(np.clip(30 + 40 * levels, 0, 255).astype(np.uint8)).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


def white(rng):
    return rng.standard_normal(TRUTH.shape)


FLAWS = {
    "strong noise": (lambda rng: TRUTH + 1.5 * white(rng), 0.06),
    "faint noise": (lambda rng: TRUTH + 0.05 * white(rng), 0.0001),
    "correlated noise": (lambda rng: TRUTH + ndimage.gaussian_filter(white(rng), 0.8), 0.045),
    "noisy JPEG": (lambda rng: jpeg(TRUTH + 0.5 * white(rng), 50), 0.015),
    "clean JPEG": (lambda rng: jpeg(1.0 * TRUTH, 85), 0.025),
    "anti-aliasing": (lambda rng: ndimage.gaussian_filter(1.0 * TRUTH, 0.6), 0.02),
    "blur": (lambda rng: ndimage.gaussian_filter(1.0 * TRUTH, 1.5) + 0.2 * white(rng), 0.06),
    "uneven light": (lambda rng: TRUTH + 0.4 * white(rng) + np.linspace(-0.3, 0.3, 192), 0.015),
    "heavy tails": (lambda rng: TRUTH + 0.25 * rng.standard_t(4, TRUTH.shape), 0.02),
    "radar speckle": (lambda rng: 3.0**TRUTH * rng.exponential(size=TRUTH.shape), 0.04),
}


@pytest.mark.slow
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("method", ["wavelet_em", "dp_mrf", "labels"])
def test_a_flaw_earns_no_class_of_its_own(flaw, method):
    make, most = FLAWS[flaw]
    image = make(np.random.default_rng(0))
    result = (
        segtool.wavelet_em(image, labels=sparse(TRUTH, 20)) if method == "labels" else getattr(segtool, method)(image)
    )
    assert len(result.classes) == 4
    assert error(result.labels, TRUTH) < most


@pytest.mark.parametrize("seed", range(4))
def test_a_jpegs_blocks_of_hue_earn_no_class(seed):
    rng, stream = np.random.default_rng(seed), io.BytesIO()
    colours = np.array([[70, 150, 120], [110, 160, 90], [185, 100, 110], [140, 110, 160]]) + rng.uniform(
        -15, 15, (4, 3)
    )
    picture = np.clip(colours[TRUTH - 1] + rng.normal(0, 20, (*TRUTH.shape, 3)), 0, 255).astype(np.uint8)
    Image.fromarray(picture).save(stream, "JPEG", quality=75)
    result = segtool.wavelet_em(np.asarray(Image.open(stream)))
    assert len(result.classes) == 4
    assert matched_error(result.labels, TRUTH) < 0.05


def test_classes_that_differ_only_in_their_noise():
    truth = blobs((160, 160), 2, size=20)
    result = segtool.dp_mrf(3.0**truth * np.random.default_rng(0).standard_normal(truth.shape))
    assert len(result.classes) == 2
    assert min(error(result.labels, truth), error(3 - result.labels, truth)) < 0.015


@pytest.mark.parametrize("sigma", [0, 0.1])
@pytest.mark.parametrize("width", [1, 3])
def test_thin_lines_are_a_class(width, sigma):
    truth = 2 * halves(160, 160) - 1
    for at in range(width):
        truth[20 + at :: 40] = 2
    assert error(segtool.wavelet_em(noisy(truth, sigma)).labels, truth) < 0.003


@pytest.mark.parametrize("sigma", [0, 0.05])
def test_diagonal_lines_are_a_class(sigma):
    truth = 1 + (np.indices((150, 150)).sum(axis=0) % 40 == 0)
    assert error(segtool.wavelet_em(noisy(truth, sigma)).labels, truth) < 0.001


def test_a_thin_layer_between_two_classes_is_kept_when_asked_for():
    truth = 2 * halves(160, 160) - 1
    truth[:, 52:55] = 2
    assert error(segtool.wavelet_em(noisy(truth, 0.2), classes=3).labels, truth) < 0.002


@pytest.mark.parametrize("method", ["wavelet_em", "dp_mrf"])
def test_fine_grains_are_regions(method):
    truth = blobs((160, 160), 3, size=2)
    assert error(getattr(segtool, method)(noisy(truth, 0.25)).labels, truth) < 0.02


def test_many_classes_are_counted():
    truth = blobs((384, 384), 16, size=14)
    assert error(segtool.wavelet_em(noisy(truth, 0.4)).labels, truth) < 0.005


def test_steps_are_not_taken_for_uneven_light():
    truth = np.broadcast_to(np.arange(180) // 30 + 1, (120, 180))
    assert error(segtool.wavelet_em(noisy(truth)).labels, truth) < 0.01
