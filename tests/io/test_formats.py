"""Files as people have them, each written by the test itself."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from helpers import error, grey, halves, load, noisy, photo, save
from PIL import Image, ImageOps
from rasterio.transform import Affine

from segtool.io.read import open_image
from segtool.settings import Settings

RNG = np.random.default_rng(0)
DEEP = RNG.integers(1, 65535, (20, 30, 4), np.uint16)
RGB = (DEEP[..., :3] >> 8).astype(np.uint8)
TRUTH = halves()


def pixels(path, **settings):
    """(y, x, bands) and validity of the first plane."""
    scene = open_image(Path(path), Settings(**settings)).scene
    patch = scene.read(scene.frame_windows()[0])
    return np.moveaxis(patch.values[:, 0], 0, 2), patch.valid[0]


@pytest.mark.parametrize("name", ["a.PNG", "a.bmp", "a.Ppm", "a.jp2", "a.webp", "a.TIFF", "снимок 細胞 é.png"])
def test_colour_pictures_are_read_exactly(name):
    Image.fromarray(RGB).save(name, lossless=True)
    np.testing.assert_array_equal(pixels(name)[0], RGB)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.jpeg2k_encode])
def test_sixteen_bits_survive(bands, encode):
    Path("a.png").write_bytes(encode(np.ascontiguousarray(DEEP[..., :bands]).squeeze()))
    opacity = encode is imagecodecs.png_encode and bands in (2, 4)  # in JPEG 2000, so varied a band is data
    np.testing.assert_array_equal(pixels("a.png")[0], DEEP[..., : bands - opacity])


def test_sixteen_bit_pnm():
    Path("a.ppm").write_bytes(b"P6\n# note\n30 20\n65535\n" + DEEP[..., :3].astype(">u2").tobytes())
    Path("a.pgm").write_bytes(b"P5 30 20 65535\n" + DEEP[..., 0].astype(">u2").tobytes())
    np.testing.assert_array_equal(pixels("a.ppm")[0], DEEP[..., :3])
    np.testing.assert_array_equal(pixels("a.pgm")[0], DEEP[..., :1])


@pytest.mark.parametrize("memory", [None, 2**12])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"bigtiff": True, "tile": (16, 16)}, {"compression": "lzw", "predictor": True,
      "rowsperstrip": 3},
     {"compression": "zstd", "tile": (16, 16)}, {"compression": "packbits", "rowsperstrip": 1}],
)  # fmt: skip
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_layouts_whole_and_by_window(options, planar, memory):
    image = np.tile(DEEP[..., :3], (3, 3, 1))
    save(
        "a.tif",
        np.moveaxis(image, 2, 0) if planar else image,
        photometric="rgb",
        planarconfig=2 if planar else 1,
        **options,
    )
    assert open_image(Path("a.tif"), Settings(memory=memory and 8 * memory)).streamed == bool(memory)
    np.testing.assert_array_equal(pixels("a.tif", memory=memory and 8 * memory)[0], image)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tiff", "a.bmp"])
def test_a_palette_picture_is_read_as_colours(name):
    picture = Image.fromarray(RGB).quantize(16)
    picture.save(name)
    read = pixels(name)[0]
    np.testing.assert_array_equal(read >> 8 if read.dtype == np.uint16 else read, picture.convert("RGB"))


@pytest.mark.parametrize("name", ["a.jpg", "a.tiff"])
def test_cmyk_is_not_taken_for_alpha(name):
    Image.fromarray(photo()).convert("CMYK").save(name, **({"quality": 95} if name == "a.jpg" else {}))
    read, valid = pixels(name)
    assert valid.all()
    assert np.abs(read * (255 / read.max()) - photo()).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
def test_alpha_zero_is_left_out(name):
    Image.fromarray(np.dstack([RGB, np.where(RGB[..., 0] > 50, 200, 0).astype(np.uint8)])).save(name, lossless=True)
    read, valid = pixels(name)
    assert read.shape == RGB.shape
    np.testing.assert_array_equal(valid, RGB[..., 0] > 50)


def test_one_bit_and_white_is_zero(cli):
    Image.fromarray(TRUTH == 2).save("a.png")
    save("b.tif", TRUTH == 1, photometric="miniswhite", metadata=None), save("c.tif", TRUTH == 2)
    cli("wavelet-em a.png b.tif c.tif -o out")
    assert [error(load(f"out/{name}.labels.png"), TRUTH) for name in "abc"] == [0, 0, 0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tiff"])
def test_exif_orientation(orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(name, exif=exif)
    np.testing.assert_array_equal(pixels(name)[0], ImageOps.exif_transpose(Image.open(name)))


@pytest.mark.parametrize("partners_turned", [True, False])
def test_labels_and_mask_line_up_with_an_upside_down_image(cli, partners_turned):
    exif = Image.Exif()
    exif[0x0112] = 3
    labels, mask = np.zeros_like(TRUTH), np.ones_like(TRUTH)
    labels[20, 5], labels[20, 50], mask[:5] = 1, 2, 0
    save("a.png", grey(TRUTH)[::-1, ::-1], exif=exif)
    for name, array in (("l.png", labels), ("m.png", mask)):
        save(name, array[::-1, ::-1], exif=exif) if partners_turned else save(name, array)
    cli("wavelet-em a.png --labels l.png --mask m.png -o out")
    np.testing.assert_array_equal(load("out/a.labels.png"), TRUTH * mask)


@pytest.mark.parametrize(
    ("shape", "options", "grid", "bands"),
    [
        ((20, 30, 2), {}, (1, 1, 20, 30), 2),
        ((3, 20, 30), {"imagej": True, "metadata": {"axes": "ZYX"}}, (1, 3, 20, 30), 1),
        ((30, 20, 30), {"ome": True, "metadata": {"axes": "CYX"}}, (1, 1, 20, 30), 30),
        ((2, 5, 3, 20, 30), {"imagej": True, "metadata": {"axes": "TZCYX"}}, (2, 5, 20, 30), 3),
    ],
)
def test_axes_come_from_metadata(shape, options, grid, bands):
    scene = open_image(save("a.tif", np.zeros(shape, np.uint8), **options), Settings()).scene
    assert (scene.grid, scene.bands) == (grid, bands)


def test_ambiguous_axes_ask_for_the_option_and_no_page_is_dropped(cli):
    with tifffile.TiffWriter("a.tif") as file:
        for page in range(5):
            file.write(noisy(TRUTH, 0.2, page))
    assert "--axes" in cli("wavelet-em a.tif -o out", status=1)
    cli("wavelet-em a.tif --axes TYX -o out")
    assert error(load("out/a.labels.tif"), np.array([TRUTH] * 5)) == 0
    assert "PNG cannot" in cli("wavelet-em a.tif --axes TYX --labels-format png -o other", status=1)


@pytest.mark.parametrize("transform", [Affine(30, 0, 5e5, 0, -30, 4e6), Affine(10, 2, 100, 3, -10, 200)])
@pytest.mark.parametrize("memory", ["", "--memory 1M"])
def test_georeferencing_and_nodata_carry_over(cli, transform, memory):
    truth = halves(200, 300)
    image = np.array([noisy(truth, 0.2, band) for band in range(5)])
    image[2, :7] = -9999
    profile = {
        "crs": "EPSG:32633",
        "transform": transform,
        "nodata": -9999,
        "tiled": True,
        "blockxsize": 32,
        "blockysize": 32,
        "compress": "deflate",
    }
    with rasterio.open("a.tif", "w", "GTiff", 300, 200, 5, dtype="float32", **profile) as file:
        file.write(image)
    cli("wavelet-em a.tif -k 2 -o out", memory)
    with rasterio.open("out/a.labels.tif") as labels, rasterio.open("out/a.probs.tif") as shares:
        assert (
            (labels.crs, labels.transform, labels.nodata)
            == (shares.crs, shares.transform, 0)
            == ("EPSG:32633", transform, 0)
        )
        np.testing.assert_array_equal(labels.read(1), truth * (image[2] > -9999))
        assert shares.count == 2
        assert labels.colormap(1)[1][:3] != (0, 0, 0)
    assert load("out/a.report.json")["input"]["unit"] == "m"


def test_georeferenced_jpeg_2000(cli):
    transform = Affine(30, 0, 5e5, 0, -30, 4e6)
    with rasterio.open(
        "a.jp2", "w", "JP2OpenJPEG", 60, 40, 1, "EPSG:32633", transform, "uint8", reversible=True, quality=100
    ) as file:
        file.write(grey(TRUTH), 1)
    cli("wavelet-em a.jp2 -k 2 -o out")
    with rasterio.open("out/a.labels.tif") as labels:
        assert (labels.crs, labels.transform) == ("EPSG:32633", transform)


def test_nodata_zero_keeps_pure_red():
    save("a.png", np.array([[[255, 0, 0], [0, 0, 0]]], np.uint8))
    assert pixels("a.png", nodata=0)[1].tolist() == [[True, False]]


@pytest.mark.parametrize("ome", [False, True])
def test_voxel_size_carries_over(cli, ome):
    volume = noisy(np.array([TRUTH] * 6), 0.2)
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.0}
    options = {"ome": True} if ome else {"imagej": True, "resolution": (4, 4)}
    save("a.tif", volume, metadata={"axes": "ZYX"} | (sizes if ome else {"spacing": 2.0, "unit": "um"}), **options)
    cli("wavelet-em a.tif -k 2 -o out")
    for name in ("labels", "probs"):
        geometry = open_image(Path(f"out/a.{name}.tif"), Settings()).geometry
        assert (geometry.size, geometry.unit) == ((2, 0.25, 0.25), "µm")
    assert load("out/a.probs.tif").shape == (2, 6, 40, 60)
    assert load("out/a.overlay.png").shape[1] > 2 * 40


def test_pixel_size_reaches_a_png(cli):
    save("a.tif", grey(TRUTH), imagej=True, resolution=(2, 2), metadata={"unit": "micron"})
    cli("wavelet-em a.tif -k 2 -o out")
    assert Image.open("out/a.labels.png").info["dpi"] == pytest.approx((50800, 50800))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_goes_in_and_out_with_its_geometry(cli, name):
    truth, affine = np.array([TRUTH] * 7).T, np.array([[0, -1, 0, 5], [2, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    mask = np.ones(truth.shape, np.uint8)
    mask[:, :4] = 0
    nibabel.save(nibabel.Nifti1Image(noisy(truth, 0.2), affine), name)
    nibabel.save(nibabel.Nifti1Image(mask, affine), "mask.nii.gz")
    for _ in range(2):  # the second run must recognise the first's stamp
        cli("wavelet-em", name, "-k 2 --mask mask.nii.gz -o out")
    written = nibabel.load("out/a.labels.nii.gz")
    np.testing.assert_allclose(written.affine, affine)
    assert error(written.get_fdata(), truth * mask) < 0.001


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_stores_are_found_in_folders(cli, version):
    zarr.create_array("in/plain.zarr", data=noisy(TRUTH, 0.2), chunks=(16, 16), zarr_format=version)
    group = zarr.create_group("in/ome.zarr", zarr_format=version)
    group.create_array("0", data=noisy(np.array([TRUTH] * 5), 0.2))
    group.attrs["multiscales"] = [{"axes": [{"name": axis} for axis in "cyx"], "datasets": [{"path": "0"}]}]
    cli("wavelet-em in -k 2 -o out")
    assert error(load("out/plain.labels.png"), TRUTH) == error(load("out/ome.labels.png"), TRUTH) == 0


def test_outputs_are_exact_and_visible(cli):
    save("a.tif", noisy(TRUTH, 0.2))
    cli("wavelet-em a.tif -k 2 -o out")
    labels, shares = Image.open("out/a.labels.png"), load("out/a.probs.tif")
    assert labels.mode == "P"
    assert np.asarray(labels.convert("RGB")).max(axis=2).min() > 100
    assert shares.dtype == np.float32
    np.testing.assert_array_equal(shares.argmax(axis=0) + 1, labels)
    cli("wavelet-em a.tif -k 1 -o out")
    assert load("out/a.probs.tif").shape == (1, 40, 60)


def test_impossible_sizes_and_pickles_are_refused(cli):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 0, 0, 0, 0))
    Path("bomb.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(100))) + chunk(b"IEND", b"")
    )
    with tifffile.TiffFile(save("bomb2.tif", RGB[..., 0], metadata=None), mode="r+") as file:
        file.pages[0].tags["ImageLength"].overwrite(2**30)
    np.save("code.npy", np.array([{}, {}]), allow_pickle=True)
    assert "claims" in cli("wavelet-em bomb.png -o out", status=1)
    assert "claims" in cli("wavelet-em bomb2.tif -o out", status=1)
    assert "cannot be read" in cli("wavelet-em code.npy -o out", status=1)
