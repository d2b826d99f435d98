"""The part of an image, or of a collection, that class models are fitted on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from segtool.image.correction import Correction
from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window

VALUES = 2**23  # in a sample, however many bands there are
MOST_FRAMES = 10
TILE, CUBE = (1, 64, 64), (20, 20, 20)  # of a lattice
GOLDEN = 0.6180339887  # steps of this share of a range cover it evenly, and fall in with no row length


def mosaic(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One (..., z, y, x) array from several, laid one below another with a blank row between."""
    if len(parts) == 1:
        return parts[0]
    depth, _, width = np.max([part.shape[-3:] for part in parts], axis=0)
    tops = np.cumsum([0, *(part.shape[-2] + 1 for part in parts)])
    sheet = np.zeros((*parts[0].shape[:-3], depth, tops[-1] - 1, width), np.result_type(*{p.dtype for p in parts}))
    for top, part in zip(tops, parts, strict=False):
        sheet[..., : part.shape[-3], top : top + part.shape[-2], : part.shape[-1]] = part
    return sheet


@dataclass
class Sample:
    """Windows of scenes."""

    sources: list[int]
    windows: list[Window]
    patches: list[Patch]
    complete: bool  # the windows are all the frames of all the scenes

    def corrected(self, correction: Correction) -> Sample:
        pairs = zip(self.patches, self.windows, strict=True)
        return replace(self, patches=[p._replace(values=correction.applied(*p, window)) for p, window in pairs])

    def values(self) -> np.ndarray:
        """(bands, N), of the valid pixels."""
        flat = ((values.reshape(len(values), -1), valid.ravel()) for values, valid in self.patches)
        parts = [values if valid.all() else values.compress(valid, axis=1) for values, valid in flat]
        return np.ascontiguousarray(np.concatenate(parts, axis=1))

    @property
    def empty(self) -> bool:
        return not any(patch.valid.any() for patch in self.patches)


def everything(scenes: Sequence[Scene]) -> Sample:
    return read_sample(
        scenes, [(i, window) for i, scene in enumerate(scenes) for window in scene.frame_windows()], complete=True
    )


def read_sample(scenes: Sequence[Scene], places: list[tuple[int, Window]], complete: bool) -> Sample:
    patches = []
    for number, (i, window) in enumerate(places):
        patch = scenes[i].read(window)
        patches.append(patch if complete else Patch(patch.values.copy(), patch.valid))
        if len(scenes) > 1 and (number + 1 == len(places) or places[number + 1][0] != i):
            scenes[i].release()
    return Sample([i for i, _ in places], [window for _, window in places], patches, complete)


def _lattice_windows(scene: Scene, pixels: float, tile: tuple[int, ...]) -> list[Window]:
    frames = np.unique(np.linspace(0, scene.frames - 1, MOST_FRAMES).astype(int)).tolist()
    extent, side = np.array(scene.extent), np.minimum(scene.extent, tile)
    counts = np.ones(3, int)
    while len(frames) * (counts * side).prod() < 0.8 * pixels and (room := extent >= (counts + 1) * side).any():
        counts[np.argmax(room * extent / counts)] += 1
    starts = (
        np.linspace(0, n - s, c) if c > 1 else [(n - s) / 2] for n, s, c in zip(extent, side, counts, strict=True)
    )
    corners = np.array(list(itertools.product(*starts)), int)
    return [Window(frame, tuple(at.tolist()), tuple((at + side).tolist())) for frame in frames for at in corners]


def lattice(scene: Scene, pixels: int, square: tuple[int, ...] = TILE) -> Sample:
    """Everything, or tiles at even steps, the same in each of a few frames. Nothing else of the scene is read."""
    tile = square if scene.extent[0] == 1 else CUBE
    pixels = min(pixels * (4 if scene.extent[0] * scene.frames > 1 else 1), VALUES // 4 // scene.bands)
    if scene.pixels <= pixels:
        return everything([scene])
    windows = _lattice_windows(scene, pixels, tile)
    sample = read_sample([scene], [(0, window) for window in windows], complete=False)
    if (share := float(np.mean([patch.valid.any() for patch in sample.patches]))) > 0.7:
        return sample
    # Much is left out, so the steps shrink and only the tiles that hold something are kept.
    windows = _lattice_windows(scene, pixels / max(share, 1 / 16), tile)
    held = {window.start for window in windows if scene.read(window).valid.any()} or {windows[0].start}
    return read_sample([scene], [(0, window) for window in windows if window.start in held], complete=False)
