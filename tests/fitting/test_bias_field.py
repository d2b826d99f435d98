"""The field's estimator, against the fields that were applied."""

import numpy as np
import pytest
from helpers import blobs, noisy
from hypothesis import given, settings
from hypothesis import strategies as st

from segtool.fitting.artefacts import FIELD_PIXELS, FIELD_TILE
from segtool.fitting.bias_field.basis import Brightness
from segtool.fitting.bias_field.estimate import estimate_field
from segtool.image.sample import lattice
from segtool.image.scene import Scene
from segtool.image.tiles import whole

TRUTH = blobs((192, 192), 3, size=10) + 1
Y, X = np.mgrid[-1:1:192j, -1:1:192j]


def field_of(image, axes="YX", asked="auto", **known):
    scene = Scene(image, axes)
    return estimate_field(Brightness.of(lattice(scene, FIELD_PIXELS, FIELD_TILE), scene), asked, **known)


def values_of(field):
    return field.at(whole(field.grid[1:])).squeeze()


@settings(max_examples=10)
@given(st.floats(0, 2 * np.pi), st.floats(0.15, 0.35), st.floats(-0.2, 0.1), st.sampled_from([None, 3]))
def test_a_gain_is_recovered(angle, slope, bowl, classes):
    applied = slope * (X * np.cos(angle) + Y * np.sin(angle)) + bowl * (X * X + Y * Y)
    field = field_of(noisy(TRUTH * np.exp(applied), 0.2), classes=classes)
    assert field.kind == "gain"
    assert np.std(values_of(field) - applied) < 0.01


def test_an_offset_is_recovered():
    applied = 0.7 * np.sin(2 * X + 1) * np.cos(1.5 * Y)
    field = field_of(noisy(TRUTH + applied, 0.2))
    assert field.kind == "offset"
    assert np.std(values_of(field) - applied) < 0.03


def test_a_gain_is_recovered_from_tiles_of_a_large_image():
    truth, (y, x) = np.tile(TRUTH, (8, 8)), np.mgrid[-1:1:1536j, -1:1:1536j]
    applied = 0.25 * x - 0.2 * (x * x + y * y)
    assert np.std(values_of(field_of(noisy(truth * np.exp(applied), 0.2))) - applied) < 0.01


def test_given_classes_fix_the_level():
    applied = np.log(1 - 0.25 * (X * X + Y * Y))
    field = field_of(noisy(TRUTH * np.exp(applied), 0.2), classes=3, means=np.array([2, 3, 4]))
    assert np.abs(values_of(field) - applied).mean() < 0.015


@pytest.mark.parametrize("sigma", [0, 0.3, 1])
@pytest.mark.parametrize("truth", [TRUTH, np.digitize(X, [-0.4, 0.3]), 1 + (np.hypot(X, Y) < 0.6)])
def test_large_regions_are_not_taken_for_light(truth, sigma):
    assert field_of(noisy(truth + 5, sigma)) is None


def test_a_band_that_the_light_does_not_reach_stays_constant():
    lit = noisy(TRUTH + 0.8 * X, 0.2)
    field = field_of(np.stack([lit, np.full_like(lit, 9)]), "CYX")
    even = field.removed(np.stack([lit, np.full_like(lit, 9)])[:, None], whole((1, 192, 192)))
    assert np.ptp(even[1]) == 0
    assert np.std(even[0, 0] - TRUTH) == pytest.approx(0.2, rel=0.05)
