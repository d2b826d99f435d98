"""Rasters of indices into a table of colours."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.header import Header
from segtool.io.lazy import Computed


def _looked_up(indices: Scene, table: np.ndarray, window: Window) -> np.ndarray:
    return table.T.take(indices.stored(window)[0], axis=1, mode="clip")


def _shown(indices: Scene, table: np.ndarray, window: Window) -> np.ndarray:
    return indices.read(window).valid[None] & (_looked_up(indices, table[:, 3:], window) > 0)


def in_colour(header: Header) -> Header:
    """A paletted raster as the colours that it shows. Its nodata is an index."""
    if (palette := header.palette) is None:
        return header
    indices = Scene(header.windowed or header.array, "YX", nodata=header.nodata)
    indices.masks += [] if header.mask is None else [Scene(header.mask, "YX")]
    table = palette[:, :3] * np.uint16(257) if header.format == "TIFF" else palette[:, :3]
    colours = Computed(partial(_looked_up, indices, table), indices.grid, 3, table.dtype, [indices])
    mask = Computed(partial(_shown, indices, palette), indices.grid, 1, np.dtype(bool))
    changed: dict[str, Any] = {"palette": None, "nodata": (), "scaling": None, "band_names": (), "colour": True}
    return replace(header, array=colours.whole(), axes=colours.axes, windowed=colours, mask=mask, **changed)
