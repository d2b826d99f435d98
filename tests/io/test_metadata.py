"""Opacity, nodata, sidecars and axes, wherever files keep them."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from helpers import error, grey, halves, load, save
from rasters import PLACE, raster

TRUTH = halves(64, 96)


INSIDE = np.hypot(*np.mgrid[-32:32, -48:48]) < 28


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def test_a_fourth_band_is_opacity_only_if_it_looks_like_it(cli):
    flat = np.full((3, *TRUTH.shape), 90, np.uint8)
    raster("infrared.tif", np.concatenate([flat, (grey(TRUTH) * (TRUTH - 1))[None]]))
    raster("clear.tif", np.array([*[grey(TRUTH)] * 3, INSIDE * np.uint8(255)]))
    cli("wavelet-em infrared.tif clear.tif -k 2 -o out")
    np.testing.assert_array_equal(load("out/infrared.labels.tif"), TRUTH)
    np.testing.assert_array_equal(load("out/clear.labels.tif"), TRUTH * INSIDE)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", {"driver": "PNG"}),
        ("a.tif", {"profile": "BASELINE"}),
        ("a.tif", {"crs": "+proj=eqearth +datum=WGS84"}),
    ],
)
def test_georeferencing_in_a_sidecar_carries_over(cli, name, options):
    raster(name, grey(TRUTH), **options)
    cli("wavelet-em -k 2 -o out", name)
    with rasterio.open(name) as source, rasterio.open("out/a.labels.tif") as result:
        assert (result.transform, result.crs.to_proj4()) == (PLACE, source.crs.to_proj4())


def test_a_world_file_carries_over_and_counts_as_content(cli):
    Path("in/a.PGW").write_text("10\n0\n0\n-10\n500005\n5999995\n")
    Path("in/a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    cli("wavelet-em in -k 2 -o out")
    with rasterio.open("out/a.labels.tif") as result:
        assert (result.transform, result.crs.to_epsg()) == (PLACE, 32633)
    Path("in/a.PGW").write_text("20\n0\n0\n-20\n500005\n5999995\n")
    assert "1 segmented" in cli("wavelet-em in -k 2 -o out --resume")


def test_nodata_in_every_hiding_place(cli):
    holed = np.where(INSIDE, grey(TRUTH), np.nan).astype(np.float32)
    raster("lerc.tif", holed, compress="lerc")
    raster("outside.tif", grey(TRUTH))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open("outside.tif", "r+") as file:
        file.write_mask(INSIDE)
    zarr.create_array("filled.zarr", data=np.nan_to_num(holed, nan=-9).astype("i2"), attributes={"_FillValue": -9})
    cli("wavelet-em lerc.tif outside.tif filled.zarr -k 2 -o out --labels-format tif")
    for name in ("lerc", "outside", "filled"):
        np.testing.assert_array_equal(load(f"out/{name}.labels.tif"), TRUTH * INSIDE)


def test_a_thumbnail_first_and_small_units(cli):
    with tifffile.TiffWriter("thumb.tif") as file:
        file.write(grey(TRUTH)[::8, ::8], subfiletype=1, metadata=None), file.write(grey(TRUTH), metadata=None)
    save("atoms.tif", grey(TRUTH), ome=True, metadata={"PhysicalSizeX": 5, "PhysicalSizeXUnit": "Å"})
    save("microns.tif", grey(TRUTH), resolution=(4, 4), resolutionunit="MICROMETER")
    cli("wavelet-em thumb.tif atoms.tif microns.tif -k 2 -o out")
    assert error(load("out/thumb.labels.png"), TRUTH) == 0
    sizes = [load(f"out/{name}.report.json")["input"]["pixel_size"][0] for name in ("atoms", "microns")]
    assert sizes == pytest.approx([5e-4, 0.25])


def test_axes_for_stacks_leave_a_colour_picture_alone(cli):
    save("in/a.png", np.dstack([grey(TRUTH)] * 3))
    assert "axes YXC" in cli("wavelet-em in --axes ZYX --dry-run")
