"""Labels drawn as polygons, lines and points, and as one mask for each class."""

import json
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio.features
import rasterio.warp
import roifile
import shapely
from helpers import error, grey, halves, load, save
from rasters import PLACE, contents, opened, raster

from segtool.io.labels import open_labels
from segtool.settings import Settings

TRUTH = halves(48, 96)
LEFT, RIGHT = (
    shapely.Polygon([(3.21, 4.03), (25, 9.7), (12, 40)]),
    shapely.box(50, 10, 80, 30) - shapely.box(60, 15, 70, 25),
)
DOT = shapely.Point(40.7, 44.2)


def vectors(path, shapes, crs="EPSG:32633", **fields):
    def on_the_map(points):
        return np.transpose(rasterio.warp.transform("EPSG:32633", crs, *(points * (10, -10) + (PLACE.c, PLACE.f)).T))

    Path(path).parent.mkdir(exist_ok=True)
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    wkb = shapely.to_wkb(shapely.transform(shapes, on_the_map))
    pyogrio.raw.write(path, wkb, columns, list(fields), crs=crs, geometry_type="Unknown")
    return Path(path)


def burnt(path, image, **settings):
    labels = open_labels([Path(path)], opened(image), Settings(**settings))
    return np.nan_to_num(contents(labels.scene)), labels.header.class_names


def drawn(*pairs):
    return rasterio.features.rasterize(pairs, TRUTH.shape)


def classes(path):
    return [(each["id"], each["name"]) for each in load(path)["classes"]]


@pytest.mark.parametrize("kind", ["gpkg", "shp", "geojson", "fgb"])
@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", "EPSG:3857"])
def test_polygons_in_any_crs(kind, crs):
    vectors(f"l.{kind}", [LEFT, RIGHT], crs, code=[7, 3], cover=["water", "forêt"])
    image = raster("a.tif", grey(TRUTH))
    np.testing.assert_array_equal(burnt(f"l.{kind}", image, label_field="code")[0], drawn((LEFT, 7), (RIGHT, 3)))
    values, names = burnt(f"l.{kind}", image, label_field="COVER")
    assert names == {1: "forêt", 2: "water"}
    np.testing.assert_array_equal(values, drawn((LEFT, 2), (RIGHT, 1)))


def test_names_join_across_files_and_a_drawn_zero_is_a_class(cli):
    raster("in/a.tif", grey(TRUTH)), raster("in/b.tif", grey(TRUTH, 1))
    vectors("l/a.gpkg", [LEFT], kind=["water"]), vectors("l/b.geojson", [RIGHT, DOT], kind=["Land", "land"])
    cli("train in --labels l -o m.segmodel")
    cli("wavelet-em in --model m.segmodel --labels l -o out")
    assert [(n, name.lower()) for n, name in classes("out/a.report.json")] == [(1, "land"), (2, "water")]
    assert error(load("out/a.labels.tif"), 3 - TRUTH) == 0
    cli("train in -o n.segmodel --labels", vectors("zero.shp", [LEFT, RIGHT], id=[0, 1]))
    cli("wavelet-em in --model n.segmodel -o again")
    assert error(load("again/a.labels.tif"), TRUTH) == 0


def test_mistakes_with_vectors(cli):
    raster("a.tif", grey(TRUTH))
    vectors("l.gpkg", [LEFT, RIGHT], code=[1, 2], area=[0.5, 2])
    assert "--label-field with one of code, area" in cli("wavelet-em a.tif --labels l.gpkg", status=1)
    vectors("far.gpkg", [shapely.box(900, 900, 910, 910)], code=[1])
    assert "not overlap" in cli("wavelet-em a.tif --labels far.gpkg", status=1)


def test_polygons_as_a_mask(cli):
    cli("wavelet-em -k 2 -o out", raster("a.tif", grey(TRUTH)), "--mask", vectors("m.gpkg", [LEFT, RIGHT], a=[0, 0]))
    np.testing.assert_array_equal(load("out/a.labels.tif"), drawn((LEFT, 1), (RIGHT, 2)))


def test_qupath_with_an_annotation_inside_another(cli):
    def feature(shape, **said):
        return {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"objectType": "annotation", **said},
        }

    whole, tumour = shapely.box(0, 0, 30, 48), {"name": "Tumour", "color": [200, 0, 0]}
    listed = [feature(LEFT, classification=tumour), feature(whole, classification={"name": "Stroma"}), feature(RIGHT)]
    Path("a.geojson").write_text(json.dumps(listed))
    values, names = burnt("a.geojson", save("a.png", grey(TRUTH)))
    assert names == {1: "Stroma", 2: "Tumour"}
    np.testing.assert_array_equal(values, drawn((whole, 1), (LEFT, 2)))
    cli("wavelet-em a.png --labels a.geojson -o out")
    assert load("out/a.report.json")["classes"][1]["colour"] == "#c80000"


def test_labelme_beside_its_picture(cli):
    shapes = [
        {"label": "cat", "points": LEFT.exterior.coords[:-1], "shape_type": "polygon"},
        {"label": "sofa", "points": [[80, 30], [50, 10]], "shape_type": "rectangle"},
        {"label": "sofa", "points": [[40, 40], [43, 44]], "shape_type": "circle"},
    ]
    save("in/a.png", grey(TRUTH))
    Path("in/a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 48, "imageWidth": 96}))
    disc = np.hypot(*np.mgrid[:48, :96] - 39.5) < 5
    np.testing.assert_array_equal(burnt("in/a.json", "in/a.png")[0], drawn((LEFT, 1), (RIGHT.envelope, 2)) + 2 * disc)
    cli("wavelet-em in --labels in -o out")
    assert classes("out/a.report.json") == [(1, "cat"), (2, "sofa")]
    assert "48 x 96 but" in cli("wavelet-em --labels in/a.json", save("b.png", TRUTH[:9]), status=1)


def test_imagej_rois_on_a_slice():
    def roi(kind, name, **more):
        return roifile.ImagejRoi(roitype=roifile.ROI_TYPE[kind], name=name, position=2, **more)

    outline = roifile.ImagejRoi.frompoints(np.array(LEFT.exterior.coords[:-1]), name="pore-1", position=1)
    outline.roitype, outline.position = roifile.ROI_TYPE.POLYGON, 2
    rois = [
        outline,
        roi("RECT", "grain", left=50, top=10, right=80, bottom=30),
        roi("LINE", "grain-2", x1=40, y1=2, x2=40, y2=8),
    ]
    roifile.roiwrite("RoiSet.zip", [*rois, roi("OVAL", "pore-2", left=35, top=35, right=45, bottom=45)])
    values, names = burnt("RoiSet.zip", save("a.tif", np.array([TRUTH] * 5), imagej=True, metadata={"axes": "ZYX"}))
    expected = drawn((LEFT, 2), (RIGHT.envelope, 1)) + 2 * (np.hypot(*np.mgrid[:48, :96] - 39.5) < 5)
    expected[2:9, 40] = 1
    assert names == {1: "grain", 2: "pore"}
    np.testing.assert_array_equal(values, expected * (np.arange(5) == 1)[:, None, None])


def test_a_mask_for_each_class_even_where_an_image_has_one(cli):
    save("in/a.png", grey(TRUTH)), save("in/b.png", grey(TRUTH, 1))
    for name, shape in (("a-pore_mask", LEFT), ("a-red clay_mask", RIGHT), ("b-red clay_mask", RIGHT)):
        save(f"l/{name}.png", drawn((shape, 255)).astype(np.uint8))
    cli("train in --labels l -o m.segmodel")
    cli("wavelet-em in --model m.segmodel -o out")
    assert classes("out/b.report.json") == [(1, "pore"), (2, "red clay")]
    assert error(load("out/b.labels.png"), TRUTH) == 0
