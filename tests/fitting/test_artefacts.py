"""Uneven light, specks, fill and emptiness, on images whose truth and flaws are known."""

import numpy as np
import pytest
from helpers import blobs, error, known, noisy, photo, sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import segtool

TRUTH = blobs((224, 224), size=14)
CLEAN = noisy(TRUTH, 0.3)
Y, X = np.mgrid[-1:1:224j, -1:1:224j]
LIGHTS = {
    "ramp": ("gain", CLEAN * (1 + 0.3 * X)),
    "vignette": ("gain", CLEAN * (1.15 - 0.25 * (X * X + Y * Y))),
    "haze": ("offset", CLEAN + 0.9 * (X - 0.5 * Y)),
}
MODES = {
    "known": lambda image: segtool.wavelet_em(image, classes=known(0.3)),
    "found": lambda image: segtool.wavelet_em(image),
    "learned": lambda image: segtool.wavelet_em(image, labels=sparse(TRUTH, 30)),
    "sampled": lambda image: segtool.dp_mrf(image),
}


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("light", LIGHTS)
def test_uneven_light_is_found_and_undone(light, mode):
    kind, image = LIGHTS[light]
    result = MODES[mode](image)
    assert error(result.labels, TRUTH) < 0.01
    assert result.report["used"]["light"] == kind


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_noise_that_a_gain_leaves_uneven_makes_no_class(seed):
    truth = blobs((224, 224), 3, seed, 25)
    result = segtool.wavelet_em(noisy((truth + 1) * (1 + 0.3 * X), 0.3, seed))
    assert len(result.classes) == 3 and error(result.labels, truth) < 0.005


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_wavy_haze_makes_no_class(seed):
    truth = blobs((224, 224), 3, seed, 8)
    assert error(segtool.wavelet_em(noisy(truth, 0.2, seed) + np.sin(2 * X + 1) * np.cos(1.5 * Y)).labels, truth) < 0.01


def test_shaded_cells_are_found_under_a_glow_brighter_than_they_are():
    rng, inside = np.random.default_rng(0), np.hypot(X % 0.25 - 0.125, Y % 0.25 - 0.125) < 0.05
    shading = ndimage.gaussian_filter(rng.standard_normal(X.shape), 4)
    image = noisy(ndimage.gaussian_filter(inside * (1 + 0.2 * shading / shading.std()), 0.7), 0.03)
    assert error(segtool.wavelet_em(image + 1.5 - X**2 - 0.5 * Y, classes=2).labels == 2, inside) < 0.06


def test_the_range_of_the_light_is_reported():
    low, high = MODES["found"](LIGHTS["ramp"][1]).report["used"]["light_range"]
    assert high / low == pytest.approx(1.3 / 0.7, rel=0.05)


@pytest.mark.parametrize("mode", MODES)
def test_even_light_gets_no_field(mode):
    assert MODES[mode](CLEAN).report["used"]["light"] == "none"


def test_heavy_noise_is_not_taken_for_light():
    results = [
        segtool.wavelet_em(noisy(blobs((192, 192), 4, seed, 40), 2.5, seed), classes=known(2.5)) for seed in range(12)
    ]
    assert {result.report["used"]["light"] for result in results} == {"none"}


def test_light_none_is_obeyed_and_the_misfit_shows():
    ramped = LIGHTS["ramp"][1]
    plain, lit = (segtool.wavelet_em(ramped, classes=known(0.3), light=light) for light in ("none", "auto"))
    assert error(plain.labels, TRUTH) > 0.1
    assert plain.report["uncertainty"] > 10 * lit.report["uncertainty"]


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_fading_with_time_or_depth(axes):
    truth = blobs((12, 96, 96), 3, size=7)
    image = noisy(truth, 0.2) * np.linspace(1, 0.5, 12)[:, None, None]
    assert error(segtool.wavelet_em(image, classes=3, axes=axes).labels, truth) < 0.01


@pytest.mark.parametrize("shape", [(14, 240, 320), (10, 192, 192)])
def test_small_cells_that_bleach_to_a_quarter(shape):
    rng = np.random.default_rng(7)
    cells = ndimage.distance_transform_edt(rng.random(shape[1:]) > 0.15 / 113) <= 6
    frames = np.geomspace(1, 0.25, shape[0])[:, None, None] * (100 + 200 * cells) + rng.normal(0, 8, shape)
    assert error(segtool.wavelet_em(frames, classes=2, axes="TYX").labels, 1 + cells) < 0.002


@pytest.mark.parametrize("mode", MODES)
def test_hot_pixels_take_the_class_around_them(mode):
    hot = np.random.default_rng(0).random(TRUTH.shape) < 0.01
    result = MODES[mode](np.where(hot & (sparse(TRUTH, 30) == 0), 60, CLEAN))
    assert len(result.classes) == 4
    assert error(result.labels[hot], TRUTH[hot]) < 0.1
    assert result.report["used"]["outlier_share"] == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("method", [segtool.wavelet_em, segtool.dp_mrf])
def test_undeclared_fill_is_left_out_and_named(method):
    inside = np.abs(X) + np.abs(Y) < 1.3
    result = method(np.where(inside, CLEAN, -9))
    assert error(result.labels, TRUTH * inside) < 0.005
    assert result.report["used"]["fill"] == [-9]


def test_the_flat_ground_of_a_drawing_is_a_class():
    truth = 1 + (X * X + Y * Y < 0.8) + (X * X + Y * Y < 0.2)
    assert error(segtool.wavelet_em(100.0 * (truth - 1)).labels, truth) == 0


def test_saturated_cells_are_a_class():
    truth = 1 + (np.hypot(X % 0.5 - 0.25, Y % 0.5 - 0.25) < 0.09)
    assert error(segtool.wavelet_em(np.where(truth == 2, 255, 10 * noisy(truth)), classes=2).labels, truth) == 0


@pytest.mark.parametrize("blur", [0, 1, 2])
def test_an_empty_field_stays_one_class(blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(blur).standard_normal(TRUTH.shape), blur)
    result = segtool.wavelet_em((100 + 20 * noise) * (1 - 0.1 * X * X), classes=2)
    assert (result.labels == 1).all()
    assert "only 1 of the 2 classes" in " ".join(result.report["notes"])


def test_a_blurred_step_is_not_counted_as_a_class():
    truth = 1 + (X * X + Y * Y < 0.5)
    assert error(segtool.wavelet_em(noisy(ndimage.gaussian_filter(1.0 * truth, 2), 0.05)).labels, truth) < 0.005


@pytest.mark.parametrize("classes", [3, None])
@pytest.mark.parametrize("radius", [3, 4, 5])
def test_small_bright_discs_are_a_class(radius, classes):
    y, x = np.indices(X.shape)
    truth = np.where(np.hypot(y % 112 - 56, x % 56 - 28) <= radius, 3, 1 + (X > 0))
    assert error(segtool.wavelet_em(noisy(np.array([0, 1, 2, 10])[truth], 0.1), classes=classes).labels, truth) < 1e-4


@pytest.mark.parametrize(("classes", "expected"), [(2, 1), (3, 3)])
def test_dust_takes_a_class_only_if_one_is_going_spare(classes, expected):
    dust = ndimage.binary_dilation((np.indices(X.shape) % 40 == 20).all(axis=0)) & (X < 0)
    labels = segtool.wavelet_em(noisy(np.where(dust, 30, X > 0), 0.1), classes=classes).labels
    assert error(labels, np.where(dust, expected, 1 + (X > 0))) < 1e-4


def test_hot_pixels_do_not_split_an_empty_well():
    rng = np.random.default_rng(0)
    well = np.where(rng.random(X.shape) < 4e-4, 3000, rng.poisson(100, X.shape))
    assert (segtool.wavelet_em(well, classes=2).labels == 1).all()


def test_pores_inside_a_padded_stack_are_part_of_it():
    core, pores = X * X + Y * Y < 0.9, (np.hypot(X % 0.5 - 0.25, Y % 0.5 - 0.25) < 0.03) & (X * X + Y * Y < 0.6)
    truth = np.array([np.where(pores, 1, 2 + (X > 0)) * core] * 6)
    result = segtool.wavelet_em(np.where(truth > 1, noisy(truth, 0.05), 0), classes=3, axes="ZYX")
    assert result.report["used"]["fill"] == [0]
    np.testing.assert_array_equal(result.labels, truth)


def test_normalising_leaves_the_light_to_be_found():
    result = segtool.wavelet_em(LIGHTS["ramp"][1], classes=4, normalise="image")
    assert result.report["used"]["light"] == "gain" and error(result.labels, TRUTH) < 0.01


def test_a_photographs_light_is_removed_when_asked_for():
    lit = photo() * np.linspace(0.4, 1.6, photo().shape[1])[:, None]
    plain, evened = (segtool.dp_mrf(lit, light=light).report for light in ("auto", "gain"))
    assert (plain["used"]["light"], evened["used"]["light"], evened["sites"]) == ("none", "gain", "superpixels")
    assert evened["used"]["light_range"][1] / evened["used"]["light_range"][0] > 2


def test_smoothing_follows_the_noise():
    faint, heavy = (segtool.wavelet_em(noisy(TRUTH, sigma), classes=known(sigma)) for sigma in (0.3, 2.5))
    assert heavy.report["used"]["temper"] < faint.report["used"]["temper"]
    assert error(heavy.labels, TRUTH) < 0.15


def test_smoothness_serves_noise_of_a_coarse_grain():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(TRUTH.shape), 1)
    usual, smooth = (
        segtool.wavelet_em(TRUTH + 0.5 * noise / noise.std(), classes=known(), smoothness=s) for s in (1, 10)
    )
    assert error(smooth.labels, TRUTH) < 0.025 < error(usual.labels, TRUTH)


@pytest.mark.slow
@settings(max_examples=12)
@given(st.floats(0.1, 0.8), st.floats(0, 1.2), st.floats(0, 0.3), st.sampled_from(np.eye(3).tolist()))
def test_a_little_more_of_a_flaw_costs_only_a_little(sigma, blur, ramp, step):
    def wrong(sigma, blur, ramp):
        image = noisy(ndimage.gaussian_filter(1.0 * TRUTH, blur), sigma) * (1 + ramp * X)
        return error(segtool.wavelet_em(image, classes=4).labels, TRUTH)

    more = np.add((sigma, blur, ramp), np.multiply(step, (0.05, 0.1, 0.03)))
    assert abs(wrong(*more) - wrong(sigma, blur, ramp)) < 0.02


def test_stains_are_separated_in_optical_density():
    rng = np.random.default_rng(0)
    nuclei = np.hypot(X % 0.25 - 0.125, Y % 0.25 - 0.125) < 0.06
    texture = ndimage.gaussian_filter(rng.standard_normal((2, *X.shape)), (0, 3, 3))
    eosin = np.maximum(0.7 + 0.55 * texture[0] / texture[0].std(), 0)
    haematoxylin = ndimage.gaussian_filter(0.05 + nuclei * (0.7 + texture[1]), 0.7)
    density = haematoxylin[..., None] * [0.65, 0.70, 0.29] + eosin[..., None] * [0.07, 0.99, 0.11]
    result = segtool.wavelet_em((245 * np.exp(-density)).astype(np.uint8), classes=2)
    assert result.report["features"] == ["density"]
    assert error(result.labels == 1, nuclei) < 0.03


@pytest.mark.parametrize("classes", [None, [{"mean": mean, "std": 0.3} for mean in (2, 1, 2)]])
def test_an_atlas_parts_classes_that_look_alike(classes):
    truth = np.digitize(X + 0.2 * np.sin(5 * Y), [-0.3, 0.3]) + 1
    atlas = np.array([ndimage.gaussian_filter(1.0 * (truth == k), 20) for k in (1, 2, 3)])
    result = segtool.wavelet_em(noisy(2 - (truth == 2), 0.3), priors=atlas, classes=classes)
    assert error(result.labels, truth) < 0.005
