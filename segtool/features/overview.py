"""A whole frame at reduced size, for steps that must see all of it at once."""

from collections.abc import Callable

import numpy as np

from segtool.features.extract import Features, filled
from segtool.features.filters import shrink
from segtool.image.scene import Scene
from segtool.image.tiles import PICTURE_BLOCK, Window, whole


def reduction_for(scene: Scene, pixels: int) -> int:
    """The least power of two, in y and x, that brings a plane within `pixels`."""
    factor = 1
    while scene.extent[1] * scene.extent[2] > pixels * factor**2 and factor < PICTURE_BLOCK[1]:
        factor *= 2
    return factor


def gather(scene: Scene, frame: int, reduce: Callable[[Window], np.ndarray]) -> np.ndarray:
    """Join the reduced (..., z, y, x) blocks of a frame."""
    rows: dict[int, list[np.ndarray]] = {}
    for block in whole(scene.extent, frame).split((scene.extent[0], *PICTURE_BLOCK[1:])):
        rows.setdefault(block.start[1], []).append(reduce(block))
    return np.concatenate([np.concatenate(row, axis=-1) for row in rows.values()], axis=-2)


def overview(scene: Scene, frame: int, features: Features, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """The frame's tones and validity. A reduced pixel is valid if any of its own are."""

    def reduce(block: Window) -> np.ndarray:
        patch = scene.read(block)
        return shrink(
            np.concatenate([features.tones(patch) * patch.valid, patch.valid[None]], dtype=np.float32), factor
        )

    stack = gather(scene, frame, reduce)
    valid = stack[-1] > 0
    return filled(stack[:-1] / np.maximum(stack[-1], 1e-12), valid), valid
