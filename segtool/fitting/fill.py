"""Constant padding that a file does not declare: around a turned scene, a round field or a letterboxed picture."""

import itertools
from dataclasses import dataclass, replace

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
    """An array that is true inside the padding, for a mask."""

    scene: Scene
    value: np.ndarray
    inner: np.ndarray  # at steps of `step` in y and x: where the value is an ordinary reading
    step: int
    dtype: np.dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scene.grid

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        frame, *spans = index
        window = Window(frame.start, tuple(s.start for s in spans), tuple(s.stop for s in spans))
        rows, columns = (np.arange(s.start, s.stop) // self.step for s in spans[1:])
        differs = (self.scene.read(window).values != self.value[:, None, None, None]).any(axis=0)
        return (differs | self.inner[np.ix_(rows, columns)])[None]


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


def find_fill(scene: Scene) -> Picture | None:
    if min(scene.extent[1:]) < 8 * CORNER or (value := _corner_value(scene)) is None:
        return None
    step = -(-max(scene.extent[1:]) // OVERVIEW)
    values, valid = _overview(scene, step)
    picture = valid & (values != value[:, None, None, None]).any(axis=0)
    if not _is_padding(values, picture, value):
        return None
    inner = filters.blur(~(_spanned(picture, 1) | _spanned(picture, 2)), 0.7)[0] < 1e-4
    plain = replace(scene, masks=[])
    return Picture(plain, value, inner & (scene.extent[0] == scene.frames == 1), step)
