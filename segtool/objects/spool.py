"""Maps that a later pass reads again, kept compressed, and on disk once they outgrow their room."""

import itertools
import threading
from collections.abc import Sequence
from typing import IO

import imagecodecs
import numpy as np

from segtool.image.tiles import Window


class Spool:
    """(..., z, y, x) arrays, put chunk by chunk from any thread and read by any window; 0 where not yet put."""

    def __init__(self, chunk: Sequence[int], file: IO[bytes]) -> None:
        self.chunk, self.file, self.lock = chunk, file, threading.Lock()
        self.places: dict[tuple[int, ...], tuple[Window, int, int]] = {}

    def put(self, window: Window, part: np.ndarray) -> None:
        packed = imagecodecs.zstd_encode(part.tobytes(), level=1)
        with self.lock:
            self.planes, self.dtype = part.shape[:-3], part.dtype
            self.places[window.frame, *window.start] = (window, self.file.seek(0, 2), self.file.write(packed))

    def read(self, window: Window) -> np.ndarray:
        whole = np.zeros((*self.planes, *window.shape), self.dtype)
        corners = (range(a - a % n, b, n) for a, b, n in zip(window.start, window.stop, self.chunk, strict=True))
        for corner in itertools.product(*corners):
            if (window.frame, *corner) not in self.places:
                continue
            chunk, offset, length = self.places[window.frame, *corner]
            with self.lock:
                self.file.seek(offset)
                packed = self.file.read(length)
            part = np.frombuffer(imagecodecs.zstd_decode(packed), self.dtype).reshape(*self.planes, *chunk.shape)
            start = tuple(map(max, chunk.start, window.start, strict=True))
            stop = tuple(map(min, chunk.stop, window.stop, strict=True))
            shared = Window(window.frame, start, stop)
            (z, y, x), (k, j, i) = shared.within(window).slices, shared.within(chunk).slices
            whole[..., z, y, x] = part[..., k, j, i]
        return whole
