"""How one scene's labels are cut into objects: what is learned from a sample of tiles, and then done to each tile."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from skimage.measure import label

from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.objects import choose
from segtool.objects.levels import Contrast, contrast_of, is_blank, redraw
from segtool.objects.pieces import Pieces, pieces_of
from segtool.objects.scale import Scale
from segtool.objects.split import split
from segtool.objects.spool import Spool
from segtool.settings import Settings

# No budget has a say in these, so a streamed scene gets the objects of a whole one.
PICTURE_TILE, VOLUME_TILE = (1, 1024, 1024), (128, 128, 128)
PICTURE_HALO, VOLUME_HALO = (8, 384), (4, 48)  # in typical radii, and at most in pixels
SAMPLED_TILES = 4
PIXEL_BYTES = 48  # at most, while a tile is cut


class Labelled(NamedTuple):
    """A scene that has been labelled."""

    scene: Scene
    classes: Sequence[Class]
    moments: Moments
    discovered: bool  # no one said what the classes are
    textured: bool  # they may differ in nothing but their grain
    labels: Spool
    probabilities: Spool  # as shares of 65535

    @property
    def tile(self) -> tuple[int, ...]:
        return VOLUME_TILE if self.scene.extent[0] > 1 else PICTURE_TILE

    @property
    def tiles(self) -> list[Window]:
        return [tile for frame in self.scene.frame_windows() for tile in frame.split(self.tile)]

    def sample(self, wanted: np.ndarray) -> list[tuple[Window, np.ndarray]]:
        """A few tiles from all over the scene, each holding some of the `wanted` ids, with their labels."""
        tiles, found = self.tiles, []
        for share in np.array_split(np.arange(len(tiles)), min(SAMPLED_TILES, len(tiles))):
            for at in np.roll(share, len(share) // 2):
                if wanted[labels := self.labels.read(tiles[at])].any():
                    found.append((tiles[at], labels))
                    break
        return found


@dataclass
class Cutter:
    source: Labelled
    kinds: np.ndarray  # for each class id: 0, or the id that stands for its kind of object
    ground: int | None = None
    scale: Scale | None = None  # None for the plain regions of each class
    contrast: Contrast | None = None  # None where outlines follow the labels
    whole: bool = True
    blank: bool = False  # the classes only divide noise

    @property
    def halo(self) -> list[int]:
        if not self.scale or (self.whole and not self.contrast):
            return [1, 1, 1]
        radii, widest = VOLUME_HALO if self.source.scene.extent[0] > 1 else PICTURE_HALO
        return [min(reach + 8, widest) for reach in self.scale.pixels(radii)]

    def around(self, tile: Window) -> Window:
        start, stop = np.subtract(tile.start, self.halo).clip(0), np.add(tile.stop, self.halo)
        return Window(tile.frame, tuple(start.tolist()), tuple(np.minimum(stop, self.source.scene.extent).tolist()))

    def plane(self, window: Window) -> np.ndarray:
        """The bands along the line from the ground's mean, at 0, to the objects' mean, at 1."""
        moments, cut = self.source.moments, self.kinds[[entry.id for entry in self.source.classes]] > 0
        low, high = (np.average(moments.mean[part], 0, moments.count[part] + 1e-9) for part in (~cut, cut))
        variance = np.einsum("kii->i", moments.scatter) / moments.count.sum() + 1e-6 * (high - low) ** 2
        weights = np.divide(high - low, variance, out=np.zeros_like(low), where=variance > 0)
        weights /= weights @ (high - low) or 1
        plane = np.empty(window.shape, np.float32)
        for part in window.split(self.source.labels.chunk):  # since a tile of many bands may not fit
            values, valid = self.source.scene.read(part)
            with np.errstate(invalid="ignore", over="ignore"):
                along = sum(weight * (band - zero) for weight, band, zero in zip(weights, values, low, strict=True))
            plane[part.within(window).slices] = np.where(valid, np.clip(along, -1e4, 1e4), 0)
        return plane

    def learn_levels(self, samples: list[tuple[Window, np.ndarray]]) -> None:
        assert self.scale
        parts = [(self.plane(tile), self.kinds[labels] > 0, labels == self.ground) for tile, labels in samples]
        blanks = (is_blank(plane, inside | bare, self.scale) for plane, inside, bare in parts)
        self.blank = not self.source.textured and all(blanks)
        self.contrast = None if self.blank else contrast_of(parts, self.scale)

    def refine_scale(self, samples: list[tuple[Window, np.ndarray]]) -> None:
        """Take it again from objects that are redrawn and split, so that it hangs little on the labels' clumps."""
        assert self.scale
        numbers = (self._numbered(tile, labels)[0] for tile, labels in samples)
        self.scale = Scale.of((np.where(each, each % 65535 + 1, 0) for each in numbers), self.scale.spacing)

    def _numbered(self, window: Window, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's object, and its kind."""
        kinds, brightness = self.kinds[labels] * (not self.blank), None
        if self.scale and self.contrast:
            mask, brightness = redraw(self.plane(window), kinds > 0, labels == self.ground, self.contrast, self.scale)
            kinds = mask * self.kinds.max()
        if self.scale and not self.whole:
            return split(kinds, self.scale, brightness), kinds
        # An object may hang together by a corner; a region, as in a GIS, only by a side.
        return label(kinds, connectivity=3 if self.scale else 1), kinds

    def cut(self, tile: Window) -> tuple[Pieces, np.ndarray, Window, Window]:
        """What a Joiner takes."""
        outer, extent = self.around(tile), self.source.scene.extent
        labels = self.source.labels.read(outer)
        numbers, kinds = self._numbered(outer, labels)
        near = tile.grown(1, extent)
        part = near.within(outer).slices
        ends = [(a == 0, b == n) for a, b, n in zip(tile.start, tile.stop, extent, strict=True)]
        return *pieces_of(numbers[part], kinds[part], choose.border_of(labels[part], ends), tile, near), tile, near

    def description(self) -> dict[str, Any]:
        return {
            "classes": np.flatnonzero(self.kinds).tolist(),
            "ground": self.ground,
            "radius": self.scale and round(self.scale.radius, 2),
            "outline": "level" if self.contrast else "labels",
        }


def cutter_for(source: Labelled, settings: Settings) -> Cutter:
    ids, extent = [entry.id for entry in source.classes], source.scene.extent
    steps = [step if n > 1 else np.inf for step, n in zip(source.scene.spacing, extent, strict=True)]
    spacing = tuple(step / min(steps) if step < np.inf else 1.0 for step in steps)
    kinds = np.zeros(max(ids) + 1, np.uint16)
    kinds[ids] = ids
    if settings.objects == "none":
        return Cutter(source, kinds)
    if settings.objects == "auto":
        kinds[choose.ground_of(source.classes, [labels for _, labels in source.sample(kinds > 0)])] = 0
    elif settings.objects != "all":
        kinds[np.setdiff1d(ids, choose.named(source.classes, settings.objects, source.discovered))] = 0
    samples, rest = source.sample(kinds > 0), [each for each in ids if not kinds[each]]
    if settings.objects == "auto" and source.discovered and len(ids) > 2:
        kinds = choose.join_shades(kinds, [labels for _, labels in samples], spacing)
    scale = Scale.of((kinds[labels] for _, labels in samples), spacing)
    cutter = Cutter(source, kinds, rest[0] if len(rest) == 1 else None, scale, whole=False)
    # Where the user drew or described the classes, their outlines stand.
    levelled = settings.outline == "level" or (settings.outline is None and source.discovered)
    if levelled and samples and cutter.ground and len(np.unique(kinds)) == 2:
        cutter.learn_levels(samples)
    if cutter.contrast:
        cutter.refine_scale(samples)
    return replace(cutter, whole=settings.keep_whole)
