"""What the image under a label map says about it: whether white is a class, and whether ids are objects."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from segtool.image.scene import Scene
from segtool.image.tiles import Window

MOST_BLOCKS, MOST_BANDS, MOST_PIECES = 8, 12, 200
NEAR = 4  # pixels: what lies this close to a stroke is, as a rule, more of the same
ALIKE, UNLIKE = 0.5, 1.2  # in standard deviations
TILING = 0.2  # in a dense map, this share of the paint lies deep inside it, or of its outline on other paint
FEWEST_OBJECTS, SMALLEST_OBJECT, LARGEST_OBJECT = 8, 9, 0.04  # a count, pixels, and a share of the frame
MOST, STANDS_OUT = 0.8, 0.7


class View(NamedTuple):
    places: np.ndarray  # each pixel's among the labels' values; -1 where the image is left out
    looks: np.ndarray  # (features, z, y, x): the bands, then their roughness
    window: Window


def views(image: Scene, index_of: Callable[[Window], np.ndarray], ground: int, frame: int | None) -> Iterator[View]:
    """Of a few blocks that hold both ground and paint."""
    from scipy import ndimage

    blocks = [block for block in image.blocks() if frame in (None, block.frame)]
    spread = (blocks[at] for at in np.random.default_rng(0).permutation(len(blocks)))
    mixed = ((block, index) for block in spread if 0 < ((index := index_of(block)) == ground).mean() < 1)
    for block, index in islice(mixed, MOST_BLOCKS):
        values, valid = image.read(block)
        values = np.where(valid, values[:: -(-len(values) // MOST_BANDS)], 0).astype(np.float32)
        rough = np.abs(values - ndimage.uniform_filter(values, (1, 1, 3, 3))).mean(axis=0, keepdims=True)
        yield View(np.where(valid, index, -1), np.concatenate([values, rough]), block)


def _near(region: np.ndarray, reach: int = NEAR) -> np.ndarray:
    from scipy import ndimage

    return ndimage.maximum_filter(region, (1, 2 * reach + 1, 2 * reach + 1))


def _smoothed(looks: np.ndarray, region: np.ndarray) -> np.ndarray:
    """(features, pixels of the region), each averaged with its neighbours in the region."""
    from scipy import ndimage

    weights = ndimage.uniform_filter(region.astype(np.float32), (1, 5, 5))[region]
    return ndimage.uniform_filter(looks * region, (1, 1, 5, 5))[:, region] / weights


def _distance(pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> float:
    """Between a class and the white beside it, in the feature that parts them best, less what chance would give."""
    inside, beside, raw = (np.concatenate(own, axis=1).astype(float) for own in zip(*pairs, strict=True))
    gap = (inside.mean(axis=1) - beside.mean(axis=1)) ** 2 - 4 * raw.var(axis=1) / inside.shape[1]
    spread = (inside.var(axis=1) + beside.var(axis=1)) / 2 + 1e-10 * (raw**2).mean(axis=1) + 1e-300
    return float(np.sqrt(np.maximum(gap, 0) / spread).max())


def what_white_is(seen: list[View], white: int) -> str:
    """The ground around a stroke is like the stroke; a class is unlike all that it borders."""
    samples: dict[int, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = {}
    on_paint = on_white = deep = painted = 0
    for index, looks, _ in seen:
        blank = index == white
        near_white, paint_here = _near(blank), (index >= 0) & ~blank
        deep, painted = deep + np.sum(paint_here & ~_near(near_white)), painted + paint_here.sum()
        for paint in np.setdiff1d(index[near_white], [white, -1])[:MOST_BANDS].tolist():
            own = index == paint
            inside, beside, rim = own & near_white, blank & _near(own), index[_near(own, 1) & ~own]
            samples.setdefault(paint, []).append((_smoothed(looks, inside), _smoothed(looks, beside), looks[:, beside]))
            on_paint, on_white = on_paint + np.sum((rim != white) & (rim >= 0)), on_white + np.sum(rim == white)
    distances = list(map(_distance, samples.values())) or [0]
    if min(distances) > UNLIKE:
        return "class"
    tiled = on_paint > TILING * (on_paint + on_white) or deep > TILING * painted
    usual = np.quantile(distances, 0.5, method="lower")  # a stroke along a vessel is all of it, and unlike its sides
    return "ground" if (max(distances) if tiled else usual) < ALIKE else "unclear"


class Piece(NamedTuple):
    pixels: int
    alone: bool  # its id is found nowhere else
    contrast: np.ndarray  # with the ground around it
    noise: np.ndarray  # of that ground


def _pieces(view: View, ground: int, counts: np.ndarray | None, extent: tuple[int, ...]) -> Iterator[Piece]:
    from scipy import ndimage

    index, looks, window = view
    ids = np.where(index == ground, 0, index + 1)
    boxes = [(own, box) for own, box in enumerate(ndimage.find_objects(ids)) if box]
    for own, box in boxes[:: -(-len(boxes) // MOST_PIECES) or 1]:
        sides = zip(box, window.start, window.stop, extent, strict=True)
        cut = any((span.start == 0 < start) or (start + span.stop == stop < n) for span, start, stop, n in sides)
        around = tuple(slice(max(span.start - NEAR, 0), span.stop + NEAR) for span in box)
        inside = index[around] == own
        pixels = int(np.bincount(ndimage.label(inside, np.ones((3, 3, 3)))[0][inside]).max())
        alone = pixels >= 0.9 * (inside.sum() if cut or counts is None else counts[own])
        beside, near = (index[around] == ground) & _near(inside), looks[:, *around]
        if beside.any():
            level = np.median(near[:, beside], axis=1)
            noise = 1.48 * np.median(np.abs(near[:, beside] - level[:, None]), axis=1)
            yield Piece(pixels, alone, np.median(near[:, inside], axis=1) - level, noise)


def _are_apart(view: View, ground: int) -> bool:
    """An atlas's regions join into one mass, or one for each side."""
    from scipy import ndimage

    painted = (view.places != ground) & (view.places >= 0)
    clumps = ndimage.label(painted)[0][painted]
    members = np.bincount(np.unique(view.places[painted].astype(np.int64) << 32 | clumps) & 0xFFFFFFFF, minlength=1)
    return bool(members.max() <= max(members.sum() / 3, 2))


def ids_are_objects(seen: list[View], ground: int, counts: np.ndarray | None, extent: tuple[int, ...]) -> bool:
    """Many small pieces, each with an id of its own, that all stand out from the ground in the same way."""
    pieces = [piece for view in seen for piece in _pieces(view, ground, counts, extent)]
    if len(pieces) < FEWEST_OBJECTS or np.mean([_are_apart(view, ground) for view in seen]) < 0.5:
        return False
    pixels, alone, contrast, noise = map(np.array, zip(*pieces, strict=True))
    if alone.mean() < MOST or not SMALLEST_OBJECT <= np.median(pixels) <= LARGEST_OBJECT * np.prod(extent):
        return False
    usual = np.median(contrast, axis=0)
    agree = np.mean(contrast * usual > 0, axis=0) >= MOST
    return bool((agree & (np.abs(usual) > STANDS_OUT * np.median(noise, axis=0))).any())
