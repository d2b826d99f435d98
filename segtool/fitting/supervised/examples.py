"""The labelled pixels of one or many scenes, as examples to learn from and to leave out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtool.errors import SegtoolError
from segtool.features.extract import Features
from segtool.features.sparse import features_at
from segtool.image.annotations import Annotations
from segtool.image.classes import Class
from segtool.image.neighbours import places_of
from segtool.image.pieces import pieces
from segtool.image.scene import Scene
from segtool.image.tiles import Window, plan_blocks, whole
from segtool.runtime.workers import Workers

EXAMPLES = 40_000
UNLABELLED = 6000
GROUP = 12  # planes of features in work at once, since only the examples keep theirs
SCATTERED_AREA = 2**22  # pixels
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

    def only(self, columns: np.ndarray) -> Examples:
        tiles = [tile._replace(planes=tile.planes[columns]) for tile in self.tiles]
        return self._replace(points=self.points[columns], unlabelled=self.unlabelled[columns], tiles=tiles)


def image_of(strokes: np.ndarray) -> np.ndarray:
    return strokes >> 40


class Labelled(NamedTuple):
    """Where the labels of some scenes lie."""

    blocks: list[list[Window]]  # of each scene, those that hold any
    counts: np.ndarray  # of each class
    pixels: int  # in those blocks


def locate(
    scenes: Sequence[Scene], annotations: Sequence[Annotations], classes: list[Class], features: Features
) -> Labelled:
    counts, blocks, count = np.zeros(len(classes) + 1, np.int64), list[list[Window]](), len(classes)
    for scene, labels in zip(scenes, annotations, strict=True):
        blocks.append([])
        for block in scene.blocks(plan_blocks(scene.extent, scene.bands, count, GROUP, features.reach).shape):
            if (pins := labels.read(block)).min() < count:
                counts += np.bincount(pins[scene.read(block).valid], minlength=count + 1)
                blocks[-1].append(block)
        _release(scenes, scene, labels)
    if not counts[:count].all():
        name = classes[counts[:count].argmin()].name
        raise SegtoolError(f"{name} is labelled only on pixels that are left out; label it elsewhere too")
    return Labelled(blocks, counts[:count], int(counts.sum()))


def _release(scenes: Sequence[Scene], scene: Scene, annotations: Annotations) -> None:
    if len(scenes) > 2:
        scene.release()
        annotations.scene.release()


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
    return tuple(map(slice, starts, starts + sides, strict=True))


def _anywhere(shape: tuple[int, ...], where: Labelled, rng: np.random.Generator) -> np.ndarray:
    """(3, N) places, this block's share of all. Of a large area they keep to tiles, or all its features were needed."""
    share = math.prod(shape) / where.pixels
    box = _tile_at(rng.integers(shape), shape) if where.pixels > SCATTERED_AREA else whole(shape).slices
    corner, sides = np.array([(side.start, side.stop - side.start) for side in box]).T
    return corner[:, None] + np.unravel_index(rng.integers(sides.prod(), size=math.ceil(UNLABELLED * share)), sides)


def _from_block(
    scene: Scene, annotations: Annotations, features: Features, where: Labelled, seed: int, number: int, block: Window
) -> Examples:
    counts, outer = where.counts, block.grown(features.reach, scene.extent)
    patch, inner = scene.read(outer), block.within(outer)
    values, valid = patch.values[:, *inner.slices], patch.valid[inner.slices]
    pins = np.where(valid, annotations.read(block), len(counts))
    rng, strokes = np.random.default_rng((seed, block.frame, *block.start)), _strokes(pins, len(counts)) + number
    marked = places_of(pins < len(counts))
    own, luck = pins[*marked], rng.random(marked.shape[1])
    # Rare classes are favoured.
    at = marked[:, luck < (EXAMPLES * np.sqrt(counts) / np.sqrt(counts).sum() / counts)[own]]
    centres = marked[:, luck < (max(TILES / len(counts), 4) / counts)[own]].T
    boxes, anywhere = [_tile_at(centre, pins.shape) for centre in centres], _anywhere(pins.shape, where, rng)
    anywhere = anywhere[:, valid[*anywhere]]
    places = [at, anywhere, *(np.mgrid[box] for box in boxes)]
    (points, _), (unlabelled, _), *around = features_at(features, patch, inner, places)
    tiles = [
        Tile(planes, edges, valid[box].copy(), pins[box].copy(), strokes[box].copy(), int(strokes[*centre]))
        for (planes, edges), box, centre in zip(around, boxes, centres, strict=True)
    ]
    return Examples(points, values[:, *at], pins[*at], strokes[*at], unlabelled, values[:, *anywhere], tiles)


def gather(
    scenes: Sequence[Scene],
    annotations: Sequence[Annotations],
    features: Features,
    where: Labelled,
    seed: int,
    workers: Workers,
) -> Examples:
    def from_block(task: tuple[int, int]) -> Examples:
        image, number = task
        scene, own, blocks = scenes[image], annotations[image], where.blocks[image]
        examples = _from_block(scene, own, features, where, seed, image << 40 | number << 23, blocks[number])
        if number + 1 == len(blocks):
            _release(scenes, scene, own)
        return examples

    tasks = [(image, number) for image, blocks in enumerate(where.blocks) for number in range(len(blocks))]
    parts = workers.local.map(from_block, tasks)
    *arrays, tiles = zip(*parts, strict=True)
    points, values, labels, strokes, unlabelled, unlabelled_values = [
        np.ascontiguousarray(np.concatenate(column, axis=-1)) for column in arrays
    ]
    return Examples(points, values, labels, strokes, unlabelled, unlabelled_values, [t for own in tiles for t in own])
