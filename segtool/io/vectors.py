"""Shapes from a GIS or from QuPath: GeoPackage, Shapefile, FlatGeobuf and GeoJSON."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import CRS

from segtool.errors import SegtoolError
from segtool.image.grounds import FEWEST_OBJECTS
from segtool.io.header import Geometry
from segtool.io.names import fold
from segtool.io.place import carried
from segtool.io.read import Opened
from segtool.io.shapes import Drawing, Shape, as_label

# GDAL goes by content, and some of its formats can name a server or a query.
MAGIC = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb"}
CLASS_FIELDS = ("classification", "class", "label", "class_name", "classname", "class_id", "classvalue", "category")
NOT_CLASSES = ("objectType", "object_type", "isLocked", "measurements", "color", "metadata")
OUTLINE = np.linspace(0, 1, 9)


class Layer(NamedTuple):
    tree: Any
    fields: dict[str, Sequence[Any]]
    crs: str | None  # "" for the image's pixels, None where the file does not say
    extras: Sequence[tuple[Any, ...]] = ()  # each shape's colour, slice and frame


def _wkt(name: str) -> str:
    return CRS.from_user_input(name).to_wkt()


@lru_cache(4)
def _layers(path: Path, _version: int) -> list[Layer]:
    import pyogrio

    with path.open("rb") as file:
        if not file.read(16).startswith(MAGIC[path.suffix.lower()]):
            raise SegtoolError(f"it is not a {path.suffix} file inside; export it again")
    layers = []
    for name, kind in pyogrio.list_layers(path.absolute()):
        if kind:
            said, _, shapes, columns = pyogrio.raw.read(path.absolute(), layer=name, force_2d=True)
            crs = _wkt(said["crs"]) if said["crs"] and "Undefined" not in said["crs"][:40] else None
            fields = dict(zip(said["fields"], columns, strict=True))
            layers.append(Layer(shapely.STRtree(shapely.from_wkb(shapes, on_invalid="fix")), fields, crs))
    return layers


def _qupath_extras(feature: dict[str, Any]) -> tuple[Any, ...]:
    """It leaves out the plane of shapes on the first one."""
    kind, plane = feature["properties"].get("classification") or {}, feature["geometry"].get("plane", {})
    packed = int.from_bytes(bytes(kind["color"])) if "color" in kind else kind.get("colorRGB")
    return "" if packed is None else f"#{packed & 0xFFFFFF:06x}", plane.get("z", 0), plane.get("t", 0)


def _plain(value: Any) -> Any:
    return value.get("name") or ": ".join(value.get("names", ())) if isinstance(value, dict) else value


def _declared_crs(document: Any) -> str | None:
    if not isinstance(document, dict) or not (crs := document.get("crs")):
        return None
    name = crs.get("properties", {}).get("name", "")
    if not (code := re.search(r"(EPSG|ESRI|OGC)[:/][\d.]*[:/]?(?<![\d.])(\d+|CRS\d+)$", name, re.IGNORECASE)):
        raise SegtoolError("its CRS is a link or has no code, and segtool reads local data only; give an EPSG code")
    return _wkt(f"{code[1]}:{code[2]}")


def geojson_layer(document: Any) -> Layer:
    listed = document if isinstance(document, list) else document.get("features", [document])
    features = [each | {"properties": each.get("properties") or {}} for each in listed if each.get("geometry")]
    tree = shapely.STRtree([shapely.force_2d(shapely.geometry.shape(each["geometry"])) for each in features])
    keys = dict.fromkeys(key for each in features for key in each["properties"])
    fields: Any = {key: [_plain(each["properties"].get(key)) for each in features] for key in keys}
    if keys.keys() & {"objectType", "object_type", "isLocked"}:
        return Layer(tree, fields, "", list(map(_qupath_extras, features)))
    in_degrees = features and (np.abs(shapely.total_bounds(tree.geometries)) <= (360, 90, 360, 90)).all()
    return Layer(tree, fields, _declared_crs(document) or (_wkt("OGC:CRS84") if in_degrees else None))


def _is_serial(column: Sequence[Any]) -> bool:
    return len(set(map(str, column))) == len(column) >= FEWEST_OBJECTS


def _classes(layer: Layer, field: str | None) -> Sequence[Any]:
    fields = {fold(name): column for name, column in layer.fields.items() if name not in NOT_CLASSES}
    usual = [name for name in CLASS_FIELDS if name in fields][:1] or list(fields)
    if field is None and not usual:
        return [1] * len(layer.tree.geometries)
    if field is None and len(usual) == 1 and (usual[0] in CLASS_FIELDS or not _is_serial(fields[usual[0]])):
        return fields[usual[0]]
    if fold(field) not in fields or field is None:
        fault = f"it has no field {field}" if field else "it does not say which field is the class"
        raise SegtoolError(f"{fault}; give --label-field with one of {', '.join(layer.fields) or 'its fields'}")
    return fields[fold(field)]


def _on_image(layer: Layer, image: Opened) -> tuple[np.ndarray, np.ndarray]:
    """Which shapes lie near the image, and those in its pixels."""
    shapes, target = layer.tree.geometries, image.geometry
    if layer.crs == "" or target.transform is None:
        # A GIS hangs a picture that has no place below the origin.
        upside_down = len(shapes) and layer.crs != "" and shapely.total_bounds(shapes)[[1, 3]].sum() < 0
        return np.arange(len(shapes)), shapely.transform(shapes, lambda xy: xy * (1, -1 if upside_down else 1))
    own = Geometry(crs=layer.crs or "")
    rows, columns = np.meshgrid(*(OUTLINE * n for n in image.scene.extent[1:]))
    y, x = carried(rows.ravel(), columns.ravel(), target, own)
    outline = shapely.multipoints(np.column_stack([x, y])[np.isfinite(x + y)])
    near = np.sort(layer.tree.query(outline.envelope.buffer(0.02 * outline.envelope.length)))
    return near, shapely.transform(shapes[near], lambda xy: carried(xy[:, 1], xy[:, 0], own, target)[::-1].T)


def drawing(kind: str, layers: Sequence[Layer], image: Opened, field: str | None, classes: bool) -> Drawing:
    """Without `classes`, all shapes are alike, as a mask's are."""
    shapes = []
    for layer in layers:
        labels = list(map(as_label, _classes(layer, field))) if classes else [1] * len(layer.tree.geometries)
        for at, outline in zip(*_on_image(layer, image), strict=True):
            if (label := labels[at]) is not None and outline and np.isfinite(outline.bounds).all():
                shapes.append(Shape(outline, label, *(layer.extras[at] if layer.extras else ())))
    return Drawing(kind, shapes)


def read_layers(path: Path) -> list[Layer]:
    return _layers(path, path.stat().st_mtime_ns)
