"""Masks as other programs save them."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import grey, halves, load, save
from PIL import Image
from rasterio.transform import Affine
from rasters import raster

TRUTH = halves(64, 96)


INSIDE = np.hypot(*np.mgrid[-32:32, -48:48]) < 28


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def paletted(path, indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(palette).tolist())
    Path(path).parent.mkdir(exist_ok=True)
    image.save(path)


MASKS = {
    "booleans.tif": lambda path: tifffile.imwrite(path, INSIDE),
    "colour-table.png": lambda path: paletted(path, INSIDE, [[68, 1, 84], [253, 231, 37]]),
    "inverted-table.png": lambda path: paletted(path, INSIDE * 255, np.repeat(np.arange(256)[::-1], 3)),
    "white-first.png": lambda path: paletted(path, ~INSIDE, [[255] * 3, [0] * 3]),
    "no-colours.png": lambda path: paletted(path, INSIDE, [[0] * 3] * 2),
    "packed.gif": lambda path: save(path, INSIDE * np.uint8(255)),
    "lossy.jpg": lambda path: save(path, INSIDE * np.uint8(255)),
    "lossy.webp": lambda path: save(path, INSIDE * np.uint8(255)),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_leave_out_their_zeros(cli, name):
    MASKS[name](name)
    cli("wavelet-em in -k 2 -o out --mask", name)
    np.testing.assert_array_equal(load("out/a.labels.png"), TRUTH * INSIDE)


def test_a_partner_of_another_place_is_refused(cli):
    raster("a.tif", grey(TRUTH)), raster("m.tif", INSIDE.astype(np.uint8), Affine(10, 0, 7000, 0, -10, 9000))
    assert "does not overlap" in cli("wavelet-em a.tif -k 2 --mask m.tif", status=1)


@pytest.mark.parametrize("same_grid", [True, False])
def test_a_nifti_mask_is_turned_only_onto_the_same_grid(cli, same_grid):
    volume, mask = np.dstack([grey(TRUTH)] * 6), np.zeros((64, 96, 6), np.uint8)
    mask[:20, :70] = 1
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([2.0, 1, 3, 1])), "a.nii")
    stored = nibabel.Nifti1Image(mask, np.diag([2.0, 1, 3, 1])).as_reoriented([[1, -1], [0, 1], [2, 1]])
    nibabel.save(stored if same_grid else nibabel.Nifti1Image(mask, np.diag([-1.0, 1, 1, 1])), "m.nii")
    cli("wavelet-em a.nii -k 2 --mask m.nii -o out")
    np.testing.assert_array_equal(nibabel.load("out/a.labels.nii.gz").get_fdata() > 0, mask)
