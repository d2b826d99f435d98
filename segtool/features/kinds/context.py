"""What surrounds a pixel, at several scales."""

from collections.abc import Iterator

import numpy as np

from segtool.features.feature import Feature, View
from segtool.features.filters import blur, derivatives, gradients, wide_blurs

SCALES = (1, 2, 4, 8, 16)


class Context(Feature):
    halo = 48

    def groups(self, view: View) -> Iterator[np.ndarray]:
        # Pixels on an edge count for little in a local mean, which keeps the mean true to the regions on either side.
        weight = 1 / (0.2 + view.edges[None])
        for local in wide_blurs(np.concatenate([view.tones * weight, np.sqrt(view.edges[None]), weight]), SCALES):
            local[:-2] /= local[-1]
            np.log(local[-2] + 0.05, out=local[-2])
            yield local[:-1]
        yield from _shapes(view.tones[:1])


def _shapes(plane: np.ndarray) -> Iterator[np.ndarray]:
    """Ridges and spots, as the Hessian's eigenvalues; and how far nearby edges share one direction."""
    for scale in (1.5, 3, 6):
        yield derivatives(blur(plane, scale), scale)[1:, 0]
    down, across = gradients(blur(plane, 0.7))
    tensor = np.concatenate([down * down - across * across, 2 * down * across, down * down + across * across])
    for local in wide_blurs(tensor, (3, 8)):
        yield np.sqrt(local[:1] ** 2 + local[1:2] ** 2) / (local[2:] + 1e-5)
