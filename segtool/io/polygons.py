"""Outlines with their measurements: a GeoPackage on the input's map, or GeoJSON in pixels, in QuPath's dialect."""

import json
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from segtool.io.header import Geometry
from segtool.io.stamp import Stamp
from segtool.io.tables import plain_columns

type Batches = Iterable[Mapping[str, np.ndarray]]  # columns, the last of which is `geometry`


def save_geopackage(path: Path, layer: str, batches: Batches, geometry: Geometry, stamp: Stamp) -> None:
    import pyogrio

    assert geometry.transform is not None
    linear, shift = geometry.transform[:, :2].T, geometry.transform[:, 2]
    for number, batch in enumerate(batches):
        *columns, outlines = batch.values()
        if number and not len(outlines):
            continue
        placed = shapely.orient_polygons(shapely.transform(outlines, lambda points: points @ linear + shift))
        try:
            with warnings.catch_warnings(action="ignore"):  # about the draft's extension, or a missing CRS
                pyogrio.raw.write(
                    str(path),
                    shapely.to_wkb(placed),
                    columns,
                    list(batch)[:-1],
                    layer=layer,
                    driver="GPKG",
                    geometry_type="MultiPolygon",
                    promote_to_multi=True,
                    crs=geometry.crs or None,
                    append=number > 0,
                    dataset_metadata={"SOFTWARE": stamp.text},
                )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(str(error)) from None


def _feature(row: dict[str, Any], kind: str, colours: list[list[int]]) -> dict[str, Any]:
    """QuPath reads the nested members; other programs read the flat ones."""
    outline = row.pop("geometry")
    if "slice" in row or "frame" in row:
        plane = {"c": -1, "z": row.get("slice", 0), "t": row.get("frame", 0)}
        outline = f'{outline[:-1]},"plane":{json.dumps(plane)}}}'
    nested = {
        "objectType": kind,
        "classification": {"name": row["class_name"], "color": colours[row["class"]]},
        "measurements": {name: value for name, value in row.items() if type(value) in (int, float)},
    }
    return {"type": "Feature", "geometry": msgspec.Raw(outline), "properties": row | nested}


def save_geojson(path: Path, layer: str, batches: Batches, palette: np.ndarray, stamp: Stamp) -> None:
    kind, colours, joint = "detection" if layer == "objects" else "annotation", palette.tolist(), b"\n"
    with path.open("wb") as file:
        file.write(f'{{"type": "FeatureCollection", "stamp": {json.dumps(stamp._asdict())}, "features": ['.encode())
        for batch in batches:
            columns = plain_columns({**batch, "geometry": shapely.to_geojson(batch["geometry"])})
            for row in zip(*columns, strict=True):
                file.write(joint + msgspec.json.encode(_feature(dict(zip(batch, row, strict=True)), kind, colours)))
                joint = b",\n"
        file.write(b"\n]}\n")
