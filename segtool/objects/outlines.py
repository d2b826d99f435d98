"""Objects as polygons along the edges of their pixels, traced tile by tile."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
import shapely
from rasterio.features import shapes

from segtool.objects.find import Objects
from segtool.objects.measure import Table


def _traced(ids: np.ndarray, corner: tuple[int, ...]) -> Iterator[tuple[int, shapely.Polygon]]:
    """A polygon for each part of (y, x) `ids` that hangs together by sides, which is what keeps it valid."""
    found = [(int(own), shape["coordinates"]) for shape, own in shapes(ids.astype(np.int32), ids > 0, connectivity=4)]
    if not found:
        return iter(())
    rings = [ring for _, polygon in found for ring in polygon]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2) + corner[::-1]
    offsets = [np.cumsum([0, *map(len, parts)]) for parts in (rings, (polygon for _, polygon in found))]
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    return zip((own for own, _ in found), polygons, strict=True)


def _dissolved(parts: list[shapely.Polygon], tile: tuple[int, ...]) -> shapely.Geometry:
    """One object's parts as one outline.

    Only the shells that reach a tile's edge can meet, and a union of the rest would take most of the time and memory.
    """
    if len(parts) == 1:
        return parts[0]
    polygons, bounds = np.array(parts, object), shapely.bounds(parts)
    at_edge = (bounds % (2 * tile[:0:-1]) == 0).any(axis=1)
    shells = shapely.polygons(shapely.get_exterior_ring(polygons[at_edge]))
    joined = shapely.get_parts(shapely.union_all(shells).simplify(0))  # a seam leaves vertices within straight edges
    rings = [list(shapely.get_rings(polygon)) for polygon in joined]
    homes = shapely.STRtree(joined).query(shapely.point_on_surface(shells), "within")
    for part, home in zip(polygons[at_edge][homes[0]], homes[1], strict=True):
        rings[home].extend(shapely.get_rings(part)[1:])
    whole = [*(shapely.polygons(shell, holes or None) for shell, *holes in rings), *polygons[~at_edge]]
    return whole[0] if len(whole) == 1 else shapely.multipolygons(whole)


def outlines(objects: Objects) -> Iterator[Table]:
    """Batches of the table's rows, each with a `geometry` in pixels. In a volume, one for each `slice`."""
    waiting: dict[tuple[int, int], list[shapely.Polygon]] = defaultdict(list)
    ends, source = objects.found.stop.tolist(), objects.cutter.source
    solid, side = source.scene.extent[0] > 1, source.tile
    for tile, ids in objects.tiles():
        for z, plane in enumerate(ids, tile.start[0]):
            for own, polygon in _traced(plane, tile.start[1:]) if plane.any() else ():
                waiting[own - 1, z].append(polygon)
        done = sorted(key for key in waiting if ends[key[0]][1] <= tile.stop[1] and ends[key[0]][2] <= tile.stop[2])
        geometry = [_dissolved(waiting.pop(key), side) for key in done]
        rows, slices = np.array(done, np.int64).reshape(-1, 2).T
        batch = {name: column[rows] for name, column in objects.table.items()} | ({"slice": slices} if solid else {})
        yield batch | {"geometry": np.array(geometry, object)}
