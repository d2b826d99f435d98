"""The labelled pixels of one or many scenes, as examples to learn from and to leave out."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters
from segtool.features.extract import Features
from segtool.image.classes import Class
from segtool.image.marks import Marks
from segtool.image.pieces import pieces
from segtool.image.scene import Scene
from segtool.image.tiles import Window, plan_blocks
from segtool.runtime.workers import Workers

EXAMPLES = 40_000
UNLABELLED = 6000
TILES = 96  # around labelled pixels, on which the spatial prior is tried
TILE, VOLUME_TILE = (1, 32, 32), (6, 16, 16)
LARGEST_STROKE = 128  # a patch of labels with more pixels than this squared is left out a square at a time


class Tile(NamedTuple):
    planes: np.ndarray  # (D, z, y, x)
    edges: np.ndarray
    valid: np.ndarray
    labels: np.ndarray  # one past the last class where there is none
    strokes: np.ndarray
    stroke: int  # the one that it was chosen for


class Examples(NamedTuple):
    points: np.ndarray  # (D, N) features
    values: np.ndarray  # (bands, N)
    labels: np.ndarray
    strokes: np.ndarray  # each one's stroke or polygon; the high bits are its image
    unlabelled: np.ndarray  # (D, M) features of pixels taken anywhere
    unlabelled_values: np.ndarray
    tiles: list[Tile]

    def only(self, columns: np.ndarray) -> "Examples":
        tiles = [tile._replace(planes=tile.planes[columns]) for tile in self.tiles]
        return self._replace(points=self.points[columns], unlabelled=self.unlabelled[columns], tiles=tiles)


def image_of(strokes: np.ndarray) -> np.ndarray:
    return strokes >> 40


class Labelled(NamedTuple):
    """Where the labels of some scenes lie."""

    blocks: list[list[Window]]  # of each scene, those that hold any
    counts: np.ndarray  # of each class
    pixels: int  # in those blocks


def locate(scenes: Sequence[Scene], marks: Sequence[Marks], classes: list[Class], features: Features) -> Labelled:
    counts, blocks, count = np.zeros(len(classes) + 1, np.int64), list[list[Window]](), len(classes)
    dimensions = features.dimensions
    for scene, labels in zip(scenes, marks, strict=True):
        blocks.append([])
        for block in scene.blocks(plan_blocks(scene.extent, scene.bands, count, dimensions, features.halo).shape):
            if (pins := labels.read(block)).min() < count:
                counts += np.bincount(pins[scene.read(block).valid], minlength=count + 1)
                blocks[-1].append(block)
        _release(scenes, scene, labels)
    if not counts[:count].all():
        name = classes[counts[:count].argmin()].name
        raise SegtoolError(f"{name} is labelled only on pixels that are left out; label it elsewhere too")
    return Labelled(blocks, counts[:count], int(counts.sum()))


def _release(scenes: Sequence[Scene], scene: Scene, marks: Marks) -> None:
    if len(scenes) > 2:
        scene.release()
        marks.scene.release()


def _strokes(pins: np.ndarray, classes: int) -> np.ndarray:
    strokes = pieces(pins, pins < classes).astype(np.int64)
    large = np.bincount(strokes.ravel()) > LARGEST_STROKE**2
    if large[1:].any():
        rows, columns = (np.arange(n) // LARGEST_STROKE for n in pins.shape[1:])
        strokes = np.where(large[strokes], len(large) + rows[:, None] * len(columns) + columns, strokes)
    return strokes


def _tile_at(centre: np.ndarray, shape: tuple[int, ...]) -> tuple[slice, ...]:
    sides = np.minimum(VOLUME_TILE if shape[0] > 1 else TILE, shape)
    starts = np.clip(centre - sides // 2, 0, shape - sides)
    return tuple(map(slice, starts, starts + sides))


def _from_block(
    scene: Scene, marks: Marks, features: Features, where: Labelled, seed: int, task: tuple[int, Window]
) -> Examples:
    (number, block), counts = task, where.counts
    outer = block.grown(features.halo, scene.extent)
    patch, inner = scene.read(outer), block.within(outer).slices
    planes, edges = features.observe(patch, "gradient")
    assert edges is not None
    planes, edges = filters.enlarge(planes, features.reduction, outer.shape[1:])[:, *inner], edges[inner]
    values, valid = patch.values[:, *inner], patch.valid[inner]
    pins = np.where(valid, marks.read(block), len(counts))
    rng, strokes = np.random.default_rng((seed, block.frame, *block.start)), _strokes(pins, len(counts)) + number
    marked = np.array(np.nonzero(pins < len(counts)))
    own, luck = pins[*marked], rng.random(marked.shape[1])
    # Rare classes are favoured.
    at = marked[:, luck < (EXAMPLES * np.sqrt(counts) / np.sqrt(counts).sum() / counts)[own]]
    centres = marked[:, luck < (max(TILES / len(counts), 4) / counts)[own]].T
    tiles = [
        Tile(
            planes[:, *box].copy(),
            edges[box].copy(),
            valid[box].copy(),
            pins[box].copy(),
            strokes[box].copy(),
            int(strokes[*centre]),
        )
        for centre in centres
        for box in [_tile_at(centre, pins.shape)]
    ]
    anywhere = np.array(
        np.unravel_index(rng.integers(pins.size, size=-(-UNLABELLED * pins.size // where.pixels)), pins.shape)
    )
    anywhere = anywhere[:, valid[*anywhere]]
    return Examples(
        planes[:, *at], values[:, *at], pins[*at], strokes[*at], planes[:, *anywhere], values[:, *anywhere], tiles
    )


def gather(
    scenes: Sequence[Scene], marks: Sequence[Marks], features: Features, where: Labelled, seed: int, workers: Workers
) -> Examples:
    parts: list[Examples] = []
    for image, (scene, own, blocks) in enumerate(zip(scenes, marks, where.blocks, strict=True)):
        tasks = [(image << 40 | number << 23, block) for number, block in enumerate(blocks)]
        parts += workers.local.map(partial(_from_block, scene, own, features, where, seed), tasks)
        _release(scenes, scene, own)
    *arrays, tiles = zip(*parts, strict=True)
    points, values, labels, strokes, unlabelled, unlabelled_values = [
        np.ascontiguousarray(np.concatenate(column, axis=-1)) for column in arrays
    ]
    return Examples(points, values, labels, strokes, unlabelled, unlabelled_values, [t for own in tiles for t in own])
