"""What surrounds a pixel, at several scales."""

import numpy as np

from segtool.features.feature import Feature, View
from segtool.features.filters import blur, derivatives, gradients, wide_blur

SCALES = (1, 2, 4, 8, 16)


class Context(Feature):
    halo = 48

    def planes(self, view: View) -> np.ndarray:
        # Pixels on an edge count for little in a local mean, which keeps the mean true to the regions on either side.
        weight = 1 / (0.2 + view.edges[None])
        stack = np.concatenate([view.tones * weight, np.sqrt(view.edges[None]), weight])
        planes = []
        for scale in SCALES:
            local = wide_blur(stack, scale)
            planes += [local[:-2] / local[-1], np.log(local[-2:-1] + 0.05)]
        return np.concatenate([*planes, *_shapes(view.tones[:1])])


def _shapes(plane: np.ndarray) -> list[np.ndarray]:
    """Ridges and spots, as the Hessian's eigenvalues; and how far nearby edges share one direction."""
    planes = []
    for scale in (1.5, 3, 6):
        planes.append(derivatives(blur(plane, scale), scale)[1:, 0])
    down, across = gradients(blur(plane, 0.7))
    tensor = np.concatenate([down * down - across * across, 2 * down * across, down * down + across * across])
    for scale in (3, 8):
        local = wide_blur(tensor, scale)
        planes.append(np.sqrt(local[:1] ** 2 + local[1:2] ** 2) / (local[2:] + 1e-5))
    return planes
