"""Outlines over a contrast-stretched view: a picture, a reduced preview, or three slices of a volume."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segtool.image.display import stretch_limits
from segtool.image.tiles import Window
from segtool.io.orientation import directions, stance
from segtool.io.png import save_rgb, scanlines
from segtool.io.read import Opened
from segtool.runtime.jit import kernel

LONGEST_SIDE = 4096
PREVIEW_SIDE = 2048
SMALLEST_SLICES = 256
TINT = 0.2
STRIP_PIXELS = 2**17
GAP = 8  # between slices
LETTER = 12  # pixels; a picture under four letters a side is left unmarked


@kernel
def _paint(grey: np.ndarray, labels: np.ndarray, ids: np.ndarray, palette: np.ndarray, tints: np.ndarray) -> np.ndarray:
    """`labels` and `ids` have a margin of a pixel. An object is outlined on its inside only."""
    bands, height, width = grey.shape
    picture, edge = np.empty((height, width, 3), np.uint8), np.empty(width, np.bool_)
    for y in range(height):
        edge[:] = False
        own, held = labels[y + 1, 1:], ids[y + 1, 1:]
        for row, column in ((y, 1), (y + 2, 1), (y + 1, 0), (y + 1, 2)):
            other, beside = labels[row, column:], ids[row, column:]
            for x in range(width):
                edge[x] |= (held[x] != beside[x]) if held[x] else (own[x] != other[x]) & (beside[x] == 0)
        for x in range(width):
            for c in range(3):
                shade = grey[min(c, bands - 1), y, x] if own[x] else 0
                picture[y, x, c] = palette[own[x], c] if edge[x] else tints[own[x], c] + shade
    return picture


@dataclass
class Panel:
    view: np.ndarray  # (1 or 3, y, x)
    labels: np.ndarray
    ids: np.ndarray

    def strips(self, palette: np.ndarray) -> Iterator[np.ndarray]:
        """(y, x, 3) bytes, top first. `palette` is the RGB of each class id."""
        height, width = self.labels.shape
        stride = int(np.sqrt(self.labels.size / 10_000)) + 1
        low, high = stretch_limits(self.view[:, ::stride, ::stride][:, self.labels[::stride, ::stride] > 0])
        white, tints = 255 * (1 - TINT), (palette * TINT).astype(np.uint8)
        exact = np.result_type(self.view.dtype, np.float32)
        for top in range(0, height, rows := max(STRIP_PIXELS // width, 1)):
            with np.errstate(invalid="ignore", over="ignore"):
                scaled = np.subtract(self.view[:, top : top + rows], low.astype(exact)[:, None, None], dtype=exact)
                scaled *= (white / np.where(high > low, high - low, 1)).astype(exact)[:, None, None]
                grey = np.clip(scaled, 0, white, out=scaled).astype(np.uint8, order="C")
            around = np.arange(top - 1, top + grey.shape[1] + 1).clip(0, height - 1)
            labels, ids = (np.pad(part[around], ((0, 0), (1, 1)), "edge") for part in (self.labels, self.ids))
            yield _paint(grey, labels.astype(np.uint16, order="C"), np.ascontiguousarray(ids), palette, tints)


def _marked(pixels: np.ndarray, sides: tuple[str, ...]) -> np.ndarray:
    height, width = pixels.shape[:2]
    if not sides or min(height, width) < 4 * LETTER:
        return pixels
    from PIL import Image, ImageDraw, ImageFont

    picture, font = Image.fromarray(pixels), ImageFont.load_default(LETTER)
    places = ((2, height / 2), (width - 2, height / 2), (width / 2, 2), (width / 2, height - 2))
    for letter, place, anchor in zip(sides, places, ("lm", "rm", "mt", "mb"), strict=True):
        ImageDraw.Draw(picture).text(place, letter, "white", font, anchor, stroke_width=1, stroke_fill="black")
    return np.asarray(picture)


class Overlay:
    def __init__(self, image: Opened) -> None:
        scene, self.directions = image.scene, directions(image)
        self.extent, self.spacing, self.frame = scene.extent, scene.spacing, scene.frames // 2
        self.step = -(-max(scene.extent) // (PREVIEW_SIDE if image.streamed else LONGEST_SIDE))
        self.cuts = (0, 1, 2) if scene.extent[0] > 1 else (0,)  # each panel cuts the middle of one axis
        self.panels: dict[int, Panel] = {}

    def _meetings(self, window: Window) -> Iterator[tuple[int, tuple, tuple]]:
        """Each cut that passes through a window, with its place in the window and in the panel."""
        for cut in self.cuts:
            middle, step = self.extent[cut] // 2, self.step
            if window.frame == self.frame and window.start[cut] <= middle < window.stop[cut]:
                source: list = [slice(-at % step, None, step) for at in window.start]
                target = [slice(-(-span.start // step), -(-span.stop // step)) for span in window.slices]
                source[cut] = middle - window.start[cut]
                yield cut, tuple(source), (*target[:cut], *target[cut + 1 :])

    def take(self, window: Window, view: np.ndarray, labels: np.ndarray) -> None:
        for cut, source, target in self._meetings(window):
            if cut not in self.panels:
                size = (-(-np.delete(self.extent, cut) // self.step)).tolist()
                nothing = np.broadcast_to(np.uint32(0), size)
                self.panels[cut] = Panel(
                    np.zeros((len(view), *size), view.dtype), np.zeros(size, labels.dtype), nothing
                )
            self.panels[cut].view[:, *target], self.panels[cut].labels[target] = view[:, *source], labels[source]

    def take_objects(self, window: Window, ids: np.ndarray, classes: np.ndarray, ground: int | None) -> None:
        """Show objects in place of the classes that they were cut from. `classes` gives each object's."""
        for cut, source, target in self._meetings(window):
            panel = self.panels[cut]
            if not panel.ids.flags.writeable:
                panel.ids = np.zeros(panel.labels.shape, np.uint32)
            panel.ids[target] = shown = ids[source]
            labels = panel.labels[target]
            if ground:
                labels[labels > 0] = ground
            labels[shown > 0] = classes[shown[shown > 0] - 1]

    def _slice(self, cut: int, palette: np.ndarray) -> np.ndarray:
        """A whole panel, standing upright. A volume's are stretched to square pixels before they are outlined."""
        panel, upright = self.panels[cut], stance(self.directions, cut)
        parts = [panel.view, panel.labels, panel.ids]
        if len(self.cuts) > 1:
            sizes = np.array(self.extent) * self.spacing
            zoom = min(max(1 / min(self.spacing), SMALLEST_SLICES / sizes.max()), PREVIEW_SIDE / sizes.max())
            lengths = np.delete(np.maximum(sizes * zoom, 1).astype(int), cut)
            rows, columns = (np.arange(n) * m // n for n, m in zip(lengths, panel.labels.shape, strict=True))
            parts = [part[..., rows[:, None], columns] for part in parts]
        return _marked(np.concatenate(list(Panel(*map(upright.apply, parts)).strips(palette))), upright.sides)

    def save(self, path: Path, palette: np.ndarray, software: str) -> None:
        if len(self.cuts) == 1 and self.directions is None:
            return save_rgb(path, self.panels[0].labels.shape, map(scanlines, self.panels[0].strips(palette)), software)
        drawn = [self._slice(cut, palette) for cut in self.cuts]
        height = max(map(len, drawn))
        picture = np.hstack([np.pad(part, ((0, height - len(part)), (0, GAP), (0, 0))) for part in drawn])[:, :-GAP]
        return save_rgb(path, picture.shape, [scanlines(picture)], software)
