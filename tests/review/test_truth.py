"""Truth in the forms that people keep it."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from helpers import config, grey, halves, save
from rasterio.transform import Affine

TRUTH = halves(64, 96)


INSIDE = np.hypot(*np.mgrid[-32:32, -48:48]) < 28


PLACE = Affine(10, 0, 5000, 0, -10, 9000)


COLOURS = np.array([[0, 0, 0], [0, 160, 0], [0, 0, 255], [255, 0, 0]], np.uint8)


@pytest.fixture(autouse=True)
def _image(_in_a_scratch_folder):
    save("in/a.png", grey(TRUTH))


def raster(path, bands, transform=PLACE, crs="EPSG:32633", driver="GTiff", **options):
    bands = bands.reshape(-1, *TRUTH.shape)
    with rasterio.open(path, "w", driver, 96, 64, len(bands), crs, transform, bands.dtype, **options) as file:
        file.write(bands)


def accuracy(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json"))["mean"]["accuracy"]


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


@pytest.fixture
def named(cli):
    raster("map.tif", grey(TRUTH))
    classes = [{"name": "water", "mean": 50, "std": 5}, {"name": "Land", "mean": 100, "std": 5}]
    cli("wavelet-em map.tif -o out -c", config(classes=classes))
    Path("truth").mkdir()


def polygons(path, *features):
    """Each is a class, and the columns that it spans."""
    boxes = [shapely.box(*PLACE @ (left, 0), *PLACE @ (right, 64)) for _, left, right in features]
    kinds, kind = np.array([each[0] for each in features], object), "Polygon"
    pyogrio.raw.write(path, shapely.to_wkb(boxes), [kinds], ["kind"], geometry_type=kind, crs="EPSG:32633")


def test_polygons_are_matched_by_name_and_scored_where_drawn(cli, named):
    polygons("truth/map.gpkg", ("water", 0, 40), ("land", 50, 60))
    pooled = json.loads(cli("evaluate out truth --label-field kind --json"))["pooled"]
    assert pooled["confusion"] == {"water": {"water": 32 * 64, "land": 8 * 64}, "land": {"land": 10 * 64}}


def test_one_mask_for_each_class(cli, named):
    save("truth/map-water.png", (TRUTH == 1) * np.uint8(255)), save("truth/map-land.png", (TRUTH == 2) * np.uint8(255))
    result = json.loads(cli("evaluate out truth --json"))
    assert (result["mean"]["accuracy"], set(result["mean"]["classes"]), result["missing"]) == (1, {"water", "land"}, [])


def test_a_raster_that_covers_part_of_the_scene_is_matched_by_place(cli, named):
    raster("truth/map.tif", np.roll(TRUTH, -20, axis=1), PLACE @ Affine.translation(20, 0))
    pooled = json.loads(cli("evaluate out truth --json"))["pooled"]
    assert pooled["confusion"] == {"1": {"1": 12 * 64}, "2": {"2": 64 * 64}}


def test_shapes_are_objects_even_where_they_touch(cli):
    found = np.zeros(TRUTH.shape, np.uint8)
    found[:, 10:20], found[:, 20:30], found[:, 70:80] = 1, 2, 3
    raster("cut.tif", found), polygons("cells.gpkg", ("cell", 10, 20), ("cell", 20, 30))
    mean = json.loads(cli("evaluate cut.tif cells.gpkg --objects --json"))["mean"]
    assert (mean["object_recall"], mean["object_precision"]) == (1, 2 / 3)


def test_an_image_may_have_a_mask_for_only_one_class(cli):
    save("in/b.png", grey(TRUTH))
    for name, k in (("a-water", 1), ("a-land", 2), ("b-land", 2)):
        save(f"truth/{name}.png", (k == TRUTH) * np.uint8(255))
    classes = [{"name": "water", "mean": 50, "std": 5}, {"name": "land", "mean": 100, "std": 5}]
    cli("wavelet-em in -o out -c", config(classes=classes))
    assert [list(row["classes"]) for row in json.loads(cli("evaluate out truth --json"))["images"]][1] == ["land"]


@pytest.mark.parametrize("stack", ["depth", "time"])
def test_a_stack_is_scored_on_the_files_that_have_a_truth(cli, stack):
    for i in (1, 2, 3):
        save(f"scan/rock{i}.png", grey(TRUTH, i))
    save("truth/rock2.png", TRUTH - 1)
    cli(f"wavelet-em scan --stack {stack} -k 2 -o out")
    assert json.loads(cli("evaluate out truth --json"))["pooled"]["confusion"] == {"0": {"0": 2048}, "1": {"1": 4096}}
