"""Other classifiers' scores, in their scales and layouts."""

import numpy as np
import pytest
from helpers import error, grey, halves, load, save
from rasters import raster

import segtool

TRUTH = halves(64, 96)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


@pytest.mark.parametrize(
    "scores",
    [
        (TRUTH - 1).astype(np.int32),
        (TRUTH - 1) * np.uint8(100),
        (TRUTH - 1) * np.uint16(10_000),
        (TRUTH - 1) * np.float32(255),
        np.dstack([(TRUTH - 1) * np.uint8(230)] * 3),
        np.array([[TRUTH == 1, TRUTH == 2]], np.float32),
        np.dstack([TRUTH == 1, TRUTH == 2]).astype(np.float32)[None],
    ],
)
def test_scores_at_any_usual_scale_and_layout(scores):
    assert error(segtool.wavelet_em(grey(TRUTH), scores=scores).labels, TRUTH) == 0


def test_scores_of_a_doubtful_scale_are_flagged_and_their_nodata_is_no_evidence(cli):
    assert "reach only 90" in segtool.wavelet_em(grey(TRUTH), scores=(TRUTH - 1) * np.uint8(90)).report["notes"][0]
    scores = np.array([TRUTH == 1, TRUTH == 2], np.float32)
    scores[:, 10:13, 60:63] = -9999
    raster("s.tif", scores, nodata=-9999)
    cli("wavelet-em in --scores s.tif -o out")
    assert error(load("out/a.labels.png"), TRUTH) == 0
