"""What must not change the answer, for every method."""

import numpy as np
import pytest
from helpers import blobs, error, grey, noisy, photo
from hypothesis import given
from hypothesis import strategies as st

import segtool

METHODS = {
    "wavelet-em": segtool.wavelet_em,
    "dp-mrf": segtool.dp_mrf,
    "hdp": lambda image, **options: segtool.hdp([image, image[::-1]], **options)[0],
}
IMAGES = {"phantom": np.clip(noisy(blobs((64, 64), 3)) * 40 + 30, 0, 255).astype(np.uint8), "photo": photo()[::3, ::3]}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_image = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)


@every_method
@every_image
def test_units_and_dtype(method, image):
    expected = method(image).labels
    for changed in (image * 1e-9, image + 1e9, image.astype(np.int64) * 257 - 30000, image.astype(">f4"), image * 1e30):
        assert error(method(changed).labels, expected) < 0.001


@every_method
def test_constant_and_duplicated_bands(method):
    image = IMAGES["phantom"]
    expected = method(image).labels
    for bands in ([image] * 3, [np.full_like(image, 9), image], [image, image * 2.0 + 5, image * 0]):
        np.testing.assert_array_equal(method(np.dstack(bands)).labels, expected)


@every_method
@every_image
def test_left_out_pixels_take_no_part(method, image):
    hole = np.zeros(image.shape[:2], bool)
    hole[10:30, 20:45] = hole[::9, ::7] = True
    results = []
    for filling, options in ((np.nan, {}), (np.inf, {}), (-9999, {"nodata": -9999})):
        holed = image.astype(float)
        holed[hole] = filling
        results.append(method(holed, **options))
    for result in results:
        np.testing.assert_array_equal(result.labels == 0, hole)
        np.testing.assert_array_equal(result.labels, results[0].labels)
        np.testing.assert_allclose(result.probabilities.sum(axis=0), ~hole, atol=1e-5)
        assert result.classes == results[0].classes


@every_method
@pytest.mark.parametrize("shape", [(1, 1), (30, 20)])
def test_a_flat_image_is_one_class_and_says_so(method, shape):
    result = method(np.full(shape, 5))
    assert (result.labels == 1).all()
    assert "flat" in result.report["notes"][0]


@every_method
def test_an_image_with_nothing_valid_is_all_zero(method):
    result = method(np.full((20, 20), np.nan))
    assert not result.labels.any()
    assert "left out" in result.report["notes"][-1]


@every_method
def test_clean_levels_and_saturation(method):
    truth = blobs((64, 64), 3)
    np.testing.assert_array_equal(method(truth * 60).labels, truth)
    assert error(method(np.clip(noisy(truth, 0.15), None, 2.5)).labels, truth) < 0.01


@every_method
def test_one_hot_pixel_does_not_flatten_the_rest(method):
    truth = blobs((64, 64), 2)
    image = noisy(truth, 0.2)
    image[5, 5] = 3e38
    assert error(method(image).labels, truth) < 0.01


@given(st.integers(0, 1000), st.floats(0.02, 0.9), st.sampled_from(["pixels", "superpixels", None]))
def test_any_scattered_mask_gives_a_valid_result(seed, share, sites):
    mask = np.random.default_rng(seed).random((30, 37)) < share
    image = grey(blobs(mask.shape, 2, seed, 4))
    result = segtool.dp_mrf(image, mask=mask, sites=sites, sweeps=6) if sites else segtool.wavelet_em(image, mask=mask)
    np.testing.assert_array_equal(result.labels > 0, mask)
    np.testing.assert_array_equal((result.probabilities.argmax(axis=0) + 1) * mask, result.labels)
    assert sum(c["pixels"] for c in result.classes) == mask.sum()


@pytest.mark.parametrize("method", [segtool.wavelet_em, segtool.dp_mrf, lambda image: segtool.hdp([image])])
@pytest.mark.parametrize("masked", [False, True])
def test_the_input_is_never_modified(method, masked):
    image = noisy(blobs((40, 40)))
    image[3, 3] = np.nan
    given = np.ma.masked_greater(image, 4, copy=False) if masked else image
    before, hidden = image.copy(), np.ma.getmaskarray(given).copy()
    method(given)
    np.testing.assert_array_equal(image, before)
    np.testing.assert_array_equal(np.ma.getmaskarray(given), hidden)
