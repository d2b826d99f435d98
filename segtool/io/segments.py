"""Reading a TIFF by window, from its tiles or strips."""

import json
import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from segtool.io.lazy import Chunked, Raw


@lru_cache(256)
def _pages(path: Path, member: int, _version: int) -> tuple[Any, list[Any]]:
    file: Any
    with tifffile.TiffFile(path) as file:
        series = file.series[member]
        layout = [(page.dataoffsets, page.databytecounts) for page in series.pages]
        return partial(series.keyframe.decode, jpegtables=series.keyframe.jpegtables), layout


def _decode_chunk(
    path: Path, member: int, grid: tuple[int, ...], chunk: tuple[int, ...], y: int, place: tuple[int, ...]
) -> np.ndarray:
    decode, layout = _pages(path, member, path.stat().st_mtime_ns)
    page, segment = divmod(int(np.ravel_multi_index(place, grid)), len(layout[0][0]))
    offset, count = (column[segment] for column in layout[page])
    if not count:  # a sparse file leaves out empty tiles
        return np.zeros(chunk, np.uint8)
    with path.open("rb") as file:
        file.seek(offset)
        pixels = decode(file.read(count), segment)[0]
    return pixels.reshape(*chunk[:y], *pixels.shape[1:3], *chunk[y + 2 :])


def layout_of(series: Any) -> tuple[tuple[int, ...], str]:
    """Its shape and axes. For a GIS, segtool writes all planes as one page's bands, and notes how they go together."""
    if series.keyframe.description.startswith('{"arrangement": '):
        said = json.loads(series.keyframe.description)
        if math.prod(said["arrangement"]) == series.size:
            return tuple(said["arrangement"]), said["axes"]
    return series.shape, series.axes


def windowed(path: Path, file: Any, member: int) -> Raw | Chunked | None:
    series = file.series[member]
    page, (shape, axes) = series.keyframe, layout_of(series)
    y = axes.index("Y")
    if series.is_multifile:
        return None
    if series.dataoffset is not None and page.is_memmappable:
        return Raw(path, series.dataoffset, shape, series.dtype.newbyteorder(file.byteorder))
    strip = min(page.rowsperstrip, page.imagelength), page.imagewidth
    chunk = (1,) * y + ((page.tilelength, page.tilewidth) if page.is_tiled else strip) + shape[y + 2 :]
    grid = tuple(-(-n // side) for n, side in zip(shape, chunk, strict=True))
    if math.prod(grid) != len(series.pages) * len(page.dataoffsets):
        return None
    return Chunked(partial(_decode_chunk, path, member, grid, chunk, y), shape, series.dtype, chunk)
