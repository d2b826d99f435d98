"""Measurements, against scikit-image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label, regionprops

from segtool.image.tiles import whole
from segtool.objects.measure import MARGIN, Intensities, Shapes
from segtool.objects.pieces import pieces_of
from segtool.objects.ruler import Ruler


def ragged(shape, seed, blur):
    """Objects of two kinds that touch, with holes, spurs and single pixels."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), blur)
    return label(np.digitize(field / field.std(), [0.3, 1.2])).astype(np.uint32)


def shapes_of(ids, ruler, side=(5, 16, 11)):
    frame = whole(ids.shape)
    shapes = Shapes(pieces_of(ids, ids, np.zeros(ids.shape, bool), frame, frame)[0], ruler)
    for core in frame.split(side):
        outer = core.grown(MARGIN, ids.shape)
        shapes.take(ids[outer.slices], core, outer)
    return shapes.columns()


def column(regions, name):
    return np.array([region[name] for region in regions])


@given(st.integers(0, 999), st.sampled_from([0, 0.7, 2]))
def test_flat_shapes(seed, blur):
    ids = ragged((23, 31), seed, blur)
    found, regions = shapes_of(ids[None], Ruler(2, (9, 0.5, 0.5))), regionprops(ids, spacing=0.5)
    for ours, theirs in [("perimeter",) * 2, ("solidity",) * 2, ("major_axis", "axis_major_length")]:
        np.testing.assert_allclose(found[ours], column(regions, theirs), atol=1e-6, err_msg=ours)
    np.testing.assert_allclose(found["minor_axis"], column(regions, "axis_minor_length"), atol=1e-6)
    np.testing.assert_allclose(np.c_[found["centroid_y"], found["centroid_x"]] / 2, column(regions, "centroid"))
    box = np.column_stack([found[name] for name in ("min_y", "min_x", "max_y", "max_x")])
    assert np.array_equal(box, column(regions, "bbox"))


@pytest.mark.filterwarnings("ignore:Failed to get convex hull")
@pytest.mark.parametrize("seed", range(3))
def test_solid_shapes(seed):
    ids, size = ragged((12, 20, 24), seed, 1.3), (2.0, 0.5, 0.7)
    found, regions = shapes_of(ids, Ruler(3, size)), regionprops(ids, spacing=size)
    for name in ("major", "minor"):
        np.testing.assert_allclose(found[f"{name}_axis"], column(regions, f"axis_{name}_length"), atol=1e-5)
    hulls = column(regions, "area_convex")
    solid = hulls > 0  # scikit-image gives a flat object no hull
    assert solid.sum() > 3
    np.testing.assert_allclose(found["solidity"][solid], column(regions, "area")[solid] / hulls[solid])
    assert ((found["solidity"] > 0) & (found["solidity"] <= 1)).all()


def test_a_ball_and_a_disc_on_unequal_pixels():
    z, y, x = np.ogrid[-12:13, -24:25, -48:49]
    ball = ((2.0 * z) ** 2 + y**2 + (0.5 * x) ** 2 < 20**2).astype(np.uint32)
    found = shapes_of(ball, Ruler(3, (2, 1, 0.5)), (9, 32, 32))
    assert found["surface"] == pytest.approx(4 * np.pi * 20**2, rel=0.02)
    assert found["minor_axis"] == pytest.approx(40, rel=0.02)
    assert shapes_of(ball[12:13], Ruler(2, (1, 1, 0.5)))["perimeter"] == pytest.approx(2 * np.pi * 20, rel=0.06)


def test_intensities_keep_their_digits_and_pass_over_nan():
    rng = np.random.default_rng(0)
    owners, values = rng.integers(0, 4, 500), rng.standard_normal((2, 500)) + np.array([[0], [1e9]])
    values[0, ::7] = values[0, owners == 3] = np.nan
    sums = Intensities(2, 4)
    for part in np.array_split(np.arange(500), 3):
        sums.take(owners[part], values[:, part])
    for name, function in (("mean", np.nanmean), ("std", np.nanstd), ("sum", np.nansum)):
        expected = np.transpose([function(values[:, owners == n], axis=1) for n in range(3)])
        np.testing.assert_allclose(sums.figures()[name][:, :3], expected, rtol=1e-9)
        assert np.isnan(sums.figures()[name][0, 3])
