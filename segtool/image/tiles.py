"""Windows of an image, and grids of them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Triple = tuple[int, ...]

# Blocks are the unit of threads, streaming and clusters. Their sides are whole TIFF tiles.
PICTURE_BLOCK = (1, 512, 512)
VOLUME_BLOCK = (64, 256, 256)


class Window(NamedTuple):
    """A box of one frame, as (z, y, x) bounds."""

    frame: int
    start: Triple
    stop: Triple

    @property
    def shape(self) -> Triple:
        return tuple(b - a for a, b in zip(self.start, self.stop, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def grown(self, halo: int, extent: Sequence[int]) -> "Window":
        start = tuple(max(a - halo, 0) for a in self.start)
        return Window(self.frame, start, tuple(min(b + halo, n) for b, n in zip(self.stop, extent, strict=True)))

    def within(self, outer: "Window") -> "Window":
        """This window, measured from the corner of `outer`."""
        start, stop = (tuple(a - b for a, b in zip(end, outer.start, strict=True)) for end in (self.start, self.stop))
        return Window(self.frame, start, stop)

    def split(self, side: Sequence[int]) -> Iterator["Window"]:
        for start in itertools.product(*map(range, self.start, self.stop, side)):
            yield Window(self.frame, start, tuple(map(min, map(sum, zip(start, side, strict=True)), self.stop)))


def whole(extent: Sequence[int], frame: int = 0) -> Window:
    return Window(frame, (0, 0, 0), tuple(extent))
