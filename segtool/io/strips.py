"""Probabilities written into their file a row of blocks at a time, while later blocks are still being solved."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from segtool.image.tiles import Window
from segtool.io.stamp import Stamp
from segtool.io.write import MapWriter
from segtool.methods.result import Assembly


class Strips:
    """A (planes, t, z, y, x) array that starts at `offset` in the file. Blocks must come in the scene's order."""

    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.path, self.offset, self.shape = path, offset, shape
        self.strip = np.empty((0, 0, 0, 0), dtype)

    def put(self, window: Window, part: np.ndarray) -> None:
        depth, height, _ = window.shape
        if not self.strip.size:  # the first block is the largest
            self.strip = np.empty((self.shape[0], depth, height, self.shape[-1]), self.strip.dtype)
        self.strip[:, :depth, :height, window.slices[2]] = part
        if window.stop[2] == self.shape[-1]:
            with self.path.open("r+b") as file:
                for plane, z in np.ndindex(self.shape[0], depth):
                    first = (plane, window.frame, window.start[0] + z, window.start[1], 0)
                    file.seek(self.offset + self.strip.itemsize * int(np.ravel_multi_index(first, self.shape)))
                    file.write(self.strip[plane, z, :height].data)


class ProbabilityWriter(MapWriter):
    """A plain TIFF is laid out first and then filled, which saves holding its planes in memory."""

    def begin(self, path: Path, stamp: Stamp) -> None:
        if self.target.suffix != ".tif" or not isinstance(self.store, Assembly):
            return
        import tifffile

        options = {"photometric": "minisblack", "software": stamp.text, **self._dialect()}
        shape = (math.prod(self.shape[:-2]), *self.shape[-2:]) if "planarconfig" in options else self.shape
        place = tifffile.imwrite(path, shape=shape, dtype=self.dtype, returnoffset=True, **options)
        assert place
        self.store = Strips(path, place[0], self.store.array.shape, self.dtype)  # type: ignore[assignment]

    def save(self, path: Path, stamp: Stamp, palette: np.ndarray | None = None) -> None:
        if not isinstance(self.store, Strips):
            super().save(path, stamp)
        elif self.image.geometry.georeferenced:
            from segtool.io.gdal import georeference

            georeference(path, self.image.geometry, None)
