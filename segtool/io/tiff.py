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
from segtool.io import geotags
from segtool.io.header import Geometry, Header, upright, upright_shape
from segtool.io.lazy import Chunked, Raw, Whole

MICRONS = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "dm": 1e5, "m": 1e6, "in": 25400.0}
UNITS_AN_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54, RESUNIT.MILLIMETER: 25.4, RESUNIT.MICROMETER: 25400}

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it works around


def _unit(name: str) -> str:
    return "µm" if name.lower() in ("um", "micron", "microns", "\\u00b5m", "\u03bcm") else name.replace("\u212b", "Å")


def _ome_size(document: str) -> tuple[float, ...] | None:
    """In microns, along z, y and x."""
    from xml.etree import ElementTree

    pixels = next(e.attrib for e in ElementTree.fromstring(document).iter() if e.tag.endswith("Pixels"))
    sizes = {
        axis: float(pixels[key]) * MICRONS[unit]
        for axis in "XYZ"
        if (key := f"PhysicalSize{axis}") in pixels and (unit := _unit(pixels.get(f"{key}Unit", "µm"))) in MICRONS
    }
    return tuple(sizes.get(axis, sizes["X"]) for axis in "ZYX") if "X" in sizes else None


def _geometry(file: Any, page: Any) -> Geometry:
    geometry = Geometry(ome=file.is_ome)
    geotags.read_tags(page, geometry)
    across, down = page.resolution if "XResolution" in page.tags else (0, 0)
    if min(across, down) > 0 and (inch := UNITS_AN_INCH.get(page.resolutionunit)):
        geometry.dpi = across * inch, down * inch
    if geometry.size:
        return geometry
    if file.is_ome and (size := _ome_size(file.ome_metadata)):
        geometry.size, geometry.unit = size, "µm"
    elif file.is_imagej and {"unit", "spacing"} & file.imagej_metadata.keys():
        y, x = 1 / (down or 1), 1 / (across or 1)
        geometry.size = abs(float(file.imagej_metadata.get("spacing", 1))) or x, y, x
        geometry.unit = _unit(str(file.imagej_metadata.get("unit", "pixel")))
    return geometry


def embedded_geometry(stream: Any) -> Geometry:
    with tifffile.TiffFile(stream) as file:
        return _geometry(file, file.pages.first)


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


def _hides_nan(page: Any) -> bool:
    return bool(page.compression == tifffile.COMPRESSION.LERC and page.dtype.kind == "f")


def _decode_lerc(decode: Any, data: bytes, segment: int) -> tuple[np.ndarray]:
    """LERC keeps NaN in a mask, which tifffile drops."""
    import imagecodecs

    pixels, valid = decode(data, segment)[0], imagecodecs.lerc_decode(data, masks=True)[1]
    return (pixels if valid is None else np.where(np.reshape(valid, (*pixels.shape[:3], -1)), pixels, np.nan),)


@lru_cache(8)
def _pages(path: Path, member: int, _version: int) -> tuple[Any, list[Any]]:
    file: Any
    with tifffile.TiffFile(path) as file:
        series = file.series[member]
        layout = [(page.dataoffsets, page.databytecounts) for page in series.pages]
        if _hides_nan(series.keyframe):
            return partial(_decode_lerc, series.keyframe.decode), layout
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


def _refuse_truncated(file: Any, page: Any) -> None:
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


def _conversion(file: Any, page: Any, indices: bool) -> str:
    if page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4:
        return "cmyk"
    if indices or file.is_imagej:  # ImageJ's palettes are for display; the stored values are the measurements
        return ""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return "palette"
    booleans = file.is_shaped and page.bitspersample == 1  # tifffile marks them all as white-is-zero
    return "invert" if page.photometric == PHOTOMETRIC.MINISWHITE and not (page.extrasamples or booleans) else ""


def _mask(path: Path, file: Any, member: int) -> Any:
    whole = Whole(partial(_decode, path, [member], -1, "", 1, 0), file.series[member].shape, np.dtype(bool))
    return _windowed(path, file, member, ()) or whole


def external_mask(path: Path) -> Any:
    """GDAL's .msk file."""
    with tifffile.TiffFile(path) as file:
        return _mask(path, file, 0)


def read_header(path: Path, indices: bool) -> Header:
    file: Any
    with tifffile.TiffFile(path) as file:
        _refuse_truncated(file, file.pages.first)
        first = next((i for i, series in enumerate(file.series) if not series.keyframe.is_reduced), 0)
        series = file.series[first]
        if first:
            _refuse_truncated(file, series.keyframe)
        page, shape, axes, dtype = series.keyframe, series.shape, series.axes, series.dtype
        masks = [i for i, other in enumerate(file.series) if i != first and other.keyframe.is_mask]
        members = [i for i, other in enumerate(file.series) if other.shape == shape and i not in masks]
        if len(members) > 1:
            shape, axes = (len(members), *shape), ("R" if file.is_ome else "Q") + axes
        geometry, convert = _geometry(file, page), _conversion(file, page, indices)
        orientation = 1 if geometry.geotags else int(page.tags.valueof("Orientation", 1))
        samples, y = axes.find("S"), max(axes.find("Y"), 0)
        if convert == "palette":
            shape, axes, dtype = (*shape, 3), axes + "S", np.dtype("u2")
        elif convert == "cmyk":
            shape, dtype = (*shape[:samples], 3, *shape[samples + 1 :]), np.dtype("f4")
        decode = partial(_decode, path, members, samples, convert, orientation, y)
        header = Header("TIFF", Whole(decode, upright_shape(shape, orientation, y), dtype), _roles(axes, file))
        header.geometry, header.lossy = geometry, page.compression == tifffile.COMPRESSION.JPEG
        # tifffile takes any three or four leading planes for colour.
        guessed = file.is_shaped and axes[-1] != "S"
        header.colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and not guessed
        text = str(page.tags.valueof(geotags.GDAL_NODATA, "")).strip().replace(",", ".")
        header.nodata = (float(text),) if text and not math.isnan(float(text)) else ()
        if indices and page.photometric == PHOTOMETRIC.PALETTE:
            header.palette = np.column_stack([page.colormap.T >> 8, np.full(page.colormap.shape[1], 255)])
        if not convert and orientation == 1 and len(members) == 1:
            header.windowed = _windowed(path, file, first, header.nodata)
        if header.windowed and _hides_nan(page):
            header.array = Whole(partial(header.windowed.__getitem__, (slice(None),) * len(shape)), shape, dtype)
        if page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)) and not guessed:
            header.alpha = dtype.kind == "u" or not file.is_shaped
        if masks and file.series[masks[0]].shape == shape[y : y + 2] and orientation == 1:
            header.mask = _mask(path, file, masks[0])
        if others := sum(i not in members + masks and not s.keyframe.is_reduced for i, s in enumerate(file.series)):
            header.notes.append(f"only its first image is read; it holds {others} more of other sizes")
    return header
