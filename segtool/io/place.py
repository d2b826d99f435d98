"""Putting one raster on another's grid, by where the two lie."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from rasterio import CRS, Affine, warp
from rasterio._err import CPLE_BaseError

from segtool.errors import NoLabels
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.header import Geometry
from segtool.io.lazy import Computed
from segtool.io.offline import environment

ALIGNED = 0.51  # pixels; half of one is the difference between conventions
ANY_PLANE = "EPSG:3857"  # GDAL's warper wants a CRS even where both sides are in the same unnamed one
OUTLINE = np.linspace(0, 1, 17)


def systems(one: Geometry, other: Geometry) -> tuple[Any, Any] | None:
    """None if they are the same. A file that names none is taken to share its partner's."""
    if not (one.crs and other.crs) or one.crs == other.crs:
        return None
    pair = CRS.from_wkt(one.crs), CRS.from_wkt(other.crs)
    return None if pair[0] == pair[1] else pair


def carried(rows: Any, columns: Any, origin: Geometry, to: Geometry) -> np.ndarray:
    """Points among the pixels of `origin`, as (rows, columns) among those of `to`."""
    x, y = np.reshape(origin.affine, (3, 3))[:2] @ [columns, rows, np.ones(len(rows))]
    if pair := systems(origin, to):
        try:
            with environment():
                x, y = map(np.array, warp.transform(*pair, x, y))
        except CPLE_BaseError:  # the place lies outside the other CRS altogether
            x = y = np.full(len(x), np.inf)
    with np.errstate(invalid="ignore"):
        return np.reshape(~to.affine, (3, 3))[1::-1] @ [x, y, np.ones(len(x))]


def same_grid(own: Geometry, own_extent: tuple[int, ...], other: Geometry, extent: tuple[int, ...]) -> bool:
    corners = np.transpose(list(itertools.product((0, extent[1]), (0, extent[2]))))
    return own_extent[1:] == extent[1:] and bool(
        np.abs(carried(corners[0], corners[1], other, own) - corners).max() < ALIGNED
    )


def _footprint(window: Window, target: Geometry, own: Geometry, extent: tuple[int, ...]) -> Window | None:
    """The part of the source that lies under a window of the target."""
    rows, columns = np.meshgrid(*(window.start[axis] + OUTLINE * window.shape[axis] for axis in (1, 2)))
    points = carried(rows.ravel(), columns.ravel(), target, own)
    if not (points := points[:, np.isfinite(points).all(axis=0)]).size:
        return None
    low, high = np.round(points.min(axis=1), 6), np.round(points.max(axis=1), 6)
    if (high <= 0).any() or (low >= extent[1:]).any():
        return None
    start, stop = (np.clip(end, 0, extent[1:]).astype(int).tolist() for end in (low - 1, high + 2))
    return Window(window.frame, (window.start[0], *start), (window.stop[0], *stop))


def _from_corner(geometry: Geometry, window: Window) -> Affine:
    a, b, c, d, e, f = geometry.affine[:6]
    row, column = window.start[1:]
    return Affine(a, b, a * column + b * row + c, d, e, d * column + e * row + f)


def _warped(source: Scene, own: Geometry, target: Geometry, coverage: bool, window: Window) -> np.ndarray:
    """The nearest pixel's values; or with `coverage`, whether there is one that its own masks keep."""
    dtype = np.dtype(bool) if coverage else source.array.dtype
    bands, working = 1 if coverage else source.stored_bands, np.promote_types(dtype, np.uint8)
    result = np.zeros((bands * window.shape[0], *window.shape[1:]), working)
    if part := _footprint(window, target, own, source.extent):
        pixels = source.unmasked(part) if coverage else source.stored(part)
        crs = systems(own, target) or (ANY_PLANE, ANY_PLANE)
        with environment():
            warp.reproject(
                pixels.reshape(-1, *part.shape[1:]).astype(working),
                result,
                src_transform=_from_corner(own, part),
                dst_transform=_from_corner(target, window),
                src_crs=crs[0],
                dst_crs=crs[1],
                tolerance=0,
            )
    return result.reshape(bands, *window.shape).astype(dtype, copy=False)


def placed(source: Scene, own: Geometry, target: Geometry, extent: tuple[int, ...]) -> tuple[Computed, Computed]:
    """The source's stored values on the target's rows and columns, and where it has any."""
    grid = (*source.grid[:2], *extent[1:])
    if not _footprint(Window(0, (0, 0, 0), grid[1:]), target, own, source.extent):
        raise NoLabels("it does not overlap the image; check that both cover one place")
    values = Computed(
        partial(_warped, source, own, target, False), grid, source.stored_bands, source.array.dtype, [source]
    )
    return values, Computed(partial(_warped, source, own, target, True), grid, 1, np.dtype(bool))
