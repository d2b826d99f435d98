"""Touching things come apart, and long or branching ones do not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.draw import line
from skimage.measure import label

from segtool.objects.distance import depth
from segtool.objects.scale import Scale
from segtool.objects.split import split

CUBIC = (1.0, 1.0, 1.0)


def count(mask, spacing=CUBIC):
    mask = mask.reshape(-1, *mask.shape[-2:])
    numbers = split(mask, Scale.of([mask], spacing))
    assert np.array_equal(numbers > 0, mask > 0)
    return len(np.unique(numbers[mask > 0]))


def balls(centres, radii, shape, spacing=(1, 1)):
    grid = np.indices(shape).T * spacing
    return np.any([r > np.linalg.norm(grid - at, axis=-1).T for at, r in zip(centres, radii, strict=True)], axis=0)


@given(st.integers(0, 999), st.sampled_from([CUBIC, (2.5, 1.0, 1.3)]), st.sampled_from([1, 7]))
def test_depth_is_each_kinds_distance_transform(seed, spacing, slices):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((slices, 15, 18)), 2)
    kinds = np.digitize(field, np.quantile(field, [0.2, 0.6]))
    expected = sum(ndimage.distance_transform_edt(kinds == kind, spacing) for kind in (1, 2))
    np.testing.assert_allclose(depth(kinds, spacing), expected, rtol=1e-5)


@pytest.mark.parametrize("radius", [4, 9, 40])
@pytest.mark.parametrize("angle", [0, 0.4, 0.8])
@pytest.mark.parametrize("number", [2, 7])
def test_a_row_of_touching_discs(radius, angle, number):
    centres = 1.3 * radius + 1.75 * radius * np.outer(range(number), [np.sin(angle), np.cos(angle)])
    assert count(balls(centres, [radius] * number, (centres[-1] + 2 * radius).astype(int))) == number


def test_a_small_disc_on_a_large_one():
    assert count(balls([(30, 30), (30, 56)], [20, 8], (60, 70))) == 2


def test_balls_that_touch_across_thick_slices():
    spacing = (3.0, 1.0, 1.0)
    assert count(balls([(15, 15, 15), (33, 18, 15), (15, 15, 33)], [10] * 3, (17, 32, 48), spacing), spacing) == 3


@pytest.mark.parametrize("width", [0.5, 1.5, 3, 6])
@pytest.mark.parametrize("seed", range(3))
def test_a_ragged_network_stays_whole(width, seed):
    rng, lines = np.random.default_rng(seed), np.ones((240, 240), bool)
    for ends in rng.integers(10, 230, (6, 4)):
        lines[line(*ends)] = False
    wobble = ndimage.gaussian_filter(rng.standard_normal(lines.shape), 5)
    mask = ndimage.distance_transform_edt(lines) < width * (1 + 0.1 * wobble / wobble.std())
    assert count(mask) == label(mask).max()


def test_rings_rods_and_tubes_stay_whole():
    y, x = np.ogrid[-40:41, -40:41]
    assert count(np.abs(np.hypot(y, x) - 28) < 5) == 1
    assert count(((y + x) / 50) ** 2 + ((y - x) / 12) ** 2 < 1) == 1
    assert count(np.hypot(np.arange(-8, 9)[:, None, None], y - 9 * np.sin(x / 14)) < 4) == 1


@given(st.floats(0, 3.2), st.floats(2.5, 20), st.floats(1, 3))
def test_a_short_rod_stays_whole_at_any_angle(angle, radius, length):
    side = int(2 * radius * length) + 6
    y, x = np.indices((side, side)) - side / 2.03
    along, across = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    assert count(np.hypot(np.maximum(np.abs(along) - radius * (length - 1), 0), across) < radius) == 1


def test_kinds_never_share_an_object():
    assert count(np.pad(np.repeat([[1, 2]], 9, axis=1).repeat(9, axis=0), 2)) == 2


@pytest.mark.parametrize("radius", [1, 4, 30])
def test_box_means_are_scipys(radius):
    plane, size = (
        np.random.default_rng(0).random((6, 13, 17), np.float32),
        2 * np.array([round(radius / 4), radius, radius]) + 1,
    )
    total, weight = (ndimage.uniform_filter(part, size, mode="constant") for part in (plane, np.ones_like(plane)))
    np.testing.assert_allclose(Scale(radius, (4.0, 1.0, 1.0)).mean(plane, 1), total / weight, rtol=1e-5)
