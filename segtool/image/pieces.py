"""Connected pieces. A kernel, because importing scipy's takes longer than a small image's whole fit."""

import numpy as np

from segtool.runtime.jit import kernel


@kernel
def _flood(values: np.ndarray, piece: np.ndarray, offsets: np.ndarray) -> None:
    stack, count = np.empty(len(piece), np.int32), 0
    for seed in range(len(piece)):
        if piece[seed] < 0:
            count += 1
            piece[seed], stack[0], top = count, seed, 1
            while top:
                top -= 1
                at = stack[top]
                for offset in offsets:
                    if piece[at + offset] < 0 and values[at + offset] == values[at]:
                        piece[at + offset], stack[top], top = count, at + offset, top + 1


def pieces(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Number the (z, y, x) pieces of equal small `values` within `where` from 1; corners count as touching."""
    deep = int(len(where) > 1)
    border = [(deep, deep), (1, 1), (1, 1)]
    piece = np.pad(-where.astype(np.int32, order="C"), border)
    steps = np.mgrid[-deep : deep + 1, -1:2, -1:2].reshape(3, -1).T
    _flood(
        np.pad(values.astype(np.uint16), border).ravel(), piece.reshape(-1), steps @ [piece[0].size, piece.shape[2], 1]
    )
    return piece[deep : len(piece) - deep, 1:-1, 1:-1]
