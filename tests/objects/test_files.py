"""The object map, its table and the polygons, as other programs read them."""

import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import config, known, listing, load, save
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import rasterize
from skimage.measure import label, regionprops

import segtool
from segtool.objects import cutter

TRUTH = np.ones((60, 80), np.uint8)
TRUTH[5:25, 10:30], TRUTH[12:18, 17:23], TRUTH[40:50, 60:] = 2, 1, 2
WITH_CLASSES = "wavelet-em -o out -c config.yaml"


@pytest.fixture(autouse=True)
def _classes():
    config(classes=[known(0.05, 2)[0], known(0.05, 2)[1] | {"name": "=cell, µ"}])


def rows(path="out/a.objects.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def on_map(transform, crs):
    with rasterio.open("a.tif", "w", "GTiff", 80, 60, 1, crs, rasterio.Affine(*transform), "uint8") as file:
        file.write(TRUTH, 1)


def test_the_table_measures_every_band_in_real_units(cli):
    rng = np.random.default_rng(0)
    bands = np.stack([TRUTH + rng.normal(0, 0.2, TRUTH.shape), rng.uniform(0, 900, TRUTH.shape)]).astype(np.float32)
    bands[1, 6, 11] = np.nan
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Channel": {"Name": ["DAPI", "GFP"]}}
    save("a.tif", bands, ome=True, metadata=metadata)
    cli("wavelet-em a.tif -o out -k 2 --bands 1 --objects auto")
    ids, chances = load("out/a.objects.tif"), load("out/a.probs.tif")[1]
    assert list(rows()[0])[:5] == ["id", "class", "pixels", "area", "area_unit"]
    assert [(row["area_unit"], row["on_border"]) for row in rows()] == [("µm^2", "0"), ("µm^2", "1")]
    for row, region in zip(rows(), regionprops(ids, spacing=0.5), strict=True):
        own = ids == int(row["id"])
        expected = {"area": region.area, "perimeter": region.perimeter, "probability": chances[own].mean()}
        expected |= {"mean_GFP": np.nanmean(bands[1, own]), "std_DAPI": bands[0, own].std()}
        assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_no_objects_is_a_header_and_no_rows(cli):
    save("a.png", np.ones((20, 30), np.uint8))
    cli(WITH_CLASSES, "a.png --objects 2 --write objects,polygons,overlay,report")
    assert rows() == []
    assert "solidity" in Path("out/a.objects.csv").read_text()
    assert not load("out/a.objects.tif").any()
    assert json.loads(Path("out/a.polygons.geojson").read_text())["features"] == []


def test_ids_do_not_wrap_and_run_on_through_a_series(cli):
    dots = np.ones((2, 380, 380), np.uint8)
    dots[:, ::2, ::2] = 2
    save("a.tif", dots, metadata={"axes": "TYX"})
    cli(WITH_CLASSES, "a.tif --write objects,report")
    assert np.array_equal(load("out/a.objects.tif")[dots == 2], np.arange(2 * 190**2) + 1)
    assert load("out/a.report.json")["classes"][1]["frame_objects"] == [190**2] * 2


def test_a_volume_keeps_its_affine(cli):
    volume, affine = (
        np.ones((20, 24, 12), np.float32),
        np.array([[0, -1, 0, 5], [2, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]]),
    )
    volume[4:9, 10:19, 3:6] = 2
    image = nibabel.Nifti1Image(volume, affine)
    image.header.set_xyzt_units("mm")
    image.to_filename("a.nii")
    cli(WITH_CLASSES, "a.nii --write objects,polygons")
    ids, (row,) = nibabel.load("out/a.objects.nii.gz"), rows()
    assert np.array_equal(ids.affine, affine)
    assert np.array_equal(ids.dataobj, volume - 1)
    assert (float(row["area"]), row["area_unit"]) == (5 * 9 * 3 * 6, "mm^3")
    assert [float(row[f"map_{axis}"]) for axis in "xyz"] == pytest.approx((affine @ [6, 14, 4, 1])[:3])
    assert [
        each["geometry"]["plane"]["z"] for each in json.loads(Path("out/a.polygons.geojson").read_text())["features"]
    ] == [3, 4, 5]


def test_a_geopackage_lies_on_the_map(cli, monkeypatch):
    monkeypatch.setattr(cutter, "PICTURE_TILE", (1, 16, 16))
    on_map((10, 0, 5e5, 0, -10, 4e6), "EPSG:32633")
    cli(WITH_CLASSES, "a.tif --write objects,polygons")
    meta, _, outlines, fields = pyogrio.raw.read("out/a.polygons.gpkg")
    ring, block = shapely.from_wkb(outlines)
    assert (meta["crs"], list(meta["fields"])) == ("EPSG:32633", list(rows()[0]))
    assert ring.equals(shapely.box(500100, 3999750, 500300, 3999950) - shapely.box(500170, 3999820, 500230, 3999880))
    assert shapely.get_num_coordinates(block) == 5
    table = dict(zip(meta["fields"], fields, strict=True))
    assert table["area"] == pytest.approx([ring.area, block.area])
    assert (table["map_x"][1], table["map_y"][1]) == pytest.approx(block.centroid.coords[0], abs=1e-6)
    assert (table["class_name"][0], rows()[0]["class_name"]) == ("=cell, µ", "'=cell, µ")
    assert "skipped" in cli(WITH_CLASSES, "a.tif --write objects,polygons --resume")


def test_areas_and_lengths_are_on_the_ground(cli):
    on_map((1, 0, 0, 0, -1, 70), "EPSG:4326")
    cli(WITH_CLASSES, "a.tif --objects 2")
    block, report = rows()[1], load("out/a.report.json")
    zone = 6371e3**2 * np.radians(1) * -np.diff(np.sin(np.radians(70 - np.arange(61))))
    assert float(block["area"]) == pytest.approx(20 * zone[40:50].sum(), rel=0.005)
    assert float(block["perimeter"]) == pytest.approx(2 * 111e3 * (9 + 19 * np.cos(np.radians(25))), rel=0.005)
    assert report["classes"][0]["area"] == pytest.approx(zone @ (TRUTH == 1).sum(axis=1), rel=0.005)
    assert block["area_unit"] == report["area_unit"] == "m^2"


def test_geojson_is_in_qupaths_dialect(cli):
    save("a.png", TRUTH)
    cli(WITH_CLASSES, "a.png --write polygons")
    features = json.loads(Path("out/a.polygons.geojson").read_text())["features"]
    drawn = [(each["geometry"], each["properties"]["class"]) for each in features]
    assert np.array_equal(rasterize(drawn, TRUTH.shape), TRUTH)
    assert features[1]["properties"]["classification"] == {"name": "=cell, µ", "color": [0xF2, 0x8E, 0x1C]}
    assert features[1]["properties"]["measurements"]["pixels"] == 364
    assert pyogrio.read_info("out/a.polygons.geojson")["features"] == 4


@given(st.integers(0, 999), st.sampled_from(["none", "all"]))
def test_polygons_of_noise_are_valid_and_exact(monkeypatch, seed, objects):
    monkeypatch.setattr(cutter, "PICTURE_TILE", (1, 8, 8))
    labels = np.random.default_rng(seed).choice([1, 2], (19, 21), p=[0.3, 0.7])
    options = {"objects": "all", "keep_whole": True} if objects == "all" else {}
    table = segtool.wavelet_em(labels, classes=known(0.01, 2), write="polygons", **options).polygons
    assert shapely.is_valid(table["geometry"]).all()
    assert np.array_equal(shapely.area(table["geometry"]), table["pixels"])
    burnt = rasterize(zip(table["geometry"], table["id"], strict=True), labels.shape)
    assert np.array_equal(burnt, label(labels, connectivity=1 + (objects == "all")))


def test_a_streamed_scene_gives_the_same_objects(cli):
    save("a.tif", np.tile(TRUTH, (19, 14)), tile=(256, 256))
    cli(WITH_CLASSES, "a.tif --write objects")
    cli(WITH_CLASSES, "a.tif --write objects,report --memory 4M -o small")
    assert load("small/a.report.json")["input"]["streamed"]
    assert len(rows()) == 2 * 19 * 14
    assert rows("small/a.objects.csv") == rows()
    assert np.array_equal(load("small/a.objects.tif"), load("out/a.objects.tif"))


def test_the_files_follow_the_rules_of_all_results(cli):
    save("a.png", TRUTH)
    command = (WITH_CLASSES, "a.png --write objects,polygons")
    Path("out").mkdir()
    Path("out/a.objects.csv").write_text("my own counts")
    assert "another program" in cli(*command, status=2)
    cli(*command, "--overwrite")
    assert "skipped" in cli(*command, "--resume")
    Path("out/a.objects.csv").write_text("id")
    cli(*command, "--resume")
    assert len(rows()) == 2
    cli(*command, "--resume --drop-border")
    assert len(rows()) == 1
    cli(WITH_CLASSES, "a.png --write labels")
    assert listing("out") == ["a.labels.png"]


@pytest.mark.parametrize(
    "options", ["--min-size 4", "--objects auto --write labels", "--objects 0", "--objects 2 --min-size 9 --max-size 3"]
)
def test_options_that_cannot_apply_are_refused(cli, options):
    cli(WITH_CLASSES, save("a.png", TRUTH), options, status=2)
    assert not Path("out").exists()


def test_the_report_counts_by_frame_and_serves_as_a_config(cli):
    frames = np.stack([TRUTH, np.where(np.arange(80) < 5, 0, 1).repeat(60).reshape(80, 60).T]).astype(np.uint8)
    save("wells/x/a.tif", frames, metadata={"axes": "TYX"})
    cli(WITH_CLASSES, "wells --nodata 0 --objects auto")
    report = load("out/x/a.report.json")
    assert [entry["frame_pixels"] for entry in report["classes"]] == [[4236, 4500], [564, 0]]
    assert (report["source"], report["left_out"], report["frame_left_out"]) == ("x/a.tif", 300, [0, 300])
    assert report["area_unit"] is report["classes"][0]["area"] is None
    assert np.array_equal(segtool.wavelet_em(TRUTH, classes=report["classes"]).labels, TRUTH)
