"""Which partner goes with which image."""

from pathlib import Path

import numpy as np
import pytest
from helpers import config, grey, halves, save
from rasters import contents, opened

from segtool.batch.find import find_inputs
from segtool.batch.pairing import Pairing
from segtool.io.partners import open_partner

TRUTH = halves(64, 96)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def test_a_file_pairs_alike_by_itself_and_with_its_folder(cli):
    save("in/a_treated.png", grey(TRUTH)), save("l/a_treated_mask.png", TRUTH)
    assert "no --labels file" in cli("wavelet-em in/a.png --labels l", status=2)
    save("l/a_mask.png", TRUTH)
    assert "with l/a_mask.png" in cli("wavelet-em in/a.png --labels l --dry-run")


def test_results_beside_the_labels_do_not_stop_a_rerun(cli):
    save("in/a_mask.png", TRUTH)
    cli("wavelet-em in --labels in -o in")
    assert "up to date" in cli("wavelet-em in --labels in -o in --resume --dry-run")
    assert "1 skipped" in cli("wavelet-em in --labels in -o in --resume")


def test_a_wrong_band_count_shows_before_any_work(cli):
    classes = [{"mean": [k, k], "std": 1} for k in (1, 2)]
    assert "would fail: the classes describe 2" in cli("wavelet-em in --dry-run -c", config(classes=classes), status=1)


def test_an_atlas_with_a_file_for_each_class_is_stacked_in_natural_order():
    for number in (1, 2, 10):
        save(f"atlas/prior{number}.tif", TRUTH / np.float32(number))
    inputs = find_inputs([Path("in")])
    pair = Pairing(Path("atlas"), "priors", inputs, None).of(inputs)
    atlas = open_partner(pair.files[0], opened("in/a.png"), "atlas", stack=pair.stack)
    np.testing.assert_allclose(contents(atlas.scene), [TRUTH, TRUTH / 2, TRUTH / 10], rtol=1e-6)


def test_an_editors_file_beside_its_export_is_passed_over(cli):
    save("l/a.png", TRUTH), Path("l/a.psd").touch(), Path("in/a.dng").touch(), Path("in/README.rst").touch()
    assert len(cli("wavelet-em in --labels l --dry-run").splitlines()) == 1
