"""TIFF in its dialects: OME, ImageJ, BigTIFF; planar, tiled or striped. What GDAL adds to it, GDAL reads."""

import logging
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from segtool.errors import SegtoolError
from segtool.io import names, segments, units
from segtool.io.header import Geometry, Header, upright, upright_shape
from segtool.io.lazy import Raw, Whole

UNITS_AN_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54, RESUNIT.MILLIMETER: 25.4, RESUNIT.MICROMETER: 25400}
GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)  # GeoTIFF's, GDAL's metadata and nodata, and RPCs
SLIDE_PICTURES = ("thumbnail", "label", "macro")

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it works around


def _imagej_geometry(said: dict[str, Any], across: float, down: float) -> Geometry:
    unit = said.get("unit", "pixel")
    lengths = {"X": (1 / (across or 1), unit), "Y": (1 / (down or 1), said.get("yunit", unit))}
    return units.sized(lengths | {"Z": (float(said.get("spacing", 1)), said.get("zunit", unit))})


def _describe(file: Any, member: int, document: str | None, header: Header) -> None:
    """Its pixel size and the names of its bands."""
    page, geometry, said = file.series[member].keyframe, Geometry(), file.imagej_metadata or {}
    across, down = page.resolution if "XResolution" in page.tags else (0, 0)
    if document:
        from segtool.io import ome

        for pixels in ome.images(document)[member : member + 1]:
            geometry, header.band_names = ome.geometry(pixels), ome.channel_names(pixels)
    if not geometry.size and {"unit", "spacing"} & said.keys():
        geometry = _imagej_geometry(said, across, down)
    if not document and said.get("channels") == said.get("images") and isinstance(said.get("Labels"), list):
        header.band_names = tuple(said["Labels"])
    if min(across, down) > 0 and (inch := UNITS_AN_INCH.get(page.resolutionunit)):
        geometry.dpi = across * inch, down * inch
    if units.is_for_printing(geometry):
        geometry = Geometry(dpi=units.dots_an_inch(geometry))
    header.geometry = replace(geometry, ome=file.is_ome)


def _decode(
    path: Path, document: str | None, members: list[int], samples: int, convert: str, orientation: int, y: int
) -> np.ndarray:
    file: Any
    with tifffile.TiffFile(path, omexml=document) as file:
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


def _roles(axes: str, file: Any) -> str | None:
    """Scene axes from tifffile's. I and Q are pages that the file does not explain."""
    axes = axes.replace("I", "Z") if file.is_imagej and "Z" not in axes else axes
    if set(axes) & set("IQ"):
        return None
    return "".join("C" if axis in "CSE" else axis if axis in "ZYX" else "T" for axis in axes)


def _refuse_truncated(page: Any) -> None:
    stored, size = sum(page.databytecounts), page.parent.filehandle.size
    beyond = any(at + count > size for at, count in zip(page.dataoffsets, page.databytecounts, strict=False) if count)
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


def _images(file: Any) -> list[list[int]]:
    """The series that make up each image. Outside OME, those of one shape are pages of a stack."""
    found: dict[Any, list[int]] = {}
    for place, series in enumerate(file.series):
        aside = series.name.lower() in SLIDE_PICTURES and not (file.is_ome or file.is_shaped)
        if not (series.keyframe.is_reduced or series.keyframe.is_mask or aside):
            found.setdefault(place if file.is_ome else series.shape, []).append(place)
    return list(found.values()) or [[0]]


def _pixels(path: Path, file: Any, document: str | None, members: list[int], convert: str, orientation: int) -> Header:
    series = file.series[members[0]]
    page, (shape, axes), dtype = series.keyframe, segments.layout_of(series), series.dtype
    if len(members) > 1:
        shape, axes = (len(members), *shape), "Q" + axes
    samples, y = axes.find("S"), max(axes.find("Y"), 0)
    if convert == "palette":
        shape, axes, dtype = (*shape, 3), axes + "S", np.dtype("u2")
    elif convert == "cmyk":
        shape, dtype = (*shape[:samples], 3, *shape[samples + 1 :]), np.dtype("f4")
    decode = partial(_decode, path, document, members, samples, convert, orientation, y)
    header = Header("TIFF", Whole(decode, upright_shape(shape, orientation, y), dtype), _roles(axes, file))
    header.lossy = page.compression == tifffile.COMPRESSION.JPEG
    guessed = file.is_shaped and axes[-1] != "S"  # tifffile takes any three or four leading planes for colour
    header.colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and not guessed
    if not convert and page.photometric == PHOTOMETRIC.PALETTE:
        header.palette = np.column_stack([page.colormap.T >> 8, np.full(page.colormap.shape[1], 255)])
    if not convert and orientation == 1 and len(members) == 1 and not document:
        header.windowed = segments.windowed(path, file, members[0])
    if page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)) and not guessed:
        header.alpha = dtype.kind == "u" or not file.is_shaped
    header.alpha_by_default = file.is_shaped or file.is_ome
    return header


def _through_gdal(path: Path, file: Any, member: int) -> Header | None:
    """None for a plain file, which must not wait for rasterio to load."""
    page = file.series[member].keyframe
    tagged = any(code in page.tags for code in GDAL_TAGS) or page.compression == tifffile.COMPRESSION.LERC
    masked = any(series.keyframe.is_mask for series in file.series)
    if page.shape != file.pages.first.shape or not (tagged or masked or names.sidecars(path, *names.READ_BY_GDAL)):
        return None
    from segtool.io import gdal

    return gdal.read_header(path)


def _merged(own: Header, mapped: Header, flat: bool) -> Header:
    """GDAL sees only the first page, and knows nothing of microscopes."""
    geometry = mapped.geometry if mapped.geometry.georeferenced else own.geometry
    shared: dict[str, Any] = {"geometry": geometry, "band_names": mapped.band_names or own.band_names}
    if flat:
        if isinstance(own.windowed, Raw) and own.windowed.shape == mapped.array.shape:  # no decoder beats none
            mapped.windowed = own.windowed
        return replace(mapped, alpha=own.alpha, alpha_by_default=own.alpha_by_default, **shared)
    scaling = mapped.scaling and mapped.scaling.pick([0])
    return replace(own, nodata=mapped.nodata, mask=mapped.mask, scaling=scaling, **shared)


def _read(path: Path, file: Any, indices: bool, series: int, document: str | None) -> Header:
    members = (images := _images(file))[series]
    first, mapped = file.series[members[0]], _through_gdal(path, file, members[0])
    page, convert = first.keyframe, _conversion(file, first.keyframe, indices)
    _refuse_truncated(page)
    orientation = 1 if mapped and mapped.geometry.georeferenced else int(page.tags.valueof("Orientation", 1))
    header = _pixels(path, file, document, members, convert, orientation)
    _describe(file, members[0], document or file.ome_metadata, header)
    if mapped:
        one_page = len(members) == len(first.pages) == 1 and set(header.axes or "?") <= set("CYX")
        header = _merged(header, mapped, one_page and orientation == 1 and convert in ("", "palette"))
    if page.photometric != PHOTOMETRIC.PALETTE or not (indices or convert == "palette"):
        header.palette = None
    return replace(header, series=len(images))


def read_header(path: Path, indices: bool, series: int) -> Header:
    file: Any
    with tifffile.TiffFile(path) as file:
        _refuse_truncated(file.pages.first)
        if not file.is_ome:
            return _read(path, file, indices, series, None)
        from segtool.io import ome

        if not (found := ome.companion(path, file.ome_metadata)):
            others = ome.siblings(path, file.ome_metadata)
            return replace(_read(path, file, indices, series, None), files=others)
    others = tuple(dict.fromkeys((found[0], *ome.siblings(path, found[1]))))
    with tifffile.TiffFile(path, omexml=found[1]) as file:
        return replace(_read(path, file, indices, series, found[1]), files=others)
