"""A raster's place on the map, as GDAL finds it."""

from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from segtool.errors import SegtoolError
from segtool.io import names
from segtool.io.header import Geometry
from segtool.io.units import MICRONS, symbol


def _mapped(transform: Any, crs: Any) -> Geometry:
    geometry = Geometry(crs=crs.to_wkt(version="WKT2_2019") if crs else "")
    if not transform.is_identity and not transform.is_degenerate:
        geometry.transform = np.reshape(transform[:6], (2, 3))
        across, down = np.hypot(*geometry.transform[:, :2]).tolist()
        unit = "degree" if crs and crs.is_geographic else symbol(crs.linear_units) if crs else ""
        geometry.size, geometry.unit = (across, down, across), unit if unit in (*MICRONS, "degree") else "map unit"
    return geometry


def regular_geometry(x: np.ndarray, y: np.ndarray, wkt: str) -> Geometry:
    """From the coordinates of the pixels' centres."""
    across, down = (float(each[-1] - each[0]) / max(len(each) - 1, 1) for each in (x, y))
    return _mapped(rasterio.Affine(across, 0, x[0] - across / 2, 0, down, y[0] - down / 2), rasterio.CRS.from_wkt(wkt))


def geometry_of(file: Any, path: Path) -> Geometry:
    crs, worlds = file.crs, [world for world in names.sidecars(path, "world") if world.stat().st_size]
    if not crs and worlds and (beside := names.sidecars(path, "system")):  # GDAL leaves it to GIS programs
        crs = rasterio.CRS.from_wkt(beside[0].read_text("latin-1"), morph_from_esri_dialect=True)
    geometry = _mapped(file.transform, crs)
    if geometry.transform is None and file.gcps[0]:
        geometry.control["gcps"] = file.gcps[0], file.gcps[1] or rasterio.CRS()
    elif geometry.transform is None and worlds and len(worlds[0].read_bytes().split()) != 6:
        raise SegtoolError("its world file does not hold six numbers; mend or remove it")
    if file.rpcs:
        geometry.control["rpcs"] = file.rpcs
    return geometry
