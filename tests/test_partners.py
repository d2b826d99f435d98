"""Masks, scores, labels and truth as other programs save them, and the files that GIS programs keep beside images."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from helpers import config, error, grey, halves, listing, load, save
from PIL import Image, ImageDraw
from rasterio.transform import Affine

import segtool
from segtool import SegtoolError

TRUTH = halves(64, 96)
INSIDE = np.hypot(*np.mgrid[-32:32, -48:48]) < 28
PLACE = Affine(10, 0, 5000, 0, -10, 9000)
COLOURS = np.array([[0, 0, 0], [0, 160, 0], [0, 0, 255], [255, 0, 0]], np.uint8)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def paletted(path, indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(palette).tolist())
    Path(path).parent.mkdir(exist_ok=True)
    image.save(path)


def raster(path, bands, transform=PLACE, crs="EPSG:32633", driver="GTiff", **options):
    bands = bands.reshape(-1, *TRUTH.shape)
    with rasterio.open(path, "w", driver, 96, 64, len(bands), crs, transform, bands.dtype, **options) as file:
        file.write(bands)


def accuracy(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))["mean"]["accuracy"]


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


@pytest.mark.parametrize(
    "scores",
    [
        (TRUTH - 1).astype(np.int32),
        (TRUTH - 1) * np.uint8(100),
        (TRUTH - 1) * np.uint16(10_000),
        (TRUTH - 1) * np.float32(255),
        np.dstack([(TRUTH - 1) * np.uint8(230)] * 3),
        np.array([[TRUTH == 1, TRUTH == 2]], np.float32),
        np.dstack([TRUTH == 1, TRUTH == 2]).astype(np.float32)[None],
    ],
)
def test_scores_at_any_usual_scale_and_layout(scores):
    assert error(segtool.wavelet_em(grey(TRUTH), scores=scores).labels, TRUTH) == 0


def test_scores_of_a_doubtful_scale_are_flagged_and_their_nodata_is_no_evidence(cli):
    assert "reach only 90" in segtool.wavelet_em(grey(TRUTH), scores=(TRUTH - 1) * np.uint8(90)).report["notes"][0]
    scores = np.array([TRUTH == 1, TRUTH == 2], np.float32)
    scores[:, 10:13, 60:63] = -9999
    raster("s.tif", scores, nodata=-9999)
    cli("wavelet-em in --scores s.tif -o out")
    assert error(load("out/a.labels.png"), TRUTH) == 0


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
    Path("in/a.PGW").write_text("10\n0\n0\n-10\n5005\n8995\n")
    Path("in/a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    cli("wavelet-em in -k 2 -o out")
    with rasterio.open("out/a.labels.tif") as result:
        assert (result.transform, result.crs.to_epsg()) == (PLACE, 32633)
    Path("in/a.PGW").write_text("20\n0\n0\n-20\n5005\n8995\n")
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


def test_a_partner_of_another_place_is_refused(cli):
    raster("a.tif", grey(TRUTH)), raster("m.tif", INSIDE.astype(np.uint8), Affine(10, 0, 7000, 0, -10, 9000))
    assert "another place" in cli("wavelet-em a.tif -k 2 --mask m.tif", status=1)


@pytest.mark.parametrize("same_grid", [True, False])
def test_a_nifti_mask_is_turned_only_onto_the_same_grid(cli, same_grid):
    volume, mask = np.dstack([grey(TRUTH)] * 6), np.zeros((64, 96, 6), np.uint8)
    mask[:20, :70] = 1
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([2.0, 1, 3, 1])), "a.nii")
    stored = nibabel.Nifti1Image(mask, np.diag([2.0, 1, 3, 1])).as_reoriented([[1, -1], [0, 1], [2, 1]])
    nibabel.save(stored if same_grid else nibabel.Nifti1Image(mask, np.diag([-1.0, 1, 1, 1])), "m.nii")
    cli("wavelet-em a.nii -k 2 --mask m.nii -o out")
    np.testing.assert_array_equal(nibabel.load("out/a.labels.nii.gz").get_fdata() > 0, mask)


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


@pytest.mark.parametrize("name", ["l.jpg", "l.webp"])
@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("ground", ["white", "black"])
def test_hard_strokes_after_lossy_saving(cli, name, width, ground):
    layer = Image.new("RGB", (96, 64), ground)
    for line, colour in (([8, 8, 20, 56], "blue"), ([4, 16, 24, 16], "blue"), ([50, 50, 90, 10], "red")):
        ImageDraw.Draw(layer).line(line, colour, width)
    layer.save(name)
    cli("wavelet-em in -o out --labels", name)
    assert error(load("out/a.labels.png"), TRUTH) == 0


@pytest.mark.parametrize(
    ("ground", "paints"), [((250, 250, 245, 255), ["blue", "red"]), ((0, 0, 0, 0), ["black", "white"])]
)
def test_other_grounds_and_paints(cli, ground, paints):
    layer = Image.new("RGBA", (96, 64), ground)
    for x, paint in zip((10, 70), paints, strict=True):
        ImageDraw.Draw(layer).line([x, 5, x, 50], paint, 4)
    layer.save("l.png")
    cli("wavelet-em in -o out --labels l.png")
    assert error(load("out/a.labels.png"), TRUTH) == 0


def test_a_grey_gif_keeps_its_values(cli):
    save("l.gif", np.array([0, 3, 7], np.uint8)[TRUTH * (np.arange(64) % 9 == 0)[:, None]])
    cli("wavelet-em in -o out --labels l.gif")
    assert error(load("out/a.labels.png"), 4 * TRUTH - 1) == 0


@pytest.mark.parametrize("kind", ["png", "gif"])
def test_training_goes_by_colour_across_palettes_and_blank_masks(cli, kind):
    truths = {"a": TRUTH, "b": TRUTH + 1, "c": 2 * TRUTH - 1}
    for name, truth in truths.items():
        (
            save(f"in/{name}.png", grey(truth)),
            save(f"l/{name}.{kind}", COLOURS[truth]),
            save(f"t/{name}.png", COLOURS[truth]),
        )
    save("in/blank.png", grey(TRUTH)), save("l/blank.png", COLOURS[0 * TRUTH])
    cli("train in --labels l --unlabelled #000000 -o m.segmodel")
    cli("wavelet-em in/a.png in/b.png in/c.png --model m.segmodel -o out")
    assert accuracy(cli, "out t") == accuracy(cli, "out l") == 1


@pytest.mark.parametrize("ground", [0, 255])
def test_black_or_white_as_a_class_is_scored_by_colour(cli, ground):
    save("l/a.png", np.array([[0] * 3, [ground] * 3, [255, 0, 0]], np.uint8)[TRUTH])
    assert "--unlabelled none" in cli("train in --labels l -o m.segmodel", status=1)
    cli("train in --labels l --unlabelled none -o m.segmodel"), cli("wavelet-em in --model m.segmodel -o out")
    assert accuracy(cli, "out l") == 1


def test_listed_classes_are_scored_by_colour_or_with_a_hint(cli):
    classes = [{"mean": 50, "std": 5, "colour": "#00a000"}, {"mean": 100, "std": 5, "colour": "#0000ff"}]
    cli("wavelet-em in -o out -c", config(classes=classes))
    raster("bands.tif", np.moveaxis(COLOURS[TRUTH], 2, 0), interleave="band")
    save("zero-based.png", TRUTH - 1)
    assert accuracy(cli, "out bands.tif") == 1
    assert "--match collection gives 1.00" in cli("evaluate out zero-based.png")


def test_truth_that_is_unknown_in_places_or_lossy(cli):
    raster("nodata.tif", np.where(INSIDE, TRUTH, 255).astype(np.uint8), nodata=255)
    save("nan.npy", np.where(INSIDE, TRUTH, np.nan)[..., None]), save("lossy.jpg", (TRUTH - 1) * np.uint8(255))
    save("painted.png", COLOURS[np.where(INSIDE, TRUTH, 3)]), save("a.png", TRUTH)
    assert [
        accuracy(cli, "a.png", t) for t in ("nodata.tif", "nan.npy", "lossy.jpg", "painted.png --unlabelled #ff0000")
    ] == [1] * 4
    save("levels.jpg", TRUTH * np.uint8(120))
    assert "save it as PNG" in cli("evaluate a.png levels.jpg", status=1)


def test_evaluate_finds_the_truth_not_the_image_and_lists_failures(cli):
    save("in/a_gt.png", TRUTH), save("in/b.png", grey(TRUTH)), save("in/b_gt.png", TRUTH)
    cli("wavelet-em in/a.png in/b.png -k 2 -o out")
    assert accuracy(cli, "out in") == 1
    Path("in/b.png").write_text("junk")
    cli("wavelet-em in/b.png -k 2 -o out", status=1)
    printed = cli("evaluate out in --csv", status=1)
    assert "b.failed.json: no result" in printed and "\nb," not in printed


def test_other_programs_names_pair_with_the_truth(cli):
    for name in ("a_pred", "b_cp_masks", "c_Simple Segmentation"):
        save(f"theirs/{name}.png", TRUTH), save(f"truth/{name[0]}_gt.png", TRUTH)
    assert accuracy(cli, "theirs truth") == 1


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


def test_a_collections_summary_is_neither_lost_nor_left_stale(cli):
    for name, truth in (("a", TRUTH), ("b", TRUTH), ("c", 3 - TRUTH), ("d", 3 - TRUTH)):
        save(f"in/{name}.png", grey(TRUTH, ord(name))), save(f"truth/{name}.png", truth)
    cli("hdp in/a.png in/b.png -o out")
    assert "other images" in cli("hdp in/c.png in/d.png -o out", status=2)
    assert "name of a result" in cli("hdp in -o new --save-model new/collection.json", status=2)
    cli("hdp in/c.png in/d.png -o out --overwrite")
    assert accuracy(cli, "out truth") == 1
    cli("wavelet-em in/a.png -o out")
    assert "collection.json" in listing("out")
    cli("wavelet-em in/c.png -o out")
    assert "collection.json" not in listing("out")


def test_a_wrong_band_count_shows_before_any_work(cli):
    classes = [{"mean": [k, k], "std": 1} for k in (1, 2)]
    assert "would fail: the classes describe 2" in cli("wavelet-em in --dry-run -c", config(classes=classes), status=1)


def test_python_mistakes_are_named_and_masked_labels_are_hidden():
    image = grey(TRUTH)
    result = segtool.wavelet_em(image, labels=np.ma.array(np.where(INSIDE, TRUTH, 9), mask=~INSIDE))
    assert error(result.labels, TRUTH) == 0
    assert len(segtool.hdp(grey(TRUTH, seed) for seed in range(2))) == 2
    for mistake, message in (
        (lambda: segtool.hdp(np.dstack([image] * 3)), "one image"),
        (lambda: segtool.wavelet_em(image, model=result), "not a model"),
        (lambda: segtool.save_model("m.segmodel", result), "not a model"),
        (lambda: segtool.dp_mrf("a.png"), "not a path"),
    ):
        with pytest.raises(SegtoolError, match=message):
            mistake()
