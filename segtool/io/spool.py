"""Compressed tiles in a nameless file, since blocks finish in another order than a TIFF's planes."""

import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from segtool.image.scene import Scene
from segtool.image.tiles import Window


class TileSpool:
    def __init__(self, folder: Path, planes: int, scene: Scene, side: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.side, self.lock = side, threading.Lock()
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by `tiles`, or when dropped)
        self.places = np.zeros((planes, *scene.grid[:2], *(-(-n // side) for n in scene.grid[2:]), 2), np.int64)

    def put(self, window: Window, part: np.ndarray) -> None:
        """From any thread."""
        from isal import isal_zlib

        part, side = part.reshape(-1, *window.shape), self.side
        for tile in window.split((1, side, side)):
            z, y, x = tile.start
            for plane, pixels in enumerate(part[:, *tile.within(window).slices]):
                full = np.zeros((1, side, side), part.dtype)
                full[:, : pixels.shape[1], : pixels.shape[2]] = pixels
                packed = isal_zlib.compress(full.data, 1)
                with self.lock:
                    self.places[plane, window.frame, z, y // side, x // side] = (
                        self.file.tell(),
                        self.file.write(packed),
                    )

    def tiles(self) -> Iterator[bytes]:
        with self.file:
            for offset, length in self.places.reshape(-1, 2):
                self.file.seek(offset)
                yield self.file.read(length)
