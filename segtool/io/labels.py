"""Labels and masks in any form, on an image's grid."""

import json
import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from segtool.errors import UsageError
from segtool.image.annotations import GROUND, Annotations, label_frame
from segtool.image.scene import Scene
from segtool.image.strokes import drawn_annotations, read_annotations
from segtool.image.tiles import Window
from segtool.io import names
from segtool.io.header import Header
from segtool.io.lazy import Computed, guarded
from segtool.io.masks import interpreted
from segtool.io.partners import Stack, naming, open_partner
from segtool.io.read import Opened, fit_in_memory
from segtool.settings import Settings

if TYPE_CHECKING:
    from segtool.io.shapes import Drawing


def _drawing(path: Path, image: Opened, field: str | None, classes: bool) -> Drawing:
    from segtool.io import rois, vectors

    if (extension := names.extension(path)) in (".zip", ".roi"):
        return rois.imagej_drawing(path, image.scene, field)
    if extension in vectors.MAGIC:
        return vectors.drawing("vectors", vectors.read_layers(path), image, field, classes)
    if isinstance(document := json.loads(path.read_bytes()), dict) and "shapes" in document:
        return rois.labelme_drawing(document, image.scene, field)
    return vectors.drawing("GeoJSON", [vectors.geojson_layer(document)], image, field, classes)


def _opened(path: Path, header: Header, memory: int | None) -> Opened:
    scene = Scene(header.array, header.axes or "", nodata=header.nodata)
    return Opened(scene, header, fit_in_memory(path, header, scene, memory))


def _open_shapes(path: Path, image: Opened, settings: Settings, kind: str) -> Opened:
    """As `classes`, as `objects` with an id each, or as a `mask`."""
    from segtool.io.shapes import burnt

    drawing = guarded(_drawing, path, image, settings.label_field, kind == "classes", kind="file of shapes")
    if kind != "classes":
        shapes = [shape._replace(label=1 if kind == "mask" else at) for at, shape in enumerate(drawing.shapes, 1)]
        drawing = drawing._replace(shapes=shapes)
    ground_is_class = kind != "classes" or settings.unlabelled == "none"
    return _opened(path, burnt(drawing, image.scene, ground_is_class), settings.memory)


def open_shapes_apart(path: Path, image: Opened, settings: Settings) -> Opened:
    """With an id for each shape, from 1."""
    return naming(path, partial(_open_shapes, path, image, settings, "objects"))


def open_mask(path: Path, image: Opened, settings: Settings, stack: Stack | None = None) -> Scene:
    if names.extension(path) in names.DRAWINGS:
        return naming(path, partial(_open_shapes, path, image, settings, "mask")).scene
    mask = open_partner(path, image, "mask", settings.memory, bool(settings.mask_values or settings.mask_bits), stack)
    return naming(path, partial(interpreted, mask.scene, settings))


def _is_two_valued(mask: Scene) -> bool:
    """Whether it is nothing, or one value on a ground of 0. An editor's soft rim is let pass."""
    shown = np.concatenate(
        [values.max(axis=0)[valid & values.any(axis=0)] for values, valid in map(mask.read, mask.blocks())]
    )
    mask.release()
    if not len(shown):
        return True
    return len(shown) < mask.pixels and np.mean(shown == shown.max()) >= (0.5 if shown.max() == 255 else 1)


def _combined(masks: Sequence[Scene], ground: int, window: Window) -> np.ndarray:
    """A pixel that two masks claim has no label."""
    patches = (mask.read(mask.shared(window)) for mask in masks)
    inside = np.array(
        [valid & (values.any(axis=0) if values.max() != 255 else values.max(axis=0) > 127) for values, valid in patches]
    )
    claims = inside.sum(axis=0)
    return np.where(claims == 1, inside.argmax(axis=0) + 1, np.where(claims, -1, ground)).astype(np.int16)[None]


def _shared_length(lists: Sequence[list[str]]) -> int:
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def mask_classes(paths: Sequence[Path]) -> list[str]:
    """The words in which the names of one image's masks differ."""
    words = [re.split(r"([-_. ]+)", names.stem(path).name) for path in paths]
    start = _shared_length(words)
    end = _shared_length([own[start:][::-1] for own in words])
    return ["".join(own[start : len(own) - end]).strip("-_. ") for own in words]


def _open_class_masks(paths: Sequence[Path], classes: Sequence[str], image: Opened, settings: Settings) -> Opened:
    masks = [open_mask(path, image, Settings(memory=settings.memory)) for path in paths]
    if len(set(classes) - {""}) < len(paths) or not all(map(_is_two_valued, masks)):
        raise UsageError(
            f"{' and '.join(map(str, paths))} could each be its labels; keep one, or one mask for each class"
        )
    ground, grid = -(settings.unlabelled != "none"), max(mask.grid for mask in masks)
    array = Computed(partial(_combined, masks, ground), grid, 1, np.dtype("i2"), masks)
    header = Header("masks", array.whole(), array.axes, array, nodata=(-1,), drawn=True)
    header.class_names = dict(enumerate(classes, 1)) | ({} if ground else {0: GROUND})
    return _opened(paths[0], header, settings.memory)


def open_labels(
    paths: Sequence[Path], image: Opened, settings: Settings, role: str = "label image", classes: Sequence[str] = ()
) -> Opened:
    """One raster or file of shapes, or one mask for each of `classes`. Raises NoLabels if they lie elsewhere."""
    if len(paths) > 1 or classes:
        return _open_class_masks(paths, classes or mask_classes(paths), image, settings)
    if names.extension(paths[0]) in names.DRAWINGS:
        return naming(paths[0], partial(_open_shapes, paths[0], image, settings, settings.label_kind or "classes"))
    return open_partner(paths[0], image, role, settings.memory)


def marks_from(labels: Opened, image: Scene, settings: Settings) -> Annotations:
    header, frame = labels.header, label_frame(labels.scene, image, settings.label_frame)
    if not header.drawn:
        return read_annotations(labels.scene, header.palette, header.lossy, image, frame, settings.label_kind)
    annotations = drawn_annotations(labels.scene, header.class_names, header.class_colours, frame)
    annotations.objects = settings.label_kind == "objects"
    return annotations
