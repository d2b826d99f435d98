"""Label maps and probabilities on disk, with the input's geometry. Each writer takes blocks, then saves."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.io import png
from segtool.io.header import Geometry
from segtool.io.read import Opened
from segtool.io.spool import TileSpool
from segtool.io.stamp import Stamp
from segtool.io.units import MICRONS, SCAN_DPI, dots_an_inch
from segtool.methods.result import Assembly

TILE = 256
CLASSIC_TIFF_BYTES = 2**32 - 2**26
PNG_DPI = 1e8  # the most that it can hold: a quarter of a nanometre
IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)


def map_ending(image: Opened, kind: str) -> str:
    return f"{kind}.nii.gz" if image.geometry.nifti else f"{kind}.tif"


def labels_ending(image: Opened, asked: str | None) -> str:
    stacked, geometry = len(image.scene.shape) > 2, image.geometry
    if asked == "png" and stacked:
        raise SegtoolError("a PNG cannot hold the labels of a stack; use --labels-format tif")
    if asked:
        return f"labels.{asked}"
    beyond_png = geometry.nifti or geometry.georeferenced or max(dots_an_inch(geometry) or [0]) >= PNG_DPI
    return map_ending(image, "labels") if stacked or image.streamed or beyond_png else "labels.png"


def probs_ending(image: Opened) -> str:
    return map_ending(image, "probs")


def _in_bands(axes: str, shape: tuple[int, ...]) -> dict[str, Any]:
    """For GDAL, which sees one page: all planes are its bands, and the description keeps their arrangement."""
    separate = {"planarconfig": "separate"} if math.prod(shape[:-2]) > 1 else {}
    key = "shape" if len(shape) < 4 else "arrangement"  # tifffile would complain of the first, where it cannot follow
    return {"metadata": None, "description": json.dumps({key: shape, "axes": axes}), **separate}


def _as_ome(axes: str, geometry: Geometry) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes}
    if geometry.size and geometry.unit in MICRONS:
        for axis, length in zip("ZYX", geometry.size, strict=True):
            metadata[f"PhysicalSize{axis}"] = length * MICRONS[geometry.unit]
    return {"ome": True, "metadata": metadata}


def _as_imagej(axes: str, geometry: Geometry) -> dict[str, Any]:
    if not (size := geometry.size):
        return {"imagej": True}
    unit = geometry.unit.replace("µ", "u").replace("Å", "\\u00C5").encode("ascii", "replace").decode()
    metadata = {"axes": axes, "unit": unit, "spacing": size[0]}
    return {"imagej": True, "resolution": (1 / size[2], 1 / size[1]), "resolutionunit": "none", "metadata": metadata}


def _on_disk(folder: Path, shape: tuple[int, ...], dtype: np.dtype) -> Assembly:
    """A gzipped file can only be written in order, so its planes gather in a nameless file."""
    folder.mkdir(parents=True, exist_ok=True)
    store = Assembly((0,), dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        store.array = np.memmap(file, dtype, "w+", shape=shape)
    return store


class MapWriter:
    """Ids, or with `classes` probabilities, for one input."""

    def __init__(
        self, target: Path, image: Opened, dtype: Any, classes: int = 0, room: int = 2**29, tile: int = TILE
    ) -> None:
        self.target, self.image, self.dtype, self.classes = target, image, np.dtype(dtype), classes
        scene, planes = image.scene, max(classes, 1)
        self.shape = (classes,) * bool(classes) + scene.shape
        large = image.streamed or math.prod(self.shape) * self.dtype.itemsize > room
        self.store: TileSpool | Assembly
        if large and target.suffix == ".tif":
            self.store = TileSpool(target.parent, planes, scene, min(tile, TILE))
        elif large and target.suffix == ".gz":
            self.store = _on_disk(target.parent, (planes, *scene.grid), self.dtype)
        else:
            self.store = Assembly((planes, *scene.grid), dtype)

    def _dialect(self) -> dict[str, Any]:
        """No one layout opens fully in both GDAL and ImageJ, so the input decides."""
        scene, geometry, classes = self.image.scene, self.image.geometry, self.classes
        axes = "C" * bool(classes) + "T" * (scene.frames > 1) + "Z" * (scene.extent[0] > 1) + "YX"
        if geometry.georeferenced:
            return _in_bands(axes, self.shape)
        options: dict[str, Any] = {"metadata": {"axes": axes}}
        if (dpi := dots_an_inch(geometry)) and max(dpi) < 2**31:
            options |= {"resolution": dpi, "resolutionunit": "inch"}
        if classes == 1:  # the other dialects would drop the axis of one class
            return options
        if self.shape[-1] == 1 and len(self.shape) > 2:  # and take a single column for samples
            return options | _in_bands(axes, self.shape)
        for_imagej = not isinstance(self.store, TileSpool) and self.dtype in IMAGEJ_TYPES
        if len(scene.shape) > 2 and (classes or geometry.ome or not for_imagej):
            return options | _as_ome(axes, geometry)
        if for_imagej:
            return options | _as_imagej(axes, geometry)
        if geometry.size and dpi and not SCAN_DPI <= max(dpi) < 2**31:
            return options | _as_ome(axes, geometry)
        return options | ({"planarconfig": "separate"} if classes else {})

    def _save_tiff(self, path: Path, stamp: Stamp, palette: np.ndarray | None) -> None:
        import tifffile

        store, geometry, options = self.store, self.image.geometry, {"photometric": "minisblack", **self._dialect()}
        shape = (math.prod(self.shape[:-2]), *self.shape[-2:]) if "planarconfig" in options else self.shape
        if palette is not None and self.dtype == np.uint8 and not options.keys() & {"ome", "planarconfig"}:
            options["colormap"] = palette.T.astype(np.uint16) * 257
            options["photometric"] = "minisblack" if "imagej" in options else "palette"
        if isinstance(store, TileSpool):
            options |= {"shape": shape, "dtype": self.dtype, "tile": (store.side, store.side), "compression": "zlib"}
            options["bigtiff"] = store.file.tell() + 16 * store.places.size > CLASSIC_TIFF_BYTES
        elif not self.classes:
            options |= {"compression": "zlib", "compressionargs": {"level": 1}}
        pixels = store.tiles() if isinstance(store, TileSpool) else store.array.reshape(shape)
        tifffile.imwrite(path, pixels, software=stamp.text, maxworkers=1, **options)
        if geometry.georeferenced:
            from segtool.io.gdal import georeference

            georeference(path, geometry, None if self.classes else 0)

    def save(self, path: Path, stamp: Stamp, palette: np.ndarray | None = None) -> None:
        store, image = self.store, self.image
        if isinstance(store, Assembly) and self.target.suffix == ".png":
            dpi = dots_an_inch(image.geometry)
            dpi = dpi if dpi and max(dpi) < PNG_DPI else None
            png.save_ids(path, store.array.reshape(self.shape), stamp.text, palette, dpi)
        elif isinstance(store, Assembly) and self.target.suffix == ".gz":
            from segtool.io import nifti

            nifti.save(path, store.array, bool(self.classes), stamp, image.scene, image.geometry.nifti)
        else:
            self._save_tiff(path, stamp, palette)
