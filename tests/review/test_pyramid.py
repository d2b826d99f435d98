"""The viewer's tiles, against the files that they were made from."""

import base64
import json
import zlib
from pathlib import Path

import nibabel
import numpy as np
import pytest
from helpers import blobs, config, known, noisy

from segtool.review import pyramid


@pytest.mark.parametrize("grid", [(1, 40_000, 40_000), (1, 6, 2**32), (2000, 2000, 2000), (10**6, 300, 300)])
@pytest.mark.parametrize("classes", [0, 200])
def test_a_pyramid_is_bounded(grid, classes):
    step, apart = pyramid.thinning(*grid, classes)
    kept = len(range(0, grid[0], apart)) * len(range(0, grid[1], step)) * len(range(0, grid[2], step))
    assert pyramid.MAX_VALUES / 64 < kept * (classes + 4) <= 1.05 * pyramid.MAX_VALUES


def plane(path, name):
    tile = json.loads(path.read_text().partition("=")[2])
    return np.frombuffer(zlib.decompress(base64.b64decode(tile[name])), "u1").reshape(tile["height"], tile["width"])


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("turn", [[[1, 0], [0, 1]], [[-1, 0], [0, -1]], [[0, 1], [-1, 0]], [[0, -1], [1, 0]]])
def test_every_level_holds_the_upright_labels(cli, monkeypatch, step, turn):
    monkeypatch.setattr(pyramid, "TILE", 16), monkeypatch.setattr(pyramid, "MAX_VALUES", 8 * 2 * (100 // step) ** 2)
    affine = np.eye(4)
    affine[:2, :2] = turn
    nibabel.save(nibabel.Nifti1Image(noisy(np.dstack([blobs()[:91, :77]] * 2), 0.3), affine), "a.nii")
    cli("wavelet-em a.nii -o out -c", config(classes=known(0.3))), cli("report out")
    upright = np.asarray(nibabel.as_closest_canonical(nibabel.load("out/a.labels.nii.gz")).dataobj)[:, ::-1, 1].T
    (folder,) = Path("out/.gallery").iterdir()
    view = json.loads((folder / "entry.json").read_text())["view"]
    assert (view["step"], view["height"], view["width"]) == (step, *upright.shape)
    for level in range(view["top"] + 1):
        expected = upright[:: step << level, :: step << level]
        rows, columns = (range(-(-n // 16)) for n in expected.shape)
        tiles = [[plane(folder / f"0-1-{level}-{y}-{x}.js", "labels") for x in columns] for y in rows]
        np.testing.assert_array_equal(np.block(tiles), expected)
    assert max(expected.shape) <= 16
