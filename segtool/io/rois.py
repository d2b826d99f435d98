"""Shapes in an image's own pixels: ImageJ's ROIs and labelme's JSON."""

import base64
import math
import re
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.io.shapes import Drawing, Shape, as_label

AUTOMATIC_NAME = re.compile(r"(\d{4,}-){1,2}\d{4,}(-\d+)?")  # ImageJ names a ROI by its place
UNNAMED = "object"


def _area(rings: list[np.ndarray]) -> Any:
    """Rings inside others are holes."""
    polygons = [shapely.make_valid(shapely.Polygon(ring)) for ring in rings if len(ring) > 2]
    return reduce(shapely.symmetric_difference, polygons, shapely.Polygon())


def _ellipse(left: float, top: float, right: float, bottom: float) -> Any:
    centre, radii = np.array([right + left, bottom + top]) / 2, np.array([right - left, bottom - top]) / 2
    return shapely.transform(shapely.Point(0, 0).buffer(1, quad_segs=32), lambda xy: centre + radii * xy)


def _outline(roi: Any) -> Any:
    """Areas run along pixels' edges; lines and points go through their centres."""
    kind = roi.roitype.name
    if kind == "OVAL" and not roi.composite:
        return _ellipse(roi.left, roi.top, roi.right, roi.bottom)
    parts = roi.coordinates(multi=True)
    if kind == "POINT":
        return shapely.MultiPoint(parts[0] + 0.5)
    if kind not in ("LINE", "POLYLINE", "FREELINE", "ANGLE"):
        return _area(parts)
    line, width = shapely.LineString(parts[0] + 0.5), roi.float_stroke_width or roi.stroke_width
    return line.buffer(width / 2, cap_style="flat") if width > 1 else line


def _colour(roi: Any) -> str:
    return f"#{bytes(roi.stroke_color[1:]).hex()}" if roi.stroke_color and any(roi.stroke_color) else ""


def _roi_labels(rois: list[Any], field: str | None) -> list[Any]:
    """By name less its counter, or else by group, or else by colour."""
    named = [None if AUTOMATIC_NAME.fullmatch(roi.name) else re.sub(r"(?<=\D)[-_ ]\d+$", "", roi.name) for roi in rois]
    ways: dict[str, list[Any]] = {
        "name": list(map(as_label, named)),
        "group": [roi.group or None for roi in rois],
        "colour": [_colour(roi) or None for roi in rois],
    }
    if field is None:
        telling = [labels for labels in ways.values() if len(set(labels) - {None}) > 1]
        return (telling or [labels for labels in [ways["name"]] if any(labels)] or [[UNNAMED] * len(rois)])[0]
    if (way := field.lower().replace("color", "colour")) not in ways:
        raise SegtoolError(f"ROIs have no field {field}; give --label-field name, group or colour")
    return ways[way]


def _plane(roi: Any, scene: Scene) -> tuple[int | None, int | None]:
    """The slice and frame. In a plain stack, `position` counts whichever it has."""
    z = roi.z_position or (scene.frames == 1 and roi.position)
    t = roi.t_position or (scene.extent[0] == 1 and (roi.position or roi.z_position))
    return z - 1 if z else None, t - 1 if t else None


def imagej_drawing(path: Path, scene: Scene, field: str | None) -> Drawing:
    import roifile

    rois: Any = roifile.roiread(path)
    rois = rois if isinstance(rois, list) else [rois]
    pairs = [(roi, label) for roi, label in zip(rois, _roi_labels(rois, field), strict=True) if label is not None]
    return Drawing(
        "ImageJ ROIs", [Shape(_outline(roi), label, _colour(roi), *_plane(roi, scene)) for roi, label in pairs]
    )


def _painted(shape: dict[str, Any], corner: np.ndarray) -> Any:
    import imageio.v3 as iio
    from rasterio import Affine, features

    mask = iio.imread(base64.b64decode(shape["mask"]), plugin="pillow", mode="L") > 0
    pieces = features.shapes(mask.view(np.uint8), mask, transform=Affine.translation(*corner.astype(int)))
    return shapely.MultiPolygon([shapely.geometry.shape(piece) for piece, _ in pieces])


def _labelme_outline(shape: dict[str, Any]) -> Any:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "mask":
        return _painted(shape, points[0])
    if kind == "rectangle":
        return shapely.MultiPoint(points).envelope
    if kind == "circle":
        return shapely.Point(points[0]).buffer(math.dist(*points), quad_segs=32)
    if kind in ("point", "points"):
        return shapely.MultiPoint(points)
    return shapely.LineString(points) if kind in ("line", "linestrip") else _area([points])


def labelme_drawing(document: dict[str, Any], scene: Scene, field: str | None) -> Drawing:
    size = document.get("imageHeight"), document.get("imageWidth")
    if all(size) and size != scene.extent[1:]:
        ours = " x ".join(map(str, scene.extent[1:]))
        raise SegtoolError(f"it was drawn on a picture of {size[0]} x {size[1]} but the image is {ours}")
    pairs = ((shape, as_label(shape.get(field or "label"))) for shape in document["shapes"])
    return Drawing(
        "labelme",
        [Shape(_labelme_outline(shape), label) for shape, label in pairs if label not in (None, "__ignore__")],
    )
