"""Features at chosen pixels are those of the whole image."""

import numpy as np
import pytest
from helpers import photo
from hypothesis import given, settings
from hypothesis import strategies as st

from segtool.features import filters
from segtool.features.bands import Bands
from segtool.features.extract import Features
from segtool.features.feature import feature_named
from segtool.features.sparse import features_at
from segtool.image.scene import Patch
from segtool.image.tiles import whole

GREY = np.tile(photo()[..., 0], (3, 3))[:500, :610]


@pytest.mark.parametrize("kinds", [("raw",), ("raw", "detail", "context"), ("raw", "texture")])
@settings(max_examples=4)
@given(st.integers(0, 99), st.integers(0, 5))
def test_few_pixels_need_only_their_surroundings(kinds, seed, count):
    patch = Patch(np.array([[GREY, GREY[::-1]]]), np.ones((2, *GREY.shape), bool))
    bands, parts = Bands.given(np.array([128.0]), np.array([64.0])), {kind: feature_named(kind)() for kind in kinds}
    features = Features(bands, parts, reduction=1 + ("texture" in kinds))
    places = np.random.default_rng(seed).integers(patch.valid.shape, size=(count, 3)).T
    ((planes, edges),) = features_at(features, patch, whole(patch.valid.shape), [places])
    expected = features.observe(patch, "gradient")
    enlarged = filters.enlarge(expected.planes, features.reduction, GREY.shape)
    np.testing.assert_allclose(planes, enlarged[:, *places], atol=0.02)
    np.testing.assert_allclose(edges, expected.edges[*places], atol=1e-5)
