"""How large a georeferenced pixel truly is, on the ellipsoid."""

from typing import Any

import numpy as np

from segtool.io.header import Geometry

GEOCENTRIC = "EPSG:4978"
TRUE_TO_SCALE = 0.005  # a map that errs by less in area, as UTM does, is taken at its word, as in any GIS
SAMPLES = 12  # along each side of a scene, for its mean


def _sides(geometry: Geometry, rows: Any, columns: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Each pixel's height and width as vectors in space, in metres."""
    if geometry.transform is None or not geometry.crs:
        return None
    from rasterio import CRS, warp
    from rasterio._err import CPLE_BaseError

    from segtool.io.offline import environment

    rows, columns = np.broadcast_arrays(np.asarray(rows, float), np.asarray(columns, float))
    down, across = np.add.outer([0, 1, 0.5, 0.5], rows), np.add.outer([0.5, 0.5, 0, 1], columns)
    x, y = geometry.transform @ [across.ravel(), down.ravel(), np.ones(down.size)]
    try:
        with environment():
            points = np.array(warp.transform(CRS.from_wkt(geometry.crs), GEOCENTRIC, x, y, np.zeros(len(x))))
    except CPLE_BaseError:  # a local grid, another planet, or a place off the globe
        return None
    if not np.isfinite(points).all():
        return None
    top, bottom, left, right = points.T.reshape(4, *rows.shape, 3)
    return bottom - top, right - left


def pixel_sizes(geometry: Geometry, rows: Any, columns: Any) -> tuple[np.ndarray, ...] | None:
    """The height, width and area of the pixels at these indices, in metres on the ground. None if unknown."""
    if (sides := _sides(geometry, rows, columns)) is None:
        return None
    from rasterio import CRS

    height, width, area = (np.linalg.norm(vector, axis=-1) for vector in (*sides, np.cross(*sides)))
    if not (crs := CRS.from_wkt(geometry.crs)).is_projected:
        return height, width, area
    a, b, _, d, e, _ = np.array(geometry.affine[:6]) * crs.linear_units_factor[1]
    pairs = zip((height, width, area), (np.hypot(b, e), np.hypot(a, d), abs(a * e - b * d)), strict=True)
    return tuple(np.where(np.abs(true / mapped - 1) < TRUE_TO_SCALE, mapped, true) for true, mapped in pairs)


def pixel_areas(geometry: Geometry, rows: Any, columns: Any) -> np.ndarray | None:
    """In square metres."""
    sizes = pixel_sizes(geometry, rows, columns)
    return sizes[2] if sizes else None


def mean_pixel_area(geometry: Geometry, extent: tuple[int, ...]) -> float | None:
    rows, columns = ((np.arange(SAMPLES) + 0.5) * n / SAMPLES - 0.5 for n in extent[-2:])
    areas = pixel_areas(geometry, rows[:, None], columns)
    return None if areas is None else float(areas.mean())
