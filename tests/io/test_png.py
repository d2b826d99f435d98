"""Label maps as PNG, read back by Pillow."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from segtool.io.png import save_ids

PALETTE = np.random.default_rng(0).integers(256, size=(300, 3), dtype=np.uint8)


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([np.uint8, np.uint16]), st.booleans())
def test_ids_palette_and_resolution_are_kept(height, width, dtype, coloured):
    ids = np.random.default_rng(height).integers(np.iinfo(dtype).max + 1, size=(width, height), dtype=dtype).T
    save_ids(Path("a.png"), ids, "a stamp", PALETTE if coloured else None, (300, 150))
    with Image.open("a.png") as image:
        np.testing.assert_array_equal(image, ids)
        assert image.info["Software"] == "a stamp" and image.info["dpi"] == pytest.approx((300, 150), abs=0.02)
        if coloured and dtype == np.uint8:
            np.testing.assert_array_equal(image.convert("RGB"), PALETTE[ids])
