"""Label maps and probabilities on disk, with the input's geometry. Each writer takes blocks, then saves."""

import gzip
import math
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.geotags import GDAL_NODATA
from segtool.io.header import Geometry
from segtool.io.read import Opened
from segtool.io.stamp import Stamp
from segtool.methods.result import Assembly

TILE = 256
CLASSIC_TIFF_BYTES = 2**32 - 2**26
INCHES = {"nm": 25.4e6, "µm": 25400, "mm": 25.4, "cm": 2.54, "inch": 1}


def labels_ending(image: Opened, asked: str | None) -> str:
    stacked = len(image.scene.shape) > 2
    if asked == "png" and stacked:
        raise SegtoolError("a PNG cannot hold the labels of a stack; use --labels-format tif")
    if asked:
        return f"labels.{asked}"
    if image.geometry.nifti:
        return "labels.nii.gz"
    return "labels.tif" if stacked or image.streamed or image.geometry.geotags else "labels.png"


def probs_ending(image: Opened) -> str:
    return "probs.tif"


def _dpi(geometry: Geometry) -> tuple[float, ...] | None:
    if geometry.size and geometry.unit in INCHES:
        return tuple(INCHES[geometry.unit] / size for size in geometry.size[:0:-1])
    return geometry.dpi


def save_png(
    path: Path, pixels: np.ndarray, stamp: Stamp, palette: np.ndarray | None = None, geometry: Geometry | None = None
) -> None:
    from PIL import Image, PngImagePlugin

    image, text = Image.fromarray(pixels), PngImagePlugin.PngInfo()
    text.add_text("Software", stamp.text)
    if palette is not None and pixels.dtype == np.uint8:
        image.putpalette(palette.tobytes())
    dpi = _dpi(geometry) if geometry else None
    image.save(path, "PNG", pnginfo=text, compress_level=1, dpi=dpi if dpi and max(dpi) < 1e8 else None)


def save_nifti(path: Path, labels: np.ndarray, stamp: Stamp, image: Opened) -> None:
    """`labels` is (t, z, y, x)."""
    import nibabel

    header = image.geometry.nifti.copy()
    header.extensions.clear()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", stamp.text.encode()))
    header.set_intent("label")
    header.set_data_dtype(labels.dtype)
    header["cal_min"] = header["cal_max"] = 0
    axes = image.scene.axes.replace("C", "")
    stored = [n for n, axis in zip(image.scene.array.shape, image.scene.axes, strict=True) if axis != "C"]
    order = ["TZYX".index(axis) for axis in axes + "".join(axis for axis in "TZ" if axis not in axes)]
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    path.write_bytes(gzip.compress(kind(labels.transpose(order).reshape(stored), None, header).to_bytes(), 1, mtime=0))


def _tiff_options(
    image: Opened, classes: int, dtype: np.dtype, tiled: bool, palette: np.ndarray | None
) -> dict[str, Any]:
    """`classes` is 0 for a label map. No one layout opens fully in both GDAL and ImageJ, so the input decides."""
    scene, geometry = image.scene, image.geometry
    stacked, size = len(scene.shape) > 2, geometry.size
    axes = "C" * bool(classes) + "T" * (scene.frames > 1) + "Z" * (scene.extent[0] > 1) + "YX"
    options: dict[str, Any] = {
        "photometric": "minisblack",
        "metadata": {"axes": axes},
        "extratags": list(geometry.geotags),
    }
    if dpi := _dpi(geometry):
        options |= {"resolution": dpi, "resolutionunit": "inch"} if max(dpi) < 2**31 else {}
    if geometry.geotags and not classes:
        options["extratags"].append((GDAL_NODATA, "s", 0, "0", True))
    if classes == 1:  # the other dialects would drop the axis of one class
        return options
    if stacked and (classes or tiled or geometry.ome):
        options["ome"] = True
        if size and geometry.unit in ("nm", "µm", "mm", "cm", "m"):
            for axis, length in zip("ZYX", size, strict=True):
                options["metadata"] |= {f"PhysicalSize{axis}": length, f"PhysicalSize{axis}Unit": geometry.unit}
        return options
    if not tiled and not geometry.geotags:
        options["imagej"] = True
        if size:
            options |= {"resolution": (1 / size[2], 1 / size[1]), "resolutionunit": "none"}
            options["metadata"] |= {
                "unit": geometry.unit.replace("µ", "u").encode("ascii", "replace").decode(),
                "spacing": size[0],
            }
    elif classes:
        options["planarconfig"] = "separate"
    if palette is not None and dtype == np.uint8:
        options |= {
            "colormap": palette.T.astype(np.uint16) * 257,
            "photometric": "minisblack" if "imagej" in options else "palette",
        }
    return options


class TileSpool:
    """Compressed tiles in a nameless file, since blocks finish in another order than a TIFF's planes."""

    def __init__(self, folder: Path, planes: int, scene: Scene) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by `tiles`, or when dropped)
        self.places = np.zeros((planes, *scene.grid[:2], *(-(-n // TILE) for n in scene.grid[2:]), 2), np.int64)

    def put(self, window: Window, part: np.ndarray) -> None:
        part = part.reshape(-1, *window.shape)
        for tile in window.split((1, TILE, TILE)):
            for plane, pixels in enumerate(part[:, *tile.within(window).slices]):
                full = np.zeros((1, TILE, TILE), part.dtype)
                full[:, : pixels.shape[1], : pixels.shape[2]] = pixels
                z, y, x = tile.start
                self.places[plane, window.frame, z, y // TILE, x // TILE] = (
                    self.file.tell(),
                    self.file.write(zlib.compress(full.data, 1)),
                )

    def tiles(self) -> Iterator[bytes]:
        with self.file:
            for offset, length in self.places.reshape(-1, 2):
                self.file.seek(offset)
                yield self.file.read(length)


class MapWriter:
    """Labels, or with `classes` probabilities, for one input."""

    def __init__(self, target: Path, image: Opened, dtype: Any, classes: int = 0, room: int = 2**29) -> None:
        self.target, self.image, self.dtype, self.classes = target, image, np.dtype(dtype), classes
        scene, planes = image.scene, max(classes, 1)
        self.shape = (classes,) * bool(classes) + scene.shape
        tiled = target.suffix == ".tif" and (image.streamed or math.prod(self.shape) * self.dtype.itemsize > room)
        self.store = TileSpool(target.parent, planes, scene) if tiled else Assembly((planes, *scene.grid), dtype)

    def save(self, path: Path, stamp: Stamp, palette: np.ndarray | None = None) -> None:
        store = self.store
        if isinstance(store, Assembly) and self.target.suffix == ".png":
            return save_png(path, store.array.reshape(self.shape), stamp, palette, self.image.geometry)
        if isinstance(store, Assembly) and self.target.suffix == ".gz":
            return save_nifti(path, store.array[0], stamp, self.image)
        import tifffile

        options = _tiff_options(self.image, self.classes, self.dtype, isinstance(store, TileSpool), palette)
        if isinstance(store, TileSpool):
            options |= {"shape": self.shape, "dtype": self.dtype, "tile": (TILE, TILE), "compression": "zlib"}
            options["bigtiff"] = store.file.tell() + 8 * store.places.size > CLASSIC_TIFF_BYTES
        elif not self.classes:
            options |= {"compression": "zlib", "compressionargs": {"level": 1}}
        pixels = store.tiles() if isinstance(store, TileSpool) else store.array.reshape(self.shape)
        tifffile.imwrite(path, pixels, software=stamp.text, maxworkers=1, **options)
        return None
