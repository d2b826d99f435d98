"""Volumes, and the spacing of their planes."""

import numpy as np
import pytest
from helpers import blobs, error, known, noisy
from scipy import ndimage

import segtool

VOLUME = blobs((48, 64, 64), size=9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        lambda image, axes: segtool.wavelet_em(image, axes=axes, classes=known(1.5)),
        lambda image, axes: segtool.wavelet_em(image, axes=axes, classes=4),
        lambda image, axes: segtool.dp_mrf(image, axes=axes),
        lambda image, axes: segtool.hdp([image], axes=axes)[0],
    ],
    ids=["known", "blind", "dp-mrf", "hdp"],
)
def test_a_volume_has_about_half_the_errors_of_its_planes(method):
    volume, planes = (error(method(noisy(VOLUME, 1.5), axes).labels, VOLUME) for axes in ("ZYX", "TYX"))
    assert volume < 0.55 * planes < 0.06


@pytest.mark.parametrize("method", [segtool.wavelet_em, segtool.dp_mrf])
def test_distant_planes_are_not_smoothed_together(method):
    truth = np.array([blobs((64, 64), 2, seed) for seed in range(8)])
    near, far = (error(method(noisy(truth), axes="ZYX", spacing=(z, 1, 1)).labels, truth) for z in (1, 20))
    assert far < near / 1.5


def test_thin_shaded_tissues_in_a_scan_survive():
    folds = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((48, 64, 64)), 3)
    truth = np.digitize(folds, np.quantile(folds, [0.2, 0.65])) + 1
    result = segtool.wavelet_em(ndimage.gaussian_filter(truth.astype(float), 0.7), classes=3, axes="ZYX")
    assert error(result.labels, truth) < 0.06
    assert len(segtool.dp_mrf(ndimage.gaussian_filter(truth.astype(float), 0.7), axes="ZYX").classes) >= 3
