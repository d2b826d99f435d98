"""Windows of an image, and grids of them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

type Triple = tuple[int, ...]
type Halo = int | Triple  # the same all round, or along z, y and x

# Blocks are the unit of threads, streaming and clusters. These are the largest; each halving is still whole TIFF tiles
# and whole tiles of the solver.
PICTURE_BLOCK = (1, 512, 512)
VOLUME_BLOCK = (64, 256, 256)
SMALLEST_SIDE, SMALLEST_VOLUME_SIDE = 64, 32
BLOCK_BYTES = 48 * 2**20


def _by_axis(halo: Halo) -> Triple:
    return halo if isinstance(halo, tuple) else (halo,) * 3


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
        return tuple(map(slice, self.start, self.stop, strict=True))

    def grown(self, halo: Halo, extent: Sequence[int]) -> Window:
        sides = list(zip(self.start, self.stop, _by_axis(halo), extent, strict=True))
        return Window(
            self.frame, tuple(max(a - by, 0) for a, _, by, _ in sides), tuple(min(b + by, n) for _, b, by, n in sides)
        )

    def within(self, outer: Window) -> Window:
        """This window, measured from the corner of `outer`."""
        start, stop = (tuple(a - b for a, b in zip(end, outer.start, strict=True)) for end in (self.start, self.stop))
        return Window(self.frame, start, stop)

    def split(self, side: Sequence[int]) -> Iterator[Window]:
        for start in itertools.product(*map(range, self.start, self.stop, side, strict=True)):
            stop = tuple(min(a + step, b) for a, step, b in zip(start, side, self.stop, strict=True))
            yield Window(self.frame, start, stop)


def whole(extent: Sequence[int], frame: int = 0) -> Window:
    return Window(frame, (0, 0, 0), tuple(extent))


class BlockPlan(NamedTuple):
    shape: Triple
    working_bytes: int  # at most, for one block in work


def plan_blocks(extent: Sequence[int], bands: int, classes: int = 0, features: int = 0, halo: Halo = 0) -> BlockPlan:
    """Blocks that shrink as a pixel's share of memory grows. Labels follow their shape, so no budget has a say."""
    # Float planes alive at once: bands as read and standardised, features with the few groups in work, and evidence
    # beside the probabilities in work and those that wait for the writer.
    pixel_bytes = 4 * (2 * bands + features + min(features, 24) + 4 * classes + 8)

    def pixels(shape: Triple, margin: Halo = 0) -> int:
        return math.prod(min(side + 2 * by, n) for side, by, n in zip(shape, _by_axis(margin), extent, strict=True))

    shape, smallest = (VOLUME_BLOCK, SMALLEST_VOLUME_SIDE) if extent[0] > 1 else (PICTURE_BLOCK, SMALLEST_SIDE)
    while shape[-1] > smallest:
        half = tuple(min(side, shape[-1] // 2) for side in shape)
        repeated = pixels(half, halo) / pixels(half)  # a wide halo makes small blocks slow, which is worth some memory
        if pixel_bytes * pixels(shape, halo) <= BLOCK_BYTES * repeated**2:
            break
        shape = half  # type: ignore[assignment]
    double = tuple(2 * side for side in shape)
    if pixels(shape) < math.prod(extent) == pixels(shape, halo) == pixels(double):
        shape = double  # type: ignore[assignment]  # one block with its halo would hold the whole scene anyway
    return BlockPlan(shape, pixel_bytes * pixels(shape, halo))
