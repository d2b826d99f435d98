"""The tuned solver: log-likelihoods in, labels and probabilities out, one cache-sized tile at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.image.tiles import Window, whole
from segtool.runtime.jit import floats
from segtool.wavelet.kernels.planes import Tuning
from segtool.wavelet.kernels.tiles import solve_tiles

ROUNDING = 0.55  # the blur, in cells, that takes the cells' corners off a pooled solution
VOLUME_TUNING = Tuning(
    radius=(1.0, 1.0),
    falloff=(0.3, 0.3),
    step=2.3,
    start=(2.5, 0.5),
    passes=(1.0, 28.0),
    potts=(1.6, 1.1),
    halo=(2.0, 5.0),
)


class Solution(NamedTuple):
    labels: np.ndarray  # (z, y, x), indices of classes
    probabilities: np.ndarray | None  # (K, z, y, x)
    converged: bool


@dataclass(frozen=True)
class FastSolver:
    levels: int = 2
    smoothness: float = 1.0
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    reduction: int = 1  # under heavy noise, the evidence of cells of this side is pooled first
    tile: int | None = None

    @property
    def halo(self) -> int:
        return self.reduction * (2 << self.levels)

    def solve(
        self,
        evidence: np.ndarray,
        conductance: np.ndarray | None = None,
        core: Window | None = None,
        probabilities: bool = True,
    ) -> Solution:
        """Solve the `core` of (K, z, y, x) log-likelihoods. `conductance`, in (0, 1], weakens the prior at edges."""
        extent = evidence.shape[1:]
        core = core or whole(extent)
        if self.reduction > 1:
            return self._solve_reduced(evidence, conductance, core)
        if self.smoothness > 1:
            evidence = evidence / np.float32(self.smoothness)
        # A cube of voxels holds as much evidence as a square of twice its side, so a volume needs one level fewer.
        solid = bool(closeness(extent, self.spacing)[0] > 0.6)
        steps, weights = lattice(extent, self.spacing, max(self.levels - solid, 1))
        side = self.tile or (32 if extent[0] > 1 else max(64, 8 * self.halo))
        starts = np.mgrid[tuple(map(slice, core.start, core.stop, [side] * 3, strict=True))].reshape(3, -1).T
        cores = np.stack([starts, np.minimum(starts + side, core.stop)], axis=2)
        labels = np.empty(core.shape, np.uint16)
        shares = np.empty((len(evidence), *core.shape) if probabilities else (0, 0, 0, 0), np.float32)
        unsettled = solve_tiles(
            floats(evidence),
            np.ones(extent, np.float32) if conductance is None else floats(conductance),
            np.ascontiguousarray(cores),
            steps,
            weights,
            self._tuning(solid),
            labels,
            shares,
        )
        return Solution(labels, shares if probabilities else None, unsettled <= len(cores) // 2)

    def _solve_reduced(self, evidence: np.ndarray, conductance: np.ndarray | None, core: Window) -> Solution:
        side, extent = self.reduction, evidence.shape[1:]
        depth = max(2 ** int(np.log2(side * closeness(extent, self.spacing)[0] + 0.4)), 1) if extent[0] > 1 else 1
        starts = np.arange(0, extent[0], depth)
        pooled = np.add.reduceat(filters.shrink(evidence - evidence.max(axis=0), side), starts, axis=1) * np.float32(
            side**2
        )
        if conductance is not None:
            open_cells = filters.shrink((conductance > 0).astype(np.float32), side) == 1
            conductance = (filters.shrink(conductance, side) * open_cells)[starts]
        coarse = replace(self, reduction=1, spacing=(self.spacing[0] * depth / side, *self.spacing[1:]))
        _, shares, converged = coarse.solve(pooled, conductance)
        assert shares is not None
        shares = filters.blur(shares, ROUNDING)
        if depth > 1:
            shares = filters.blur(shares.repeat(depth, axis=1)[:, : extent[0]], 0, 1.3 * ROUNDING * depth)
        # A pixel's label or value still rules classes out.
        shares = (filters.enlarge_window(shares, side, core) + np.float32(1e-20)) * (
            (own := evidence[:, *core.slices]) > own.max(axis=0) - 1e5
        )
        shares /= shares.sum(axis=0)
        return Solution(shares.argmax(axis=0).astype(np.uint16), shares, converged)

    def _tuning(self, volume: bool) -> Tuning:
        usual, strength = VOLUME_TUNING if volume else Tuning(), min(self.smoothness, 1.0)
        if self.levels > 2:  # the coarse levels are what a deeper prior is chosen for, so they keep their full radius
            usual = usual._replace(falloff=(0.5, 0.5), start=(usual.start[0], usual.start[0]))
        return usual._replace(
            radius=_scaled(usual.radius, strength),
            trust=1 - (1 - usual.trust) * strength,
            potts=_scaled(usual.potts, strength),
            halo=_scaled(usual.halo, 2.0 ** (self.levels - 2)),
        )


def _scaled(pair: tuple[float, float], factor: float) -> tuple[float, float]:
    return pair[0] * factor, pair[1] * factor


def closeness(extent: tuple[int, ...], spacing: tuple[float, ...]) -> np.ndarray:
    """For z, y and x: the finest spacing over this axis's, or 0 along a depth of one."""
    gaps = np.array(spacing, float)
    if extent[0] == 1:
        gaps[0] = np.inf
    return gaps.min() / gaps


def lattice(extent: tuple[int, ...], spacing: tuple[float, ...], levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Each level's cell size by axis, and the neighbours' weights. A coarse axis joins in at a coarser level."""
    near = closeness(extent, spacing)
    steps = np.floor(2.0 ** np.arange(levels)[:, None] * near + 0.4).astype(np.int64)
    # A volume has six neighbours; a picture has eight, the diagonal ones at a quarter of the weight.
    return steps, np.array([*near, 0.25 * (1 - near[0]) * near[1] * near[2]], np.float32)
