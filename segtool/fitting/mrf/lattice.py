"""The Potts model on pixels: which pixels are sites, and what a pair of them weighs."""

from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.partition import graph
from segtool.partition.kernels.state import Graph
from segtool.settings import Settings
from segtool.wavelet.fast import closeness

# A site's pairs weigh this much in all: far above the field's melting point, so that specks are rare.
SITE_WEIGHT = 10.4
# Near a boundary of the pilot fit they fall to this share, or the prior would round off corners and thin parts.
BOUNDARY_SHARE, BOUNDARY_BLUR = 0.38, 1.0
GAP_BLUR, GAP_COVER = 1.5, 0.1


class Lattice(NamedTuple):
    graph: Graph
    beta: float  # along the finest axis, away from boundaries


def bridged(valid: np.ndarray) -> np.ndarray:
    """The valid pixels and the gaps near them. As sites without data, gaps keep their neighbours connected."""
    return valid if valid.all() else valid | (filters.blur(valid.astype(np.float32), GAP_BLUR, GAP_BLUR) > GAP_COVER)


def potts_lattice(
    sites: np.ndarray, statistics: np.ndarray, pilot: np.ndarray, spacing: tuple[float, ...], settings: Settings
) -> Lattice:
    """`pilot` is (K, z, y, x) probabilities from the wavelet solver. A given beta is the same for every pair."""
    diagonals, near = settings.neighbours == 8, closeness(sites.shape, spacing)
    usual = SITE_WEIGHT / (8 if diagonals and len(sites) == 1 else 2 * float(near.sum()))
    beta = usual if settings.beta is None else settings.beta
    pairs = graph.lattice(sites, statistics, beta * near, diagonals)
    if settings.beta is None and not settings.prior:
        blurred = valid_only(filters.blur(pilot, BOUNDARY_BLUR, BOUNDARY_BLUR * near[0]), sites)
        # Blurred, a sharp boundary changes by this much from one pixel to the next.
        graph.weaken(pairs, blurred, 1 / (np.sqrt(2 * np.pi) * BOUNDARY_BLUR), BOUNDARY_SHARE)
    return Lattice(pairs, beta)
