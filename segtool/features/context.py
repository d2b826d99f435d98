"""What surrounds a pixel, at several scales: the features that a classifier learns from strokes."""

import numpy as np

from segtool.features.filters import blur, gradients, wide_blur

SCALES = (1, 2, 4, 8, 16)


def context(tones: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`edges` is the edge energy over its usual value."""
    # Pixels on an edge count for little in a local mean, which keeps the mean true to the regions on either side.
    weight = 1 / (0.2 + edges[None])
    stack = np.concatenate([tones * weight, np.sqrt(edges[None]), weight])
    planes = []
    for scale in SCALES:
        local = wide_blur(stack, scale)
        planes += [local[:-2] / local[-1], np.log(local[-2:-1] + 0.05)]
    return np.concatenate([*planes, *_shapes(tones[:1])])


def _shapes(plane: np.ndarray) -> list[np.ndarray]:
    """Ridges and spots, as the Hessian's eigenvalues; and how far nearby edges share one direction."""
    planes = []
    for scale in (1.5, 3, 6):
        down, across = gradients(blur(plane, scale))
        (yy, yx), xx = gradients(down), gradients(across)[1]
        gap = np.sqrt((yy - xx) ** 2 / 4 + yx * yx)
        planes += [scale**2 * ((yy + xx) / 2 + gap), scale**2 * ((yy + xx) / 2 - gap)]
    down, across = gradients(blur(plane, 0.7))
    tensor = np.concatenate([down * down - across * across, 2 * down * across, down * down + across * across])
    for scale in (3, 8):
        local = wide_blur(tensor, scale)
        planes.append(np.sqrt(local[:1] ** 2 + local[1:2] ** 2) / (local[2:] + 1e-5))
    return planes
