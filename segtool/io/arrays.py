"""Array formats: NumPy, NIfTI and Zarr."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Chunked, Raw, Whole

_ROLES = {"T": "t time", "C": "c channel band", "Z": "z", "Y": "y lat latitude", "X": "x lon longitude"}
ZARR_ROLES = {name: role for role, names in _ROLES.items() for name in names.split()}


def read_npy(path: Path, indices: bool) -> Header:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    raw = Raw(path, mapped.offset, mapped.shape, mapped.dtype, "F" if np.isfortran(mapped) else "C")
    return Header("NumPy", Whole(partial(np.load, path, allow_pickle=False), mapped.shape, mapped.dtype), None, raw)


def _decode_nifti(path: Path) -> np.ndarray:
    import nibabel

    return np.asanyarray(nibabel.load(path, mmap=False).dataobj)  # type: ignore[attr-defined]


def read_nifti(path: Path, indices: bool) -> Header:
    import nibabel

    image: Any = nibabel.load(path)
    stored, sizes = image.dataobj, [abs(float(size)) or 1.0 for size in (*image.header.get_zooms(), 1, 1)[:3]]
    scaled = (stored.slope, stored.inter) != (1, 0)
    array = Whole(partial(_decode_nifti, path), image.shape, np.dtype(float) if scaled else stored.dtype)
    unit = {"meter": "m", "micron": "µm"}.get(image.header.get_xyzt_units()[0], "mm")
    geometry = Geometry(tuple(sizes[::-1]), unit, nifti=image.header)
    raw = None if scaled or path.suffix.lower() == ".gz" else Raw(path, stored.offset, image.shape, stored.dtype, "F")
    return Header("NIfTI", array, "XYZTCCC"[: len(image.shape)], raw, geometry=geometry)


@lru_cache(8)
def _zarr(path: Path, _version: int) -> tuple[Any, list[str] | None, Geometry]:
    """The full-resolution array, its dimensions' names, and its pixel size."""
    import zarr

    node: Any = zarr.open(path, mode="r")
    names, geometry = None, Geometry()
    if isinstance(node, zarr.Group):
        attributes: Any = node.attrs.get("ome", node.attrs)
        if pyramid := attributes.get("multiscales"):
            finest, axes = pyramid[0]["datasets"][0], pyramid[0].get("axes", "tczyx")
            node, names = node[finest["path"]], [axis if isinstance(axis, str) else axis["name"] for axis in axes]
            for step in finest.get("coordinateTransformations", []):
                if step["type"] == "scale":
                    sizes: Any = dict(zip(names, step["scale"], strict=True))
                    geometry.size = tuple(float(sizes.get(axis, sizes["x"])) for axis in "zyx")
                    geometry.unit = axes[-1].get("unit", "pixel").replace("micrometer", "µm")
        else:
            images = [array for _, array in node.arrays() if array.ndim > 1]
            if len(images) != 1:
                raise SegtoolError(f"this Zarr group holds {len(images)} images; give the path of one array in it")
            node = images[0]
    return (
        node,
        names or getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS"),
        geometry,
    )


def _decode_zarr(path: Path, place: tuple[int, ...] | None = None) -> np.ndarray:
    array = _zarr(path, path.stat().st_mtime_ns)[0]
    if place is None:
        return array[...]
    return array[tuple(slice(at * side, (at + 1) * side) for at, side in zip(place, array.chunks, strict=True))]


def read_zarr(path: Path, indices: bool) -> Header:
    array, names, geometry = _zarr(path, path.stat().st_mtime_ns)
    axes = "".join(ZARR_ROLES.get(str(name).lower(), "?") for name in names or "?")
    # xarray keeps its nodata in an attribute, or in format 2 as the fill value, for which 0 is zarr's own default.
    fill = array.attrs.get("_FillValue", ("_ARRAY_DIMENSIONS" in array.attrs and array.fill_value) or None)
    nodata = (float(fill),) if isinstance(fill, int | float | np.number) and np.isfinite(fill) else ()
    decode = partial(_decode_zarr, path)
    windowed = Chunked(decode, array.shape, array.dtype, array.chunks)
    whole = Whole(decode, array.shape, array.dtype)
    return Header("Zarr", whole, None if "?" in axes else axes, windowed, nodata=nodata, geometry=geometry)
