"""Values in the units that files declare, and bands by number or name."""

from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import rasterio
import xarray
from helpers import config, error, halves, load, noisy, save
from rasters import assert_reads, contents, opened, raster

import segtool
from segtool.errors import SegtoolError
from segtool.io.bands import Expected
from segtool.io.read import open_image
from segtool.settings import Settings

TRUTH = halves(48, 64)
COUNTS = (1000 * noisy(TRUTH, 0.05)).astype(np.uint16)
BANDS = np.array([COUNTS, 4000 - COUNTS, COUNTS // 2])
NAMES = ("red", "nir", "swir 1")


@pytest.mark.parametrize("bits", [12, 15])
def test_jpeg_2000_is_not_stretched_except_for_a_format_1_model(bits):
    Path("a.jp2").write_bytes(imagecodecs.jpeg2k_encode(COUNTS, bitspersample=bits, codecformat="jp2"))
    assert_reads("a.jp2", COUNTS)
    older = open_image(Path("a.jp2"), Settings(), expected=Expected(stored_units=True))
    np.testing.assert_array_equal(contents(older.scene), COUNTS << 16 - bits)


@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.img", "ENVI"), ("a.png", "PNG")])
def test_scale_and_offset_apply_and_nodata_is_stored(name, driver):
    bands = BANDS.copy()
    bands[:, :3] = 7
    raster(name, bands, driver=driver, tags={"scales": (1e-4, 2, 1), "offsets": (-0.1, 0, 5)})
    expected = np.where(bands == 7, np.nan, (bands.T * (1e-4, 2, 1) + (-0.1, 0, 5)).T)
    np.testing.assert_allclose(contents(opened(name, nodata=7).scene), expected, atol=1e-6)
    older = open_image(Path(name), Settings(), expected=Expected(stored_units=True))
    np.testing.assert_array_equal(contents(older.scene), bands)


def test_a_scaled_nifti_is_scaled_for_every_model():
    image = nibabel.Nifti1Image(np.dstack([COUNTS] * 2), np.eye(4))
    image.header.set_slope_inter(0.5, -10)
    nibabel.save(image, "a.nii")
    expected = nibabel.load("a.nii").get_fdata().T
    assert_reads("a.nii", np.where(COUNTS[0, 0] == COUNTS.T, np.nan, expected), nodata=float(COUNTS[0, 0]))
    older = open_image(Path("a.nii"), Settings(), expected=Expected(stored_units=True))
    np.testing.assert_array_equal(contents(older.scene), expected)


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, -0.1), (1, -1000), (40, 0)])
@pytest.mark.parametrize("older", [False, True])
def test_classes_in_stored_values_are_converted_with_a_note(cli, gain, offset, older):
    raster("a.tif", COUNTS, tags={"scales": [gain], "offsets": [offset]})
    scale, shift = (1, 0) if older else (gain, offset)
    classes = [{"mean": mean * scale + shift, "std": 50 * scale} for mean in (1000, 2000)]
    assert ("converted" in cli("wavelet-em a.tif -o out -c", config(classes=classes))) == older
    assert error(load("out/a.labels.tif"), TRUTH) == 0
    assert load("out/a.report.json")["classes"][1]["mean"] == pytest.approx([2000 * gain + offset], rel=0.01)


def test_a_prior_in_stored_values_is_converted():
    image = opened(raster("a.tif", COUNTS, tags={"scales": [1e-3]}))
    prior = image.adapted(Settings(prior={"mean": (1500,), "scale": 1e4})).prior
    assert (*prior["mean"], prior["scale"]) == pytest.approx((1.5, 0.01))


@pytest.mark.parametrize(("asked", "expected"), [("3,1", [2, 0]), ("NIR, swir 1", [1, 2]), ("2-3", [1, 2])])
def test_bands_by_number_or_name(cli, asked, expected):
    raster("a.tif", BANDS, tags={"descriptions": NAMES})
    cli("wavelet-em a.tif -k 2 -o out -c", config(bands=asked))
    report = load("out/a.report.json")
    assert report["input"]["band_names"] == [NAMES[band] for band in expected]
    means = sorted(each["mean"] for each in report["classes"])
    np.testing.assert_allclose(
        means, sorted(BANDS[expected][:, k == TRUTH].mean(axis=1).tolist() for k in (1, 2)), 1e-4
    )


def test_a_missing_band_is_named_and_a_gap_in_an_unused_one_costs_nothing(cli):
    raster("a.tif", np.array([COUNTS, COUNTS * np.nan], np.float32), tags={"descriptions": NAMES[:2]})
    assert "they are red, nir" in cli("wavelet-em a.tif --bands blue", status=1)
    assert opened("a.tif", bands=[1]).scene.with_all_bands().band_names == NAMES[:2]
    assert_reads("a.tif", COUNTS, bands=["red"])


def test_bands_follow_the_names_that_are_expected():
    def read(*names):
        return contents(open_image(Path("a.ome.tif"), Settings(), expected=Expected(names)).scene)

    save("a.ome.tif", BANDS, photometric="minisblack", metadata={"axes": "CYX", "Channel": {"Name": NAMES}})
    np.testing.assert_array_equal(read("Swir 01", "red"), BANDS[[2, 0]])
    np.testing.assert_array_equal(read("red", "B8", "B11"), BANDS)
    with pytest.raises(SegtoolError, match="--bands"):
        read("nir", "swir 1", "swir 2")


def test_training_puts_named_bands_in_one_order(cli):
    for name, order in (("a", [0, 1]), ("b", [1, 0])):
        raster(f"in/{name}.tif", BANDS[order], tags={"descriptions": [NAMES[band] for band in order]})
    cli("train in -o m.segmodel --labels", raster("l.tif", TRUTH))
    cli("wavelet-em in --model m.segmodel -o out")
    assert error(load("out/a.labels.tif"), TRUTH) == error(load("out/b.labels.tif"), TRUTH) == 0


def test_a_model_remembers_bands_that_were_chosen_by_number(cli):
    cli("train --bands 2,1 -o m.segmodel", raster("a.tif", BANDS), "--labels", raster("l.tif", TRUTH))
    cli("wavelet-em a.tif --model m.segmodel -o out")
    assert load("out/a.report.json")["input"]["bands_used"] == [2, 1]
    assert error(load("out/a.labels.tif"), TRUTH) == 0


def test_from_python_an_xarray_brings_its_axes_and_names():
    image = xarray.DataArray(BANDS, {"band": list(NAMES)}, ("band", "y", "x"))
    model = segtool.train([image, image], labels=[None, TRUTH], bands=["red", "nir"])
    assert error(segtool.wavelet_em(image[::-1], model=model).labels, TRUTH) == 0


@pytest.mark.parametrize("text", ["-3.402823e+38", "-3.40282e+38", "-3.4028234663852886e+38", "-9999.9", "1e20"])
def test_rounded_nodata_is_what_gdal_masks(text):
    image = COUNTS.astype(np.float32)
    image[:5] = np.finfo(np.float32).min if "e+38" in text else float(text)
    save("a.tif", image, extratags=[(42113, "s", 0, text, True)])
    assert_reads("a.tif", np.where(np.arange(48)[:, None] < 5, np.nan, image))


def test_an_xarray_dataset_with_its_place():
    places = {"y": 95.0 - 10 * np.arange(48), "x": 5.0 + 10 * np.arange(64)}
    places["spatial_ref"] = xarray.DataArray(0, attrs={"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()})
    data = xarray.Dataset({"nir": (("y", "x"), BANDS[0]), "red": (("y", "x"), BANDS[1])}, places)
    data.to_zarr("a.zarr", consolidated=False)
    image = assert_reads("a.zarr", BANDS[:2])
    assert (image.scene.band_names, image.geometry.affine[:6]) == (("nir", "red"), (10, 0, 0, 0, -10, 100))


def test_a_palettes_nodata_is_an_index():
    with rasterio.open(raster("a.tif", TRUTH + (np.arange(48)[:, None] < 5) * np.uint8(7), nodata=8), "r+") as file:
        file.write_colormap(1, {1: (0, 0, 0), 2: (8, 8, 8), 8: (0, 0, 0), 9: (9, 0, 0)})
        kept = file.read_masks(1) > 0
    np.testing.assert_array_equal(np.isfinite(contents(opened("a.tif").scene)), [kept] * 3)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [{"_FillValue": -9999.0}, {"_FillValue": 0, "dtype": "u2"}, {"_FillValue": -1, "dtype": "i2", "scale_factor": 0.5}],
)
def test_a_zarr_reads_as_xarray_reads_it(version, encoding):
    holed = xarray.DataArray(np.where(TRUTH == 1, np.nan, COUNTS), dims=("y", "x"), name="v")
    holed.to_dataset().to_zarr("a.zarr", zarr_format=version, encoding={"v": encoding})
    assert_reads("a.zarr", xarray.open_zarr("a.zarr").v.values)


@pytest.mark.parametrize(("dtype", "level"), [("u2", "noise"), ("u2", 900), ("u1", 255), ("u2", 0)])
def test_a_fourth_channel_that_is_black_but_for_one_cell_is_data(dtype, level):
    image = np.random.default_rng(0).integers(90, 110, (600, 600, 4)).astype(dtype)
    cell = np.hypot(*np.mgrid[:600, :600] - 140) < 12
    image[..., 3] = cell * (image[..., 3] if level == "noise" else level)
    assert opened(save("a.tif", image)).scene.bands == 4


def test_opacity_is_data_when_it_is_asked_for():
    save("a.png", np.dstack([TRUTH] * 3 + [255 * (TRUTH - 1)]))
    assert_reads("a.png", [TRUTH, 255 * (TRUTH - 1)], bands=[1, 4])
