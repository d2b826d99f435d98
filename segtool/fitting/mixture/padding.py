"""Constant padding that a file does not declare: around a turned scene, a round field or a letterboxed picture."""

import itertools
from dataclasses import dataclass

import numpy as np

from segtool.features import filters
from segtool.image.neighbours import sides
from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window

CORNER = 3
OVERVIEW = 384  # the most pixels a side on which padding is judged
CONVEX = 0.97  # of the span of each row and column that the picture fills
LEAST_PICTURE = 0.4  # of the frame, unless the picture reaches two opposite edges; a smaller thing lies on a ground


@dataclass
class Picture:
    """An array that is true inside the padding, for a mask. Inside, the padding's value is an ordinary reading."""

    value: np.ndarray
    spans: np.ndarray  # (2, t, z, y): each row's first and last column that holds another value
    shape: tuple[int, ...]
    dtype: np.dtype = np.dtype(bool)

    @classmethod
    def of(cls, scene: Scene, value: np.ndarray) -> Picture:
        first, last = spans = np.empty((2, *scene.grid[:3]), np.int32)
        first[:], last[:] = scene.extent[2], -1
        for block in scene.blocks():
            other, rows = _differs(scene.read(block), value), (block.frame, *block.slices[:2])
            columns = np.broadcast_to(np.arange(block.start[2], block.stop[2]), other.shape)
            first[rows] = np.minimum(first[rows], columns.min(axis=2, where=other, initial=scene.extent[2]))
            last[rows] = np.maximum(last[rows], columns.max(axis=2, where=other, initial=-1))
        return cls(value, spans, scene.grid)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        (first, last), columns = self.spans[:, *index[:3], None], np.arange(index[3].start, index[3].stop)
        return (first <= columns) & (columns <= last)


def _differs(patch: Patch, value: np.ndarray) -> np.ndarray:
    return patch.valid & (patch.values != value[:, None, None, None]).any(axis=0)


def _corner_value(scene: Scene) -> np.ndarray | None:
    depth, height, width = scene.extent
    for y, x in itertools.product((0, height - CORNER), (0, width - CORNER)):
        values, valid = scene.read(Window(0, (depth // 2, y, x), (depth // 2 + 1, y + CORNER, x + CORNER)))
        if valid.all() and (values == values[..., :1, :1]).all():
            return values[:, 0, 0, 0].copy()
    return None


def _overview(scene: Scene, step: int) -> Patch:
    depth, height, width = scene.extent
    strips = Window(0, (depth // 2, 0, 0), (depth // 2 + 1, height, width)).split((1, step * max(32 // step, 1), width))
    rows = [[part[..., ::step, ::step].copy() for part in scene.read(strip)] for strip in strips]
    return Patch(*(np.concatenate(column, axis=-2) for column in zip(*rows, strict=True)))


def _spanned(picture: np.ndarray, axis: int) -> np.ndarray:
    ahead = np.logical_or.accumulate(picture, axis)
    return ahead & np.flip(np.logical_or.accumulate(np.flip(picture, axis), axis), axis)


def _is_padding(values: np.ndarray, picture: np.ndarray, value: np.ndarray) -> bool:
    """Padding lies around one convex, noisy picture, which runs up to it. Clipped values are approached by degrees."""
    hull = _spanned(picture, 1) | _spanned(picture, 2)
    crosses = any(picture.take(0, axis).any() and picture.take(-1, axis).any() for axis in (1, 2))
    if picture.sum() < CONVEX * hull.sum() or not (crosses or picture.mean() > LEAST_PICTURE):
        return False
    both = np.logical_and(*sides(picture, 2))
    steps = np.abs(np.subtract(*sides(values, 3), dtype=float)).sum(axis=0)[both]
    if not steps.size or (steps > 0).mean() < 0.3:  # a drawing, whose flat ground is a class like the others
        return False
    rim = picture & (filters.blur(~hull, 0.5) > 0.05)
    gaps = np.abs(values[:, rim].astype(float) - value[:, None]).sum(axis=0)
    return bool(gaps.size and np.quantile(gaps, 0.25) > 2 * np.median(steps[steps > 0]))


def padding_value(scene: Scene) -> np.ndarray | None:
    if min(scene.extent[1:]) < 8 * CORNER or (value := _corner_value(scene)) is None:
        return None
    overview = _overview(scene, -(-max(scene.extent[1:]) // OVERVIEW))
    return value if _is_padding(overview.values, _differs(overview, value), value) else None
