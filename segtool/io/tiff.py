"""TIFF in its dialects: OME, ImageJ, GeoTIFF, BigTIFF; planar, tiled or striped."""

import logging
import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from segtool.errors import SegtoolError
from segtool.io.header import Geometry, Header, upright, upright_shape
from segtool.io.lazy import Chunked, Raw, Whole

PIXEL_SCALE, TRANSFORMATION, GDAL_NODATA = 33550, 34264, 42113
GEOTAGS = (PIXEL_SCALE, 33922, TRANSFORMATION, 34735, 34736, 34737, 50844)
MICRONS = {"nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it works around


def _unit(name: str) -> str:
    return "µm" if name.lower() in ("um", "micron", "microns", "\\u00b5m", "\u03bcm") else name


def _geometry(file: Any) -> Geometry:
    page, geometry = file.pages.first, Geometry(ome=file.is_ome)
    tags = page.tags
    geometry.geotags = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags if tag.code in GEOTAGS]
    across, down = page.resolution if "XResolution" in tags else (0, 0)
    if min(across, down) > 0 and page.resolutionunit in (RESUNIT.INCH, RESUNIT.CENTIMETER):
        inch = 2.54 if page.resolutionunit == RESUNIT.CENTIMETER else 1
        geometry.dpi = across * inch, down * inch
    if PIXEL_SCALE in tags or TRANSFORMATION in tags:
        m = tags.valueof(TRANSFORMATION)
        x, y = (math.hypot(m[0], m[4]), math.hypot(m[1], m[5])) if m else map(abs, tags.valueof(PIXEL_SCALE)[:2])
        keys = page.geotiff_tags or {}
        geometry.size = x, y, x
        geometry.unit = (
            "degree"
            if keys.get("GTModelTypeGeoKey") == 2
            else "m"
            if keys.get("ProjLinearUnitsGeoKey") == 9001
            else "map unit"
        )
    elif file.is_ome:
        from xml.etree import ElementTree

        pixels = next(e.attrib for e in ElementTree.fromstring(file.ome_metadata).iter() if e.tag.endswith("Pixels"))
        sizes = {
            axis: float(pixels[key]) * MICRONS.get(_unit(pixels.get(f"{key}Unit", "µm")), 1)
            for axis in "XYZ"
            if (key := f"PhysicalSize{axis}") in pixels
        }
        if "X" in sizes:
            geometry.size, geometry.unit = tuple(sizes.get(axis, sizes["X"]) for axis in "ZYX"), "µm"
    elif file.is_imagej and {"unit", "spacing"} & file.imagej_metadata.keys():
        y, x = 1 / (down or 1), 1 / (across or 1)
        geometry.size = abs(float(file.imagej_metadata.get("spacing", 1))) or x, y, x
        geometry.unit = _unit(str(file.imagej_metadata.get("unit", "pixel")))
    return geometry


def embedded_geometry(stream: Any) -> Geometry:
    with tifffile.TiffFile(stream) as file:
        return _geometry(file)


def _decode(path: Path, members: list[int], samples: int, convert: str, orientation: int, y: int) -> np.ndarray:
    file: Any
    with tifffile.TiffFile(path) as file:
        page, parts = file.series[members[0]].keyframe, [file.series[i].asarray(maxworkers=1) for i in members]
        pixels = np.stack(parts) if len(parts) > 1 else parts[0]
        if convert == "palette":
            pixels = page.colormap.T[pixels]
        elif convert == "invert":
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        elif convert == "cmyk":
            light = 1 - np.moveaxis(pixels, samples, 0) / np.float32(
                pixels.max() if pixels.dtype.kind == "f" else 2**page.bitspersample - 1
            )
            pixels = np.moveaxis(light[:3] * light[3], 0, samples)
    return upright(pixels, orientation, y)


@lru_cache(8)
def _pages(path: Path, member: int, _version: int) -> tuple[Any, list[Any]]:
    file: Any
    with tifffile.TiffFile(path) as file:
        series = file.series[member]
        layout = [(page.dataoffsets, page.databytecounts) for page in series.pages]
        return partial(series.keyframe.decode, jpegtables=series.keyframe.jpegtables), layout


def _decode_chunk(
    path: Path,
    member: int,
    grid: tuple[int, ...],
    chunk: tuple[int, ...],
    y: int,
    fill: np.ndarray,
    place: tuple[int, ...],
) -> np.ndarray:
    decode, layout = _pages(path, member, path.stat().st_mtime_ns)
    page, segment = divmod(int(np.ravel_multi_index(place, grid)), len(layout[0][0]))
    offset, count = (column[segment] for column in layout[page])
    if not count:  # GDAL leaves out tiles that hold only nodata
        return np.broadcast_to(fill, chunk)
    with path.open("rb") as file:
        file.seek(offset)
        pixels = decode(file.read(count), segment)[0]
    return pixels.reshape(*chunk[:y], *pixels.shape[1:3], *chunk[y + 2 :])


def _windowed(path: Path, file: Any, member: int, nodata: tuple[float, ...]) -> Raw | Chunked | None:
    series = file.series[member]
    page, shape, y = series.keyframe, series.shape, series.axes.index("Y")
    if series.dataoffset is not None and page.is_memmappable:
        return Raw(path, series.dataoffset, shape, series.dtype.newbyteorder(file.byteorder))
    sides = (
        (page.tilelength, page.tilewidth)
        if page.is_tiled
        else (min(page.rowsperstrip, page.imagelength), page.imagewidth)
    )
    chunk = (1,) * y + sides + shape[y + 2 :]
    grid = tuple(-(-n // side) for n, side in zip(shape, chunk, strict=True))
    if series.is_multifile or math.prod(grid) != len(series.pages) * len(page.dataoffsets):
        return None
    with np.errstate(all="ignore"):
        fill = np.array(nodata[0] if nodata else 0).astype(series.dtype)
    return Chunked(partial(_decode_chunk, path, member, grid, chunk, y, fill), shape, series.dtype, chunk)


def _roles(axes: str, file: Any) -> str | None:
    """Scene axes from tifffile's. I and Q are pages that the file does not explain."""
    axes = axes.replace("I", "Z") if file.is_imagej and "Z" not in axes else axes
    if set(axes) & set("IQ"):
        return None
    return "".join("C" if axis in "CSE" else axis if axis in "ZYX" else "T" for axis in axes)


def _refuse_truncated(file: Any) -> None:
    page = file.pages.first
    stored = sum(page.databytecounts)
    beyond = any(
        at + count > file.filehandle.size
        for at, count in zip(page.dataoffsets, page.databytecounts, strict=False)
        if count
    )
    bits = page.size * np.min(page.bitspersample)
    short = page.compression == 1 and not page.is_subsampled and all(page.databytecounts) and 8 * stored < bits
    if beyond or short or len(page.dataoffsets) < math.prod(page.chunked):
        raise SegtoolError(
            f"its header claims {page.imagelength} x {page.imagewidth} pixels, more than it holds; it is damaged"
        )


def read_header(path: Path, indices: bool) -> Header:
    file: Any
    with tifffile.TiffFile(path) as file:
        _refuse_truncated(file)
        series = file.series[0]
        page, shape, axes, dtype = series.keyframe, series.shape, series.axes, series.dtype
        masks = [i for i, other in enumerate(file.series) if i and other.keyframe.is_mask]
        members = [i for i, other in enumerate(file.series) if other.shape == shape and i not in masks]
        if len(members) > 1:
            shape, axes = (len(members), *shape), ("R" if file.is_ome else "Q") + axes
        geometry, convert = _geometry(file), ""
        orientation = 1 if geometry.geotags else int(page.tags.valueof("Orientation", 1))
        samples, y = axes.find("S"), max(axes.find("Y"), 0)
        # ImageJ stores a display colour table as a palette; the indices are the measurements.
        if page.photometric == PHOTOMETRIC.PALETTE and not indices and not file.is_imagej:
            convert, shape, axes, dtype = "palette", (*shape, 3), axes + "S", np.dtype("u2")
        elif (
            page.photometric == PHOTOMETRIC.MINISWHITE and not indices and not file.is_imagej and not page.extrasamples
        ):
            convert = "invert"
        elif page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4:
            convert, shape, dtype = "cmyk", (*shape[:samples], 3, *shape[samples + 1 :]), np.dtype("f4")
        decode = partial(_decode, path, members, samples, convert, orientation, y)
        header = Header("TIFF", Whole(decode, upright_shape(shape, orientation, y), dtype), _roles(axes, file))
        header.geometry, header.lossy = geometry, page.compression == tifffile.COMPRESSION.JPEG
        # tifffile calls the fourth plane of any array opacity; only whole numbers really are.
        opacity = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        header.alpha = opacity and dtype.kind == "u" and not (file.is_shaped and axes[-1] != "S")
        if (text := str(page.tags.valueof(GDAL_NODATA, "")).strip()) and not math.isnan(
            value := float(text.replace(",", "."))
        ):
            header.nodata = (value,)
        if indices and page.photometric == PHOTOMETRIC.PALETTE:
            header.palette = np.column_stack([page.colormap.T >> 8, np.full(page.colormap.shape[1], 255)])
        if not convert and orientation == 1 and len(members) == 1:
            header.windowed = _windowed(path, file, 0, header.nodata)
        if masks and file.series[masks[0]].shape == shape[y : y + 2] and orientation == 1:
            whole = Whole(partial(_decode, path, masks[:1], -1, "", 1, 0), shape[y : y + 2], np.dtype(bool))
            header.mask = _windowed(path, file, masks[0], ()) or whole
        if others := len(file.series) - len(members) - len(masks):
            header.notes.append(f"only its first image is read; it holds {others} more of other sizes")
    return header
