"""The part of the input that classes are fitted on: all of a small one, and tiles of a large one."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from segtool.features.bands import Bands
from segtool.image.sample import GOLDEN, VALUES, Sample, everything, mosaic, read_sample
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models.kmeans import nearest
from segtool.runtime.workers import Workers
from segtool.settings import Settings

PIXELS = 2**19
VOXELS, VOLUME_TILE = 2**18, (8, 16, 16)  # a voxel costs the solver several times what a pixel does
# One tile in so many is chosen for what the others lack. Without labels or a chain, many would skew the classes.
RARE, RARE_UNSUPERVISED = 2, 8
SUMMARY_CELLS = 2**20
MOST_SUMMARISED = 2**31  # pixels; of a larger scene, blocks are skipped
EVIDENCE = 2**25  # pixels times classes, in a sample


class StandardSample(NamedTuple):
    sample: Sample
    bands: Bands
    planes: np.ndarray  # the sample's standardised bands as one mosaic, as is `valid`
    valid: np.ndarray
    spacing: tuple[float, ...]
    band_names: tuple[str, ...]
    network: str | None = None  # as the user gave it


def standard_sample(
    scenes: Sequence[Scene], settings: Settings, workers: Workers, earlier: Sample | None = None, rare: int = RARE
) -> StandardSample:
    """An `earlier` sample of the scenes, under another correction, spares choosing the windows again."""
    if earlier:
        sample = read_sample(scenes, list(zip(earlier.sources, earlier.windows, strict=True)), earlier.complete)
    else:
        side = 256 if "texture" in (settings.features or ()) else 128 if settings.features else 64  # tones need no room
        pixels = min(PIXELS, EVIDENCE // (settings.classes if isinstance(settings.classes, int) else 1))
        sample = spread(scenes, workers, pixels, side, rare)
    if sample.empty:  # one flat class, which no pixel will take
        sample.patches = [p._replace(values=np.zeros(p.values.shape), valid=~p.valid) for p in sample.patches[:1]]
        del sample.windows[1:], sample.sources[1:]
    bands = Bands.fit(sample)
    planes = mosaic([bands.standard(patch) for patch in sample.patches])
    valid = mosaic([patch.valid for patch in sample.patches])
    return StandardSample(sample, bands, planes, valid, scenes[0].spacing, scenes[0].band_names, settings.network)


def spread(
    scenes: Sequence[Scene], workers: Workers, pixels: int = PIXELS, side: int = 128, rare: int = RARE
) -> Sample:
    """Everything, if it is small. Otherwise tiles: evenly spread, but one in `rare` for holding what the rest lack."""
    pixels, solid = min(pixels, VALUES // scenes[0].bands), scenes[0].extent[0] > 1
    if sum(scene.pixels for scene in scenes) <= pixels:
        return everything(scenes)
    tile, pixels = (VOLUME_TILE, min(pixels, VOXELS)) if solid else ((1, side, side), pixels)
    return read_sample(scenes, _choose_tiles(scenes, tile, pixels, rare, workers), complete=False)


def _summarise_block(scene: Scene, cell: tuple[int, ...], block: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each cell that holds valid pixels: its frame and corner, and the mean and spread of a few bands."""
    patch = scene.read(block)
    bands = np.unique(np.linspace(0, scene.bands - 1, 4).astype(int))
    border = [(0, -n % side) for n, side in zip(block.shape, cell, strict=True)]
    tall, stride = (block.shape[0] + border[0][1]) // cell[0], max(1, cell[2] // 8)

    def by_cell(array: np.ndarray) -> np.ndarray:
        padded = np.pad(array, border) if any(after for _, after in border) else array
        split = padded.reshape(tall, cell[0], -1, cell[1], padded.shape[2] // cell[2], cell[2])
        return split[:, :, :, ::stride, :, ::stride].transpose(0, 2, 4, 1, 3, 5)

    valid = by_cell(patch.valid)
    held = valid.any(axis=(3, 4, 5))
    corners = np.argwhere(held) * cell + block.start
    valid = valid[held].reshape(len(corners), int(np.prod(valid.shape[3:])))
    cells = np.array([by_cell(patch.values[band])[held].reshape(valid.shape) for band in bands], float)
    count = valid.sum(axis=1)
    mean = np.where(valid, cells, 0).sum(axis=2) / count
    deviation = np.sqrt((np.where(valid, cells - mean[..., None], 0) ** 2).sum(axis=2) / count)
    return np.column_stack([np.full(len(corners), block.frame), corners]).astype(np.int32), np.array([mean, deviation])


def _summarise_scene(cell: tuple[int, ...], workers: Workers, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    corners, summaries = zip(
        *workers.map(partial(_summarise_block, scene, cell), scene.blocks()[:: 1 + scene.pixels // MOST_SUMMARISED]),
        strict=True,
    )
    return np.concatenate(corners), np.concatenate(summaries, axis=2)


def _summarise_and_release(cell: tuple[int, ...], scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    summary = _summarise_scene(cell, Workers(), scene)
    scene.release()
    return summary


def _choose_tiles(
    scenes: Sequence[Scene], tile: tuple[int, ...], pixels: int, rare: int, workers: Workers
) -> list[tuple[int, Window]]:
    total = sum(scene.pixels for scene in scenes)
    side = 16 if total <= 256 * SUMMARY_CELLS else 32
    cell = (8, 8, 8) if tile[0] > 1 else (1, side, side)
    if len(scenes) == 1:
        summaries = [_summarise_scene(cell, workers, scenes[0])]
    else:
        summaries = list(workers.map(partial(_summarise_and_release, cell), scenes))
    cells = np.concatenate([np.column_stack([np.full(len(at), i), at]) for i, (at, _) in enumerate(summaries)])
    if not len(cells):
        return [(0, scenes[0].blocks()[0])]
    summary = np.concatenate([summary for _, summary in summaries], axis=2)
    summary[0] -= summary[0].mean(axis=1, keepdims=True)
    summary /= np.sqrt((summary**2).sum(axis=0).mean(axis=1))[:, None] + 1e-300
    points = summary.reshape(-1, len(cells)).astype(np.float32)
    cells[:, 2:] -= cells[:, 2:] % tile
    keys = np.ravel_multi_index(tuple((cells // (1, 1, *tile)).T), cells.max(axis=0) // (1, 1, *tile) + 1)

    chosen: list[tuple[int, Window]] = []
    novelty, taken = np.full(len(cells), np.inf, np.float32), 0
    while (taken < pixels or len(chosen) < 2) and novelty.max() >= 0:
        left = np.flatnonzero(novelty >= 0)
        at = int(novelty.argmax() if len(chosen) % rare == 1 else left[int((len(chosen) + 1) * GOLDEN % 1 * len(left))])
        i, frame, *start = map(int, cells[at])
        stop = tuple(min(a + n, end) for a, n, end in zip(start, tile, scenes[i].extent, strict=True))
        chosen.append((i, Window(frame, tuple(start), stop)))
        taken += chosen[-1][1].size
        inside = keys == keys[at]
        novelty = np.minimum(novelty, nearest(points, points[:, inside].T)[1])
        novelty[inside] = -1
    return sorted(chosen)
