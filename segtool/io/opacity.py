"""Whether a band that is tagged as alpha is opacity. GDAL and tifffile give the tag to any fourth band."""

import numpy as np

from segtool.image.scene import Scene

MOST_BLOCKS = 64
MOSTLY_CLEAR = 0.75


def is_opacity(scene: Scene, by_default: bool) -> bool:
    """Opacity has one level wherever it is not clear, feathered edges aside. `scene` has it as its last band."""
    blocks, levels, clear, seen, hides = scene.blocks(), [], 0, 0, False
    for block in blocks[:: -(-len(blocks) // MOST_BLOCKS)]:
        stored = scene.stored(block)[:, :, ::2, ::2] if block.size > 2**16 else scene.stored(block)
        shown = stored[-1] != 0
        levels.append(stored[-1][shown])
        clear, seen = clear + shown.size - len(levels[-1]), seen + shown.size
        hides = hides or bool(by_default and not shown.all() and np.ptp(stored[0][~shown]))
    scene.release()
    values, counts = np.unique(np.concatenate(levels), return_counts=True)
    if not len(values):  # an empty channel, or a tile beyond the edge of a mosaic
        return not by_default
    level, dtype = values[counts.argmax()], scene.array.dtype
    if 2 * counts.max() < counts.sum() or (
        hides and clear > MOSTLY_CLEAR * seen
    ):  # a channel with a few saturated cells
        return False
    return bool(dtype.itemsize == 1 or level in (1, 255, 4095, 32767, 65535))
