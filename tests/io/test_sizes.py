"""Pixel sizes, in and out."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from helpers import grey, halves, load, save
from rasters import opened

from segtool.io.stamp import Stamp
from segtool.io.units import MICRONS
from segtool.io.write import MapWriter, labels_ending

PICTURE = grey(halves(32, 48))
VOLUME = np.array([PICTURE] * 5)


def microns(path):
    geometry = opened(path).geometry
    return np.array(geometry.size) * MICRONS[geometry.unit]


def ome_zarr(data, axes, own, shared=None):
    group = zarr.create_group("a.zarr")
    group.create_array("0", data=data, chunks=(1,) * (data.ndim - 2) + (16, 16))
    pyramid = {"axes": [{"name": name, "unit": unit} for name, unit in axes.items()]}
    pyramid["datasets"] = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": own}]}]
    pyramid |= {"coordinateTransformations": [{"type": "scale", "scale": shared}]} if shared else {}
    group.attrs["ome"] = {"multiscales": [pyramid]}
    return Path("a.zarr")


def test_ome_zarr_with_capitals_mixed_units_and_a_shared_scale():
    ome_zarr(VOLUME, {"Z": "micrometer", "Y": "nanometer", "X": "nanometer"}, [1, 2, 2], [0.5, 40, 50])
    assert microns("a.zarr") == pytest.approx([0.5, 0.08, 0.1])


def test_imagej_with_its_own_unit_of_depth():
    said = {"axes": "ZYX", "unit": "nm", "zunit": "um", "spacing": 0.5}
    assert microns(save("a.tif", VOLUME, imagej=True, resolution=(0.01, 0.01), metadata=said)) == pytest.approx(
        [0.5, 0.1, 0.1]
    )


@pytest.mark.parametrize(
    ("unit", "size"), [("nanometer", 4), ("angstrom", 0.8), ("picometer", 2), ("millimeter", 0.02)]
)
@pytest.mark.parametrize("data", [PICTURE, VOLUME], ids=["picture", "volume"])
@pytest.mark.parametrize(
    ("dtype", "classes", "room"), [("u1", 0, 2**20), ("u4", 0, 2**20), ("f4", 2, 2**20), ("f4", 2, 0)]
)
def test_every_output_keeps_the_size(unit, size, data, dtype, classes, room):
    image = opened(ome_zarr(data, dict.fromkeys("zyx"[-data.ndim :], unit), [3 * size, size, size][-data.ndim :]))
    target = Path(f"b.{labels_ending(image, None)}" if dtype == "u1" else "b.tif")
    writer = MapWriter(target, image, dtype, classes, room)
    for block in image.scene.blocks():
        writer.store.put(block, np.ones((classes,) * bool(classes) + block.shape, dtype))
    writer.save(target, Stamp("", ""))
    assert microns(target)[-data.ndim :] == pytest.approx(microns("a.zarr")[-data.ndim :], rel=1e-4)


@pytest.mark.parametrize("dpi", [72, 96, 300])
def test_a_printers_resolution_is_no_pixel_size(cli, dpi):
    save("in/plain.tif", PICTURE, resolution=(dpi, dpi), resolutionunit="inch")
    save("in/inch.tif", PICTURE, imagej=True, resolution=(dpi, dpi), metadata={"unit": "inch"})
    save("in/cm.tif", PICTURE, imagej=True, resolution=(round(dpi / 2.54, 2),) * 2, metadata={"unit": "cm"})
    save("in/ome.tif", PICTURE, ome=True, metadata={"PhysicalSizeX": round(25400 / dpi, 3)})
    cli("wavelet-em in -k 2 -o out --write report")
    assert [load(path)["input"]["pixel_size"] for path in Path("out").glob("*.json")] == [None] * 4
