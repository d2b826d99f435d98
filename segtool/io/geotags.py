"""Georeferencing: GeoTIFF's tags, and the files that GIS programs keep beside a picture instead."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.io.header import Geometry, Header
from segtool.io.names import sidecars

PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, KEYS, KEY_NUMBERS, KEY_TEXTS = 33550, 33922, 34264, 34735, 34736, 34737
GEOTAGS = (PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, KEYS, KEY_NUMBERS, KEY_TEXTS, 50844)
GDAL_NODATA = 42113
MODEL_TYPE, RASTER_TYPE, PROJECTION_CITATION, USER_DEFINED = 1024, 1025, 3073, 32767
LARGEST_SIDECAR = 2**26


def _place(geometry: Geometry, transform: np.ndarray, unit: str) -> None:
    across, down = np.hypot(*transform[:, :2]).tolist()
    geometry.transform, geometry.size, geometry.unit = transform, (across, down, across), unit


def read_tags(page: Any, geometry: Geometry) -> None:
    tags = page.tags
    geometry.geotags = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags if tag.code in GEOTAGS]
    if TRANSFORMATION in tags:
        transform = np.reshape(tags.valueof(TRANSFORMATION), (4, 4))[:2, [0, 1, 3]]
    elif PIXEL_SCALE in tags:
        across, down = tags.valueof(PIXEL_SCALE)[:2]
        column, row, _, x, y = tags.valueof(TIEPOINTS, (0,) * 6)[:5]
        transform = np.array([[across, 0, x - column * across], [0, -down, y + row * down]])
    else:
        return
    keys = page.geotiff_tags or {}
    projected = "m" if keys.get("ProjLinearUnitsGeoKey") == 9001 else "map unit"
    _place(geometry, transform, "degree" if keys.get("GTModelTypeGeoKey") == 2 else projected)


def _sidecar(image: Path, kind: str) -> bytes:
    path = next(iter(sidecars(image, kind)), None)
    if path and path.stat().st_size > LARGEST_SIDECAR:
        raise SegtoolError(f"{path.name} is larger than the {LARGEST_SIDECAR >> 20} MiB that it may be")
    return path.read_bytes() if path else b""


def _world_file(path: Path) -> np.ndarray | None:
    text = _sidecar(path, "world")
    if not text.strip():
        return None
    numbers = re.findall(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", text.decode("latin-1").replace(",", "."))
    if len(numbers) != 6:
        raise SegtoolError("its world file does not hold six numbers; mend or remove it")
    transform = np.array(numbers, float).reshape(3, 2).T
    transform[:, 2] -= transform[:, :2].sum(axis=1) / 2  # it gives the first pixel's centre
    return transform


def _tags_for_system(description: str) -> list[tuple[Any, ...]]:
    """GeoTIFF keys for a coordinate system in WKT, as a citation that GDAL reads."""
    text = f"ESRI PE String = {description}|".encode("ascii", "replace").decode()
    entries = [(MODEL_TYPE, 0, 1, USER_DEFINED), (RASTER_TYPE, 0, 1, 1), (PROJECTION_CITATION, KEY_TEXTS, len(text), 0)]
    keys = (1, 1, 0, len(entries), *(number for entry in entries for number in entry))
    return [(KEYS, "H", len(keys), keys, True), (KEY_TEXTS, "s", 0, text, True)]


def read_sidecars(path: Path, header: Header) -> None:
    """GDAL's .aux.xml overrides the file itself; a world file and a .prj stand in where it says nothing."""
    geometry, transform, system = header.geometry, None, ""
    if document := _sidecar(path, "aux"):
        from xml.etree import ElementTree

        root = ElementTree.fromstring(document)
        if numbers := root.findtext("GeoTransform"):
            transform = np.array(numbers.split(","), float).reshape(2, 3)[:, [1, 2, 0]]
        if (nodata := root.findtext("PAMRasterBand/NoDataValue")) and not math.isnan(float(nodata)):
            header.nodata = (float(nodata),)
        system = root.findtext("SRS", "")
    if transform is None and not geometry.geotags and (transform := _world_file(path)) is not None:
        system = system or _sidecar(path, "system").decode("latin-1")
    if transform is not None:
        matrix = np.diag([0.0, 0, 0, 1])
        matrix[:2, [0, 1, 3]] = transform
        others = [tag for tag in geometry.geotags if tag[0] not in (PIXEL_SCALE, TIEPOINTS, TRANSFORMATION)]
        geometry.geotags = [*others, (TRANSFORMATION, "d", 16, tuple(matrix.ravel()), True)]
        _place(geometry, transform, "map unit")
    if system.strip():
        others = [tag for tag in geometry.geotags if tag[0] not in (KEYS, KEY_NUMBERS, KEY_TEXTS)]
        geometry.geotags = others + _tags_for_system(system.strip())
