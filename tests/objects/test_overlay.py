"""What an overlay shows."""

import itertools

import nibabel
import numpy as np
import pytest
from helpers import config, known, load, save
from skimage.segmentation import find_boundaries

from segtool.io import overlay

ORANGE = (0xF2, 0x8E, 0x1C)
TURNS = list(zip(itertools.permutations(range(3)), np.ndindex(2, 2, 2), strict=False))


def outlined(path="out/a.overlay.png"):
    return (load(path) == ORANGE).all(axis=2)


def test_classes_and_objects_are_outlined_across_strips(cli, monkeypatch):
    monkeypatch.setattr(overlay, "STRIP_PIXELS", 200)
    y, x = np.indices((40, 60))
    mask = (np.hypot(y - 20, x - 20) < 11) | (np.hypot(y - 20, x - 39) < 11)
    command = ("wavelet-em -o out", save("a.png", mask.astype(np.uint8) + 1), "-c", config(classes=known(0.05, 2)))
    cli(*command)
    assert np.array_equal(outlined(), find_boundaries(mask, mode="inner"))
    assert load("out/a.overlay.png")[20, 20].min() > 200 > 50 > load("out/a.overlay.png")[0, 0].max()
    cli(*command, "--objects auto")
    assert load("out/a.objects.tif").max() == 2
    assert np.array_equal(outlined(), find_boundaries(load("out/a.objects.tif"), mode="inner"))


@pytest.mark.parametrize(("order", "flips"), TURNS)
def test_nifti_slices_stand_as_their_affine_says(cli, order, flips):
    volume = np.ones((33, 33, 33), np.float32)
    volume[14:29, 14:29, 14:29] = 2  # towards the right, the front and the top
    turned = nibabel.Nifti1Image(volume, np.eye(4)).as_reoriented(np.c_[order, 1 - 2 * np.array(flips)])
    turned.to_filename("a.nii")
    cli("wavelet-em a.nii -o out --write overlay -c", config(classes=known(0.05, 2)))
    side = len(outlined())
    for left in range(0, 3 * side, side + overlay.GAP):
        row, column = np.argwhere(outlined()[:, left : left + side]).mean(axis=0)
        assert row < 0.4 * side < 0.6 * side < column
        assert load("out/a.overlay.png")[side // 2 - 8 : side // 2 + 8, left : left + 14].min(axis=2).max() > 200
