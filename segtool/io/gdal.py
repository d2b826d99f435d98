"""Rasters through rasterio: everything georeferenced, JPEG 2000, VRT, ENVI, NetCDF and the rest of GDAL's."""

import math
import os
import threading
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from segtool.errors import SegtoolError
from segtool.image.scene import Scaling
from segtool.io.georeferencing import geometry_of
from segtool.io.header import Geometry, Header, named_axes
from segtool.io.lazy import Chunked, Whole
from segtool.io.offline import checked_sources, environment, open_dataset

FORMATS = {"GTiff": "TIFF", "JP2OpenJPEG": "JPEG2000", "netCDF": "NetCDF"}
PICTURES = ("PNG", "JPEG", "JP2OpenJPEG", "WEBP", "BMP", "GIF", "PNM")
CHUNK_BYTES = 2**17  # smaller blocks are read several at a time


@lru_cache(64)
def _handle(name: str, _version: int, _process: int, _thread: int) -> Any:
    """GDAL's datasets may not be shared between threads, nor their file offsets between processes."""
    return open_dataset(name)


class Raster(NamedTuple):
    """Reads a dataset's bands as an array of `shape`, whose rows are axis `y`."""

    name: str
    version: int
    shape: tuple[int, ...]
    dtype: np.dtype
    y: int
    mask: bool = False

    def _bands(self, file: Any, bands: list[int], window: Any = None) -> np.ndarray:
        if self.mask:
            return file.read_masks(None if len(set(map(str, file.nodatavals))) > 1 else [1], window=window).all(axis=0)
        if len(set(file.dtypes)) > 1:
            pixels = np.array([file.read(band, window=window) for band in bands], self.dtype)
        else:
            pixels = file.read(bands, window=window)
        return np.moveaxis(pixels, 0, 2) if len(self.shape) > self.y + 2 else pixels

    def whole(self) -> np.ndarray:
        with environment(), open_dataset(self.name) as file:
            return self._bands(file, list(file.indexes))

    def chunk(self, sides: tuple[int, ...], place: tuple[int, ...]) -> np.ndarray:
        spans = [(at * side, min(at * side + side, n)) for at, side, n in zip(place, sides, self.shape, strict=True)]
        y, layout = self.y, self.shape[: self.y] + self.shape[self.y + 2 :]
        bands = np.arange(math.prod(layout)).reshape(layout)[*(slice(*span) for span in spans[:y] + spans[y + 2 :])]
        with environment():
            file = _handle(self.name, self.version, os.getpid(), threading.get_ident())
            pixels = self._bands(file, (np.ravel(bands) + 1).tolist(), tuple(spans[y : y + 2]))
        return pixels.reshape([stop - start for start, stop in spans])

    def windowed(self, axes: str, block: tuple[int, int]) -> Chunked:
        rows, columns = block
        pixels = CHUNK_BYTES // self.dtype.itemsize // (self.shape[axes.index("C")] if "C" in axes else 1)
        columns *= max(math.isqrt(pixels) // columns, 1)
        rows *= max(pixels // (rows * columns), 1)
        sides = tuple({"Y": rows, "X": columns, "C": n}.get(a, 1) for a, n in zip(axes, self.shape, strict=True))
        return Chunked(partial(self.chunk, sides), self.shape, self.dtype, sides)


def _layout(file: Any) -> tuple[tuple[int, ...], str]:
    """Bands go where the file stores them, so that --axes means what it would to any other reader."""
    if file.count == 1:
        return file.shape, "YX"
    tags = file.tags()
    if extra := [name for name in tags.get("NETCDF_DIM_EXTRA", "").strip("{}").split(",") if name]:
        lengths = tuple(int(tags[f"NETCDF_DIM_{name}_DEF"].strip("{}").split(",")[0]) for name in extra)
        roles = ("T" if "time" in name.lower() else named_axes([name]) or "C" for name in extra)
        return (*lengths, *file.shape), "".join(roles) + "YX"
    if file.driver in PICTURES or (file.driver == "GTiff" and file.interleaving == Interleaving.pixel):
        return (*file.shape, file.count), "YXC"
    return (file.count, *file.shape), "CYX"


def _describe_values(file: Any, header: Header) -> None:
    count = file.count if "C" in (header.axes or "") and len(header.array.shape) == 3 else 1
    header.scaling = Scaling.of(file.scales[:count], file.offsets[:count])
    if all(file.descriptions) and count == file.count:
        header.band_names = tuple(file.descriptions)
    elif all(file.descriptions[:-1]) and count == file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha:
        header.band_names = (*file.descriptions[:-1], "alpha")
    if len(set(map(str, file.nodatavals))) == 1 and file.nodata is not None and not math.isnan(file.nodata):
        header.nodata = (file.nodata,)
    if file.colorinterp == (ColorInterp.palette,):
        table = file.colormap(1)
        header.palette = np.zeros((max(256, len(table)), 4), np.uint8)
        header.palette[list(table)] = list(table.values())
        if file.driver not in PICTURES:  # GDAL shows the nodata index as clear
            header.palette[:, 3] = 255
    bits = int(file.tags(1, "IMAGE_STRUCTURE").get("NBITS", 0))
    if file.driver == "JP2OpenJPEG" and file.count == 1 and bits:  # Pillow had filled out the bytes
        header.format_1_scaling = Scaling.of([2 ** (-bits % 8)], [0])


def _read(file: Any, path: Path) -> Header:
    if not file.count:
        raise SegtoolError("it holds no raster; check the file")
    (shape, axes), version = _layout(file), path.stat().st_mtime_ns
    raster = Raster(file.name, version, shape, np.result_type(*file.dtypes), axes.index("Y"))
    header = Header(FORMATS.get(file.driver, file.driver), Whole(raster.whole, shape, raster.dtype), axes)
    header.windowed, header.geometry = raster.windowed(axes, file.block_shapes[0]), geometry_of(file, path)
    header.files = tuple(Path(own) for own in file.files if Path(own).is_file() and not path.samefile(own))
    header.alpha = file.count > 1 and file.colorinterp[-1] == ColorInterp.alpha
    header.colour = file.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    header.lossy = file.driver == "JPEG" or "JPEG" in file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "").split()
    _describe_values(file, header)
    if file.mask_flag_enums[0] == [MaskFlags.per_dataset] or len(set(map(str, file.nodatavals))) > 1:
        mask = Raster(file.name, version, file.shape, np.dtype(bool), 0, mask=True)
        header.mask = mask.windowed("YX", file.block_shapes[0])
    return header


def _variables(path: Path, subdatasets: list[str]) -> list[Header]:
    """A container's images. Variables on one grid are the bands of one; coordinates and their bounds are none."""
    from segtool.io.stack import stacked

    grids: dict[Any, dict[str, Header]] = {}
    for name in subdatasets:
        with open_dataset(name) as file:
            variable, header = name.rpartition(":")[2].strip("/"), _read(file, path)
        if named_axes([variable.removeprefix("nav_")]) is None and not variable.endswith(("_bnds", "_bounds")):
            grids.setdefault((header.array.shape, header.axes, header.geometry.affine), {})[variable] = header
    return [stacked(list(own.values()), "C", list(own)) for own in grids.values()]


def read_header(path: Path, indices: bool = False, series: int = 0) -> Header:
    sources, name = checked_sources(path), os.path.abspath(path)
    with environment(), open_dataset(name) as file:
        parts = {} if file.count else file.tags(ns="SUBDATASETS")
        images = _variables(path, [part for key, part in parts.items() if key.endswith("_NAME")]) if parts else []
        header = images[series] if images else _read(file, path)
    header.series, header.files = len(images) or 1, tuple(dict.fromkeys((*header.files, *sources)))
    return header


@lru_cache(16)
def _key_flavour(wkt: str) -> str:
    """A CRS that GeoTIFF's own keys cannot express goes in as text, and not into a sidecar that would be lost."""
    crs = rasterio.CRS.from_wkt(wkt)
    with rasterio.MemoryFile() as memory:
        memory.open(driver="GTiff", width=1, height=1, count=1, dtype="uint8", crs=crs).close()
        with memory.open() as file:
            return "STANDARD" if file.crs and file.crs.to_dict() == crs.to_dict() else "ESRI_PE"


def georeference(path: Path, geometry: Geometry, nodata: int | None) -> None:
    """Put a finished TIFF on the map."""
    place = dict(geometry.control)
    if nodata is not None:
        place["nodata"] = nodata
    if geometry.transform is not None:
        place["transform"] = geometry.affine
    with environment(GDAL_PAM_ENABLED="NO"):
        flavour = _key_flavour(geometry.crs) if geometry.crs else "STANDARD"
        with rasterio.open(path.absolute(), "r+", driver="GTiff", geotiff_keys_flavor=flavour) as file:
            if geometry.crs:
                file.crs = rasterio.CRS.from_wkt(geometry.crs)
            for key, value in place.items():
                setattr(file, key, value)
