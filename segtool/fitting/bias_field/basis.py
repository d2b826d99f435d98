"""The polynomials of a bias field, and the pixels that it is fitted on."""

from typing import NamedTuple

import numpy as np

from segtool.fitting.mixture.noise import denoised, noise_variances
from segtool.image.correction import legendre
from segtool.image.sample import GOLDEN, Sample
from segtool.image.scene import Scene
from segtool.wavelet.fast import closeness

DEGREES = {2: 5, 3: 3}  # of the polynomial, in so many dimensions of space
TIME_DEGREE = 4
TIME_WEIGHT = 0.25  # of a degree in time against one in space: a picture seldom fades by itself
SHORTEST = 8  # pixels along an axis for each degree
POINTS, FEW = 24_000, 4000  # for the field that is kept, and for its rivals
LEAST_SHOWN = 0.45  # any cheaper, and a field within a mask takes up anatomy
LAG = 12  # between the pixels of a pair


class Basis(NamedTuple):
    grid: tuple[int, ...]
    powers: np.ndarray  # (terms, 4): each one's degree along t, z, y and x

    @classmethod
    def of(cls, grid: tuple[int, ...]) -> Basis:
        most = DEGREES[2 + (grid[1] > 1)]
        lengths = [min(most, max(n // SHORTEST, n > 1)) + 1 for n in grid[1:]]
        space = [(0, *own) for own in np.ndindex(*lengths) if 0 < sum(own) <= most]
        time = [(degree, 0, 0, 0) for degree in range(1, min(TIME_DEGREE, grid[0] - 1) + 1)]
        return cls(grid, np.array(space + time, int).reshape(-1, 4))

    def roughness(self, design: np.ndarray) -> np.ndarray:
        """Each term's degree squared, times the share of its variance that shows at the pixels of `design`: a margin
        that is left out must not make a field dearer."""
        shown = design.var(axis=0) * (2 * self.powers + 1).prod(axis=1)
        return (self.powers @ [TIME_WEIGHT, 1, 1, 1]) ** 2 * np.clip(shown, LEAST_SHOWN, 1)

    def at(self, places: np.ndarray) -> np.ndarray:
        """(N, terms) for (4, N) places."""
        design = np.ones((places.shape[1], len(self.powers)), np.float32)
        for along, length, powers in zip(places, self.grid, self.powers.T, strict=True):
            if powers.any():
                table = legendre(np.arange(length), length, powers.max() + 1)[:, powers]
                design *= table.astype(np.float32, order="C").take(along, axis=0)
        return design

    def tensor(self, coefficients: np.ndarray, constant: float) -> np.ndarray:
        tensor = np.zeros(self.powers.max(axis=0) + 1)
        tensor[*self.powers.T], tensor[0, 0, 0, 0] = coefficients, constant
        return tensor


def _pairs(at: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places in a (frames, tiles, z, y, x) array, and partners further along each axis but the tiles' in turn."""
    shape = np.array(valid.shape)
    steps = np.diag(np.minimum([1, 0, LAG, LAG, LAG], shape // 2))
    steps = steps[steps.any(axis=1)] if steps.any() else steps
    ahead = np.minimum(at + steps[np.arange(at.shape[1]) % len(steps)].T, shape[:, None] - 1)
    paired = valid[*ahead] & (ahead != at).any(axis=0)
    return at[:, paired], ahead[:, paired]


class Brightness(NamedTuple):
    """The denoised mean of a sample's bands at N of its pixels, in units of its deviation."""

    values: np.ndarray
    bands: np.ndarray  # (bands, N), as they are
    design: np.ndarray  # (N, terms), less its `centre`, so that a field leaves the overall level alone
    centre: np.ndarray
    pairs: np.ndarray  # (2, M) values of pixels some way apart
    pair_design: np.ndarray  # (M, terms): the second's less the first's
    basis: Basis
    roughness: np.ndarray
    unit: float
    noise: float  # the variance that denoising took out
    pixels: int

    def thinned(self) -> Brightness:
        """The pixels are in an order of which any beginning is evenly spread."""
        return self._replace(values=self.values[:FEW], design=self.design[:FEW])

    @classmethod
    def of(cls, sample: Sample, scene: Scene) -> Brightness:
        """`sample` is a lattice: the same tiles in each of some frames."""
        basis, first = Basis.of(scene.grid), sample.windows[0]
        shape = (len({window.frame for window in sample.windows}), -1, *first.shape)
        valid = np.reshape([patch.valid for patch in sample.patches], shape)
        bands = np.stack([patch.values for patch in sample.patches], axis=1).reshape(-1, *valid.shape)
        mean = np.where(valid, bands, 0).mean(axis=0, dtype=float)
        level, unit = mean[valid].mean(), float(mean[valid].std()) or 1.0
        planes, near = ((mean - level) / unit * valid)[None].astype(np.float32), closeness(first.shape, scene.spacing)
        noise = noise_variances(planes, valid, near)
        smooth = denoised(planes, valid, near, noise)[0].astype(float) + level / unit
        corners = np.reshape([(window.frame, *window.start) for window in sample.windows], (*valid.shape[:2], 4))

        def design_at(at: np.ndarray) -> np.ndarray:
            return basis.at(corners[at[0], at[1]].T + np.vstack([0 * at[0], at[2:]]))

        held = np.flatnonzero(valid)
        count = min(POINTS, max(len(held) // 3, FEW), len(held))
        chosen = held[(np.arange(count) * GOLDEN % 1 * len(held)).astype(int)]
        at = np.array(np.unravel_index(chosen, valid.shape))
        design, (here, there) = design_at(at), _pairs(at[:, :FEW], valid)
        centre, roughness = design.mean(axis=0), basis.roughness(design)
        pairs = np.array([smooth[*here], smooth[*there]]), design_at(there) - design_at(here)
        return cls(
            smooth[*at], bands[:, *at], design - centre, centre, *pairs, basis, roughness, unit, noise[0], len(held)
        )
