"""Labels that were drawn as shapes, burnt into an image's grid."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import Affine, features

from segtool.errors import NoLabels, SegtoolError
from segtool.image.annotations import GROUND
from segtool.image.paints import BLANK
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.header import Header
from segtool.io.lazy import Computed
from segtool.io.names import natural
from segtool.io.offline import environment


class Shape(NamedTuple):
    geometry: Any  # shapely's, in pixels from the image's corner
    label: int | str
    colour: str = ""
    slice: int | None = None  # from 0, where the file says
    frame: int | None = None


class Drawing(NamedTuple):
    format: str
    shapes: Sequence[Shape]


def as_label(value: Any) -> int | str | None:
    """A field's value as an id or a name. None if it is empty."""
    if value is None or value != value or not (text := str(value).strip()):
        return None
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else text


def _burn(tree: Any, values: np.ndarray, planes: np.ndarray, ground: int, window: Window) -> np.ndarray:
    """A pixel belongs to a polygon that covers its centre. `planes` is each shape's frame and slice."""
    (top, left), (bottom, right) = window.start[1:], window.stop[1:]
    near = np.sort(tree.query(shapely.box(left - 1, top - 1, right + 1, bottom + 1)))
    near = near[planes[near, 0] == window.frame]
    pixels = np.full((1, *window.shape), ground, np.int32)
    with environment():
        for z in set(planes[near, 1].tolist()) & set(range(window.start[0], window.stop[0])):
            own = near[planes[near, 1] == z]
            pairs = zip(tree.geometries[own], values[own].tolist(), strict=True)
            features.rasterize(pairs, out=pixels[0, z - window.start[0]], transform=Affine.translation(left, top))
    return pixels


def _planes(shapes: Sequence[Shape], scene: Scene) -> np.ndarray:
    if scene.extent[0] > 1 and any(shape.slice is None for shape in shapes):
        raise SegtoolError("its shapes do not say which slice of the volume they lie on; save them as a label volume")
    planes = np.array([(shape.frame or 0, shape.slice or 0) for shape in shapes]) * (np.array(scene.grid[:2]) > 1)
    if (planes >= scene.grid[:2]).any():
        raise SegtoolError("it has shapes on slices or frames that the image lacks; check that the two go together")
    return planes


def _visible(geometry: Any) -> Any:
    """A polygon that is too small to be sure of a pixel's centre marks the pixel that it lies in."""
    tiny = 0 < geometry.area < 2 and geometry.length < 8
    return shapely.GeometryCollection([geometry, geometry.centroid]) if tiny else geometry


def burnt(drawing: Drawing, scene: Scene, ground_is_class: bool) -> Header:
    """Small shapes lie on top of large ones, so one may be drawn inside another."""
    frame = shapely.box(0, 0, *scene.extent[:0:-1])
    shapes = [shape for shape in drawing.shapes if frame.intersects(shapely.envelope(shape.geometry))]
    if not shapes:
        raise NoLabels("its shapes do not overlap the image; check that both cover one place")
    shapes.sort(key=lambda shape: -shape.geometry.area)
    labels = {shape.label for shape in drawing.shapes}
    named = any(isinstance(label, str) for label in labels)
    ids = {label: place for place, label in enumerate(sorted(labels, key=natural), 1)} if named else {}
    values = np.array([ids.get(shape.label, shape.label) for shape in shapes], float)
    if not 0 <= values.min() <= values.max() < 2**31:
        raise SegtoolError("its classes run below 0 or past 2 billion; choose another --label-field")
    ground = 0 if ground_is_class and (named or 0 not in labels) else BLANK
    tree = shapely.STRtree([_visible(shape.geometry) for shape in shapes])
    frames = scene.frames if all(shape.frame is not None for shape in shapes) else 1
    burn = partial(_burn, tree, values.astype(int), _planes(shapes, scene) * (frames > 1, 1), ground)
    array = Computed(burn, (frames, *scene.extent), 1, np.dtype("i4"))
    header = Header(drawing.format, array.whole(), array.axes, array, nodata=(BLANK,), drawn=True)
    header.class_names = {place: str(label) for label, place in ids.items()} | (
        {0: GROUND} if named and not ground else {}
    )
    header.class_colours = {int(value): s.colour for value, s in zip(values, shapes, strict=True) if s.colour}
    return header
