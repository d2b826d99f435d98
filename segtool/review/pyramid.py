"""A result's layers as a pyramid of tiles.

A page opened from disk may neither fetch a file nor read an image's pixels, but it may run a script. So each tile is a
script that hands over its planes: the picture as JPEG, and the rest exactly, deflated.
"""

import base64
import io
import itertools
import json
import math
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from segtool.review.layers import Layers, Planes, Slice

TILE = 512
MAX_VALUES = 2**30  # at a pyramid's finest level: 134 megapixels with up to four classes
OTHER_PLANES, LEAST_PLANES = 4, 8  # besides the probabilities; and the least that a pixel is charged
PATCHES_ACROSS, PATCH_SIDES = 5, (24, 128)  # of the squares from which a class's example is chosen


def write_script(path: Path, payload: Any) -> None:
    path.write_text(f"document.currentScript.payload={json.dumps(payload, separators=(',', ':'))}")


def thinning(slices: int, height: int, width: int, classes: int) -> tuple[int, int]:
    """The steps between pixels and between slices that keep a pyramid within its bound."""
    room, step = MAX_VALUES // max(classes + OTHER_PLANES, LEAST_PLANES), 1
    while (pixels := slices * -(-height // step) * -(-width // step)) > room and max(height, width) > TILE * step:
        step *= 2
    return step, -(-pixels // room)


def _deflated(plane: np.ndarray, dtype: str) -> str:
    return base64.b64encode(imagecodecs.deflate_encode(np.asarray(plane, dtype).tobytes(), 1)).decode()


def _image(picture: np.ndarray) -> Image.Image:
    bands = [Image.fromarray(np.ascontiguousarray(band)) for band in picture]
    return Image.merge("RGB", bands) if bands[1:] else bands[0]


def _encoded(planes: Planes, ids: np.ndarray) -> dict[str, Any]:
    height, width = next(iter(planes.values())).shape[1:]
    tile: dict[str, Any] = {"width": width, "height": height}
    if "picture" in planes:
        _image(planes["picture"]).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        tile["picture"] = base64.b64encode(jpeg.getbuffer()).decode()
    for kind in ("labels", "objects"):
        if kind in planes:
            tile[kind] = _deflated(planes[kind], f"<u{np.min_scalar_type(int(planes[kind].max())).itemsize}")
    if "probs" in planes:
        tile["best"] = _deflated(planes["probs"].max(axis=0), "u1")
        tile |= {f"class{k}": _deflated(p, "u1") for k, p in zip(ids, planes["probs"], strict=True) if p.any()}
    return tile


def _halved(kind: str, planes: np.ndarray) -> np.ndarray:
    """The maps keep one pixel of four, so that a label and its probabilities still agree."""
    if kind == "picture":
        return np.array([Image.fromarray(np.ascontiguousarray(band)).reduce(2) for band in planes])
    return planes[:, ::2, ::2].copy()


class Pyramid:
    def __init__(self, layers: Layers, folder: Path) -> None:
        self.layers, self.folder, scene = layers, folder, layers.reference.scene
        self.height, self.width = layers.places[0].shape
        classes = len(layers.ids) if "probs" in layers.maps else 0
        self.step, apart = thinning(scene.frames * scene.extent[0], self.height, self.width, classes)
        # Slices give way before frames do.
        self.depths = range(0, scene.extent[0], apart)
        self.frames = range(0, scene.frames, -(-apart * len(self.depths) // scene.extent[0]))
        self.top = max(math.ceil(math.log2(max(self.height, self.width) / (TILE * self.step))), 0)
        self.patch = int(np.clip(max(self.height, self.width) // (self.step * PATCHES_ACROSS), *PATCH_SIDES))
        self.waiting: dict[tuple[int, ...], dict[tuple[int, int], Planes]] = {}
        self.examples: dict[int, tuple[float, ...]] = {}

    def _tiles(self, level: int) -> tuple[int, ...]:
        return tuple(-(-n // (TILE * self.step << level)) for n in (self.height, self.width))

    def _add(self, at: Slice, level: int, row: int, column: int, planes: Planes) -> None:
        """Write a tile, and the one above it once all of that one's quarters are in."""
        write_script(self.folder / f"{at[0]}-{at[1]}-{level}-{row}-{column}.js", _encoded(planes, self.layers.ids))
        if level == self.top:
            return
        above = (level + 1, row // 2, column // 2)
        quarters = self.waiting.setdefault(above, {})
        quarters[row % 2, column % 2] = {kind: _halved(kind, each) for kind, each in planes.items()}
        rows, columns = (range(min(n - 2 * i, 2)) for n, i in zip(self._tiles(level), above[1:], strict=True))
        if len(quarters) == len(rows) * len(columns):
            del self.waiting[above]
            whole = {kind: np.block([[[quarters[y, x][kind] for x in columns] for y in rows]]) for kind in planes}
            self._add(at, *above, whole)

    def _look_for_examples(self, at: Slice, top: int, left: int, planes: Planes) -> None:
        """Keep, for each class, the square that it fills most, and most surely."""
        stride, ids = max(self.patch // 8, 1), self.layers.ids
        labels = planes["labels"][0, ::stride, ::stride]
        sure = planes["probs"][:, ::stride, ::stride].max(axis=0) if "probs" in planes else 1
        rows, columns = (np.arange(n) * stride // self.patch for n in labels.shape)
        across, order = int(columns[-1]) + 1, np.argsort(ids)
        cells = (rows[:, None] * across + columns) * len(ids) + order[np.searchsorted(ids, labels, sorter=order)]
        sums = np.bincount(cells.ravel(), (sure * (labels > 0)).ravel(), (rows[-1] + 1) * across * len(ids))
        filled, side = sums.reshape(-1, len(ids)), self.patch * self.step
        for class_id, cell, score in zip(ids.tolist(), filled.argmax(axis=0).tolist(), filled.max(axis=0), strict=True):
            if score > self.examples.get(class_id, (0,))[0]:
                self.examples[class_id] = (score, *at, left + cell % across * side, top + cell // across * side, side)

    def write(self, examples: bool) -> dict[str, Any]:
        """Returns what the page must know to find its way among the tiles."""
        layers, side = self.layers, TILE * self.step
        for at in itertools.product(self.frames, self.depths):
            for row, column in np.ndindex(self._tiles(0)):
                planes = layers.read(at, tuple(slice(i * side, (i + 1) * side, self.step) for i in (row, column)))
                if examples and "labels" in planes:
                    self._look_for_examples(at, row * side, column * side, planes)
                self._add(at, 0, row, column, planes)
        swapped = layers.stance.transposed
        pixel = (layers.reference.geometry.size or (1, 1, 1))[1:][:: -1 if swapped else 1]
        return {
            "height": self.height,
            "width": self.width,
            "aspect": pixel[0] / pixel[1],
            "tile": TILE,
            "step": self.step,
            "top": self.top,
            "frames": [len(self.frames), self.frames.step],
            "depths": [len(self.depths), self.depths.step],
            "layers": list(planes),
            "backdrop": layers.backdrop,
            "sides": list(layers.stance.sides),
            "swapped": swapped,
            "corner": [int(place[0, 0]) for place in layers.places],
            "examples": {class_id: found[1:] for class_id, found in self.examples.items()},
        }
