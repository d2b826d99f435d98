"""Objects are cut tile by tile. Here their pieces are joined across the seams, and numbered."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from segtool.errors import SegtoolError
from segtool.image.tiles import Window
from segtool.objects.spool import Spool
from segtool.runtime.jit import kernel

MAX_ID = 2**31 - 1  # GDAL traces no larger


class Pieces(NamedTuple):
    """Of each piece, or of each object."""

    kind: np.ndarray
    pixels: np.ndarray
    first: np.ndarray  # (n, 4): the frame, z, y and x of its first pixel
    start: np.ndarray  # (n, 3), and `stop`: its box
    stop: np.ndarray
    on_border: np.ndarray

    def pick(self, rows: np.ndarray) -> Pieces:
        return Pieces(*(column[rows] for column in self))


@kernel
def _extents(numbers: np.ndarray, count: int) -> tuple:
    pixels, boxes = np.zeros(count, np.int64), np.zeros((3, count, 3), np.int64)
    first, start, stop = boxes[0], boxes[1], boxes[2]
    for z, y, x in np.ndindex(numbers.shape):
        n = numbers[z, y, x]
        if n:
            for axis, at in enumerate((z, y, x)):
                if not pixels[n]:
                    first[n, axis] = start[n, axis] = at
                start[n, axis], stop[n, axis] = min(start[n, axis], at), max(stop[n, axis], at + 1)
            pixels[n] += 1
    return pixels, boxes


def pieces_of(
    numbers: np.ndarray, kinds: np.ndarray, border: np.ndarray, core: Window, outer: Window
) -> tuple[Pieces, np.ndarray]:
    """The pieces in `core`, from maps of `outer`. Also `numbers`, as 1, 2, ... for them and 0 for others."""
    inner = core.within(outer).slices
    own = np.ascontiguousarray(numbers[inner], np.int32)
    pixels, boxes = _extents(own, int(numbers.max()) + 1)
    present = pixels > 0
    first, start, stop = boxes[:, present]
    touching = np.bincount(own[border[inner]], minlength=len(present))[present] > 0
    place = np.column_stack([np.full(len(first), core.frame), first + core.start])
    pieces = Pieces(kinds[inner][*first.T], pixels[present], place, start + core.start, stop + core.start, touching)
    return pieces, (np.cumsum(present) * present).astype(np.uint32)[numbers]


class Joiner:
    """Takes tiles in order. Each sees a pixel past its edges, where the earlier tiles tell what it continues."""

    def __init__(self, spool: Spool) -> None:
        self.spool, self.count = spool, 0
        self.pieces: list[Pieces] = []
        self.links: list[np.ndarray] = []

    def take(self, pieces: Pieces, numbers: np.ndarray, core: Window, outer: Window) -> None:
        if self.count + len(pieces.kind) > MAX_ID:
            raise SegtoolError(f"there are over {MAX_ID} objects; raise --smoothness, or cut fewer classes")
        np.add(numbers, np.uint32(self.count), out=numbers, where=numbers > 0)
        self.spool.put(core, numbers[core.within(outer).slices])
        placed = self.spool.read(outer) if outer != core else numbers
        linked = (placed != numbers) & (placed > 0) & (numbers > 0)
        self.links.append(np.unique(np.stack([placed[linked], numbers[linked]]), axis=1).astype(np.int64) - 1)
        self.pieces.append(pieces)
        self.count += len(pieces.kind)

    def objects(self) -> tuple[Pieces, np.ndarray]:
        """The objects in the order of their first pixels, and each piece's place among them."""
        pieces, links = Pieces(*map(np.concatenate, zip(*self.pieces, strict=True))), np.hstack(self.links)
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (self.count, self.count))
        groups = connected_components(graph, directed=False)[1]
        order = np.lexsort(pieces.first.T[::-1])
        heads = order[np.sort(np.unique(groups[order], return_index=True)[1])]
        owners, objects = np.argsort(groups[heads])[groups], pieces.pick(heads)
        objects.pixels[:] = np.bincount(owners, pieces.pixels)
        np.minimum.at(objects.start, owners, pieces.start)
        np.maximum.at(objects.stop, owners, pieces.stop)
        np.logical_or.at(objects.on_border, owners, pieces.on_border)
        return objects, owners
