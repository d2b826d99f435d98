"""Outputs land where GDAL puts the input, and partners are matched by place."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import error, grey, halves, load, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio import warp
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine, rowcol
from rasterio.vrt import WarpedVRT
from rasters import PLACE, contents, moved, opened, raster

from segtool.io.ground import mean_pixel_area, pixel_sizes
from segtool.io.partners import open_partner

TRUTH = halves(48, 64)
WORLD = "10\n0\n0\n-10\n500005\n5999995\n"


def turned_beside_a_world_file():
    exif = Image.Exif()
    exif[0x0112] = 6
    Path("a.jgw").write_text(WORLD)
    return save("a.jpg", grey(TRUTH), exif=exif, quality=100)


def crs_inside_and_transform_beside():
    Path("a.tfw").write_text(WORLD)
    return raster("a.tif", grey(TRUTH), None)


def points_with_a_sidecar():
    with rasterio.open(raster("a.tif", grey(TRUTH)), "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    Path("a.tif.aux.xml").write_text("<PAMDataset><GeoTransform>7, 2, 0, 9, 0, -2</GeoTransform></PAMDataset>")
    return Path("a.tif")


def gml_only():
    return raster("a.jp2", grey(TRUTH), driver="JP2OpenJPEG", geojp2=False, reversible=True, quality=100)


def control_points():
    points = [GroundControlPoint(row, column, 5 + column, 50 - row) for row, column in np.ndindex(2, 2)]
    return raster("a.tif", grey(TRUTH), None, "EPSG:4326", gcps=points)


@pytest.mark.parametrize(
    "make",
    [turned_beside_a_world_file, crs_inside_and_transform_beside, points_with_a_sidecar, gml_only, control_points],
)
def test_outputs_land_where_gdal_puts_the_input(cli, make):
    def place(file):
        return file.transform, file.crs or file.gcps[1], [(p.row, p.col, p.x, p.y) for p in file.gcps[0]]

    cli("wavelet-em -k 2 -o out", path := make())
    with rasterio.open(path) as source, rasterio.open("out/a.labels.tif") as result:
        assert place(result) == place(source) != (Affine.identity(), None, [])
        assert error(result.read(1), TRUTH) == 0
    assert not list(Path("out").glob("*.xml"))


@given(st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([5, 10, 30]))
def test_a_partner_on_another_grid_is_read_as_gdal_warps_it(columns, rows, size):
    image = opened(raster("a.tif", TRUTH))
    values = np.random.default_rng(0).integers(1, 200, (80, 70), np.uint8)
    with rasterio.open(raster("m.tif", values, moved(columns + 0.2, rows + 0.2, size))) as file:
        expected = WarpedVRT(file, transform=PLACE, width=64, height=48).read(1)
    found = contents(open_partner(Path("m.tif"), image, "label image").scene)
    np.testing.assert_array_equal(found, np.where(expected, expected, np.nan))


def test_a_mask_in_another_crs_is_carried_over_and_the_same_numbers_elsewhere_are_not(cli):
    raster("a.tif", grey(TRUTH))
    keep = (np.arange(48)[:, None] > 15) * np.ones_like(TRUTH)
    with rasterio.open(raster("utm.tif", keep)) as file, WarpedVRT(file, crs="EPSG:4326") as warped:
        raster("m.tif", warped.read(), warped.transform, warped.crs)
    cli("wavelet-em a.tif -k 2 -o out --mask m.tif")
    assert error(load("out/a.labels.tif"), TRUTH * keep) < 0.05
    assert "does not overlap" in cli("wavelet-em a.tif --mask", raster("n.tif", keep, crs="EPSG:32634"), status=1)


def test_each_pixel_takes_the_partners_value_at_its_own_place_where_the_grids_curve():
    image = opened(raster("a.tif", np.zeros((64, 512), np.uint8), moved(size=500)))
    degrees, values = Affine(0.005, 0, 14.5, 0, -0.005, 54.5), np.arange(1, 200_001, dtype=np.int32).reshape(200, 1000)
    rows, columns = np.indices((64, 512)).reshape(2, -1) + 0.5
    east, north = warp.transform("EPSG:32633", "EPSG:4326", PLACE.c + 500 * columns, PLACE.f - 500 * rows)
    expected = values[rowcol(degrees, east, north)].reshape(64, 512)
    partner = open_partner(raster("m.tif", values, degrees, "EPSG:4326"), image, "label image")
    np.testing.assert_array_equal(contents(partner.scene), expected)


def test_one_survey_teaches_the_tiles_that_it_covers(cli):
    for tile in range(3):
        raster(f"in/{tile}.tif", grey(TRUTH), moved(64 * tile))
    raster("survey.tif", np.tile(TRUTH - 1, 2)[10:30, 5:100], moved(5, 10))
    assert "2.tif" in cli("train in --labels survey.tif --unlabelled none -o m.segmodel")
    cli("wavelet-em in --model m.segmodel -o out")
    assert error(load("out/2.labels.tif"), TRUTH) == 0
    assert "overlap" in cli("train in/2.tif --labels survey.tif -o n.segmodel", status=2)


@pytest.mark.parametrize(
    ("options", "kept"),
    [("--mask-values 0,4-5", [0, 4, 5]), ("--mask-bits 0,2", [2]), ("--mask-values 2,3 --mask-bits 0", [2])],
)
def test_a_coarser_quality_layer_by_values_or_bits(cli, options, kept):
    quality = np.repeat(np.arange(6, dtype=np.uint8), 4)[:, None] * np.ones(32, np.uint8)
    raster("a.tif", grey(TRUTH)), raster("q.tif", quality, moved(size=20), nodata=0)
    cli("wavelet-em a.tif -k 2 -o out --mask q.tif", options)
    np.testing.assert_array_equal(load("out/a.labels.tif"), TRUTH * np.isin(np.arange(48) // 8, kept)[:, None])


def ellipsoid(latitude):
    """Metres to a degree of latitude and of longitude on WGS 84."""
    sine, squared = np.sin(np.radians(latitude)), 0.00669437999014
    across = 6378137 / np.sqrt(1 - squared * sine**2)
    return np.radians([across * (1 - squared) / (1 - squared * sine**2), across * np.cos(np.radians(latitude))])


@pytest.mark.parametrize(
    ("crs", "transform", "area"),
    [
        ("EPSG:32633", PLACE, 100),
        ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5), (12000 / 3937) ** 2),
        ("EPSG:4326", Affine(1e-4, 0, 10, 0, -1e-4, 60), 1e-8 * ellipsoid(60).prod()),
        (
            "EPSG:3857",
            Affine(10, 0, 0, 0, -10, 8399737.89),
            0.5 * 100 * ellipsoid(60).prod() / np.radians(6378137) ** 2,
        ),
        (None, PLACE, None),
        ('LOCAL_CS["site",UNIT["metre",1]]', PLACE, None),
    ],
)
def test_true_areas(crs, transform, area):
    geometry = opened(raster("a.tif", TRUTH, transform, crs)).geometry
    assert mean_pixel_area(geometry, (48, 64)) == (area and pytest.approx(area, rel=2e-4))


def test_a_pixel_in_degrees_is_not_square():
    geometry = opened(raster("a.tif", TRUTH, Affine(1e-3, 0, 10, 0, -1e-3, 60), "EPSG:4326")).geometry
    assert pixel_sizes(geometry, 0, 0)[:2] == pytest.approx(1e-3 * ellipsoid(60), rel=1e-4)


def test_plain_pictures_do_not_load_rasterio():
    names = [str(save(f"a.{kind}", TRUTH)) for kind in ("png", "jpg", "tif")]
    code = f"""
import sys, pathlib, segtool.batch.plan as plan
for name in {names}:
    plan.open_image(pathlib.Path(name), plan.Settings()).description()
sys.exit(bool({{"rasterio", "zarr", "nibabel", "shapely"}} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
