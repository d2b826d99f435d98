"""Zarr stores: plain, OME-Zarr, and xarray's."""

import base64
import json
import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from segtool.errors import SegtoolError
from segtool.image.scene import Scaling
from segtool.io.header import Geometry, Header, named_axes
from segtool.io.lazy import Chunked, Whole
from segtool.io.names import natural
from segtool.io.units import sized

COORDINATES = ("lat", "lon", "latitude", "longitude")


@lru_cache(8)
def _node(path: Path, key: str, _version: int) -> Any:
    root: Any = zarr.open(path, mode="r")
    return root[key] if key else root


def _decode(path: Path, key: str, place: tuple[int, ...] | None = None) -> np.ndarray:
    array = _node(path, key, path.stat().st_mtime_ns)
    if place is None:
        return array[...]
    return array[tuple(slice(at * side, (at + 1) * side) for at, side in zip(place, array.chunks, strict=True))]


def _nodata(array: Any) -> tuple[float, ...]:
    """xarray keeps it in an attribute, a float as its bytes in base 64; or in format 2 as the fill value."""
    from_xarray = "_ARRAY_DIMENSIONS" in array.attrs and array.metadata.zarr_format == 2
    fills = [array.attrs.get("_FillValue", array.metadata.fill_value if from_xarray else None)]
    if isinstance(fills[0], str):
        fills = np.frombuffer(base64.b64decode(fills[0]), "<f8").tolist() if len(fills[0]) == 12 else []
    fills += np.ravel(array.attrs.get("missing_value", [])).tolist()
    return tuple({float(fill) for fill in fills if isinstance(fill, int | float | np.number) and np.isfinite(fill)})


def _array(path: Path, array: Any) -> Header:
    stored = array.metadata.to_dict()
    if "pickle" in json.dumps([stored.get(key) for key in ("filters", "compressor", "codecs")], default=str):
        raise SegtoolError("its chunks are pickled, and reading them could run code; save it with another codec")
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    decode = partial(_decode, path, array.path)
    header = Header("Zarr", Whole(decode, array.shape, array.dtype), named_axes(names), nodata=_nodata(array))
    header.windowed = Chunked(decode, array.shape, array.dtype, array.chunks)
    header.scaling = Scaling.of([array.attrs.get("scale_factor", 1)], [array.attrs.get("add_offset", 0)])
    return header


def _pyramid_geometry(pyramid: dict[str, Any], axes: list[dict[str, str]]) -> Geometry:
    """The finest level's own scale, times the one that all levels share."""
    steps = (
        *pyramid["datasets"][0].get("coordinateTransformations", ()),
        *pyramid.get("coordinateTransformations", ()),
    )
    scales = [step["scale"] for step in steps if step["type"] == "scale"]
    sizes = zip(axes, map(math.prod, zip(*scales, strict=True)), strict=False)
    return sized({axis["name"].upper(): (size, axis.get("unit", "pixel")) for axis, size in sizes})


def _attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _pyramid(path: Path, group: Any) -> Header:
    pyramid = _attributes(group)["multiscales"][0]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    header = _array(path, group[pyramid["datasets"][0]["path"]])
    header.axes, header.geometry = named_axes([axis["name"] for axis in axes]), _pyramid_geometry(pyramid, axes)
    header.band_names = tuple(each.get("label", "") for each in _attributes(group).get("omero", {}).get("channels", ()))
    return header


def _pyramids(group: Any) -> list[Any]:
    """One image, or those of a converted file's series or of a plate's wells."""
    if _attributes(group).get("multiscales"):
        return [group]
    children = sorted(group.groups(), key=lambda pair: natural(pair[0]))
    return [found for _, child in children for found in _pyramids(child)]


def _coordinates(group: Any, array: Any, header: Header) -> None:
    """Band names, and the place that rioxarray records."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    band = group.get(names[header.axes.index("C")]) if "C" in (header.axes or "") and header.axes else None
    if band is not None and band.dtype.kind in "UT":
        header.band_names = tuple(map(str, band[:]))
    mapping = group.get(array.attrs.get("grid_mapping", "spatial_ref"))
    if mapping is not None and "crs_wkt" in mapping.attrs and header.axes and {*names[-2:]} <= set(group):
        from segtool.io.georeferencing import regular_geometry

        y, x = (group[names[header.axes.index(axis)]][:] for axis in "YX")
        header.geometry = regular_geometry(x, y, mapping.attrs["crs_wkt"])


def read_header(path: Path, indices: bool, series: int) -> Header:
    root = _node(path, "", path.stat().st_mtime_ns)
    if not isinstance(root, zarr.Group):
        return _array(path, root)
    if pyramids := _pyramids(root):
        header = _pyramid(path, pyramids[series])
        header.series = len(pyramids)
        return header
    arrays = sorted((name, array) for name, array in root.arrays() if array.ndim > 1 and name not in COORDINATES)
    if len({array.shape for _, array in arrays}) != 1:
        raise SegtoolError(f"this Zarr group holds {len(arrays)} unlike images; give the path of one array in it")
    from segtool.io.stack import stacked

    variables = [_array(path, array) for _, array in arrays]
    for (_, array), header in zip(arrays, variables, strict=True):
        _coordinates(root, array, header)
    return stacked(variables, "C", [name for name, _ in arrays])
