"""A result that is cut anywhere is not whole, and is known for a stump."""

import json
import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from helpers import blobs, save

from segtool.io import atomic
from segtool.io.whole import is_stump, is_whole

LABELS = blobs((32, 32), 2, size=3)
STACK = np.stack([LABELS[:8, :8]] * 3)


def geopackage(path):
    import pyogrio.raw
    import shapely

    outlines = np.array([shapely.box(0, 0, 1, 1).wkb], object)
    pyogrio.raw.write(path, outlines, [], [], geometry_type="Polygon", crs="EPSG:4326")


WRITERS = {
    "a.png": lambda path: save(path, LABELS),
    "plain.tif": lambda path: save(path, LABELS[:8]),
    "imagej.tif": lambda path: save(path, STACK, imagej=True),
    "ome.tif": lambda path: save(path, STACK, ome=True, photometric="minisblack"),
    "tiled.tif": lambda path: tifffile.imwrite(path, LABELS, tile=(16, 16), compression="zlib", bigtiff=True),
    "a.nii.gz": lambda path: nibabel.save(nibabel.Nifti1Image(STACK, np.eye(4)), path),
    "a.json": lambda path: path.write_text(json.dumps({"command": "hdp", "classes": [1, 2]}, indent=1)),
    "a.gpkg": geopackage,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_cut_is_noticed(name):
    WRITERS[name](path := Path(name))
    assert is_whole(path) and not is_stump(path)
    size = path.stat().st_size
    spare = 16 * (name == "imagej.tif")  # tifffile pads these with bytes that nothing points to
    for length in range(size - 1 - spare, -1, -max(size // 150, 1)):
        os.truncate(path, length)
        assert is_stump(path), f"{length} of {size}"


def test_a_persons_text_under_a_results_name_is_no_stump():
    for name in ("a.json", "a.png", "a.tif"):
        Path(name).write_text("{my notes")
        assert not is_stump(Path(name))


def test_every_file_reaches_the_disk_before_any_is_renamed(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, list(Path().glob("*.txt")))))
    with atomic.drafts() as pending:
        pending.of(Path("a.txt")).write_text("one")
        pending.of(Path("b.txt")).write_text("three")
    assert synced == [(3, []), (5, [])]
