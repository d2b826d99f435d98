"""What the classes leave unexplained, and how far from independent it is. Every allowance for that starts here."""

from typing import NamedTuple

import numpy as np

from segtool.features.bands import paired
from segtool.fitting import noise
from segtool.image.moments import Moments
from segtool.runtime.jit import floats, kernel

LAGS = np.array([1, 2, 3, 4, 6, 8, 16, 32])
NEAR = 8  # correlation that reaches this far is shading, not the grain of the noise
MOST_PLANES = 8
PAIRS = 6000
CHANCE = 0.03  # a correlation that wrong labels and a finite sample bring by themselves
# Were a grain's pixels all alike this would be 1, and if only boundaries counted it would be 1/2.
GRAIN_POWER = 0.8
EVEN = (0.5, 0.85)  # the quiet parts' variance over the residuals': from none of the grain being noise, to all of it


class Residuals(NamedTuple):
    grain: float = 1.0  # pixels that share one draw of the noise
    structure: float = 0.0  # the share of the variance that neighbours have in common
    shading: float = 0.0  # and that pixels NEAR apart have
    area: float = 1.0  # pixels for each independent observation, shading included
    smear: float = 0.0  # the variance of noise that some planes have and others have lost, as hue has in a JPEG

    @property
    def temper(self) -> float:
        return self.grain**-GRAIN_POWER

    @property
    def levels(self) -> int:
        """Enough wavelet levels to span the grain."""
        return int(np.clip(round(0.5 * np.log2(self.grain) + 0.5), 2, 4))

    @property
    def pooling(self) -> float:
        """Noise may differ by class. Shading and soft edges belong to none, and whichever took most would take all."""
        return min(2 * self.structure, 1.0)


def _some(planes: np.ndarray) -> np.ndarray:
    return planes[:: -(-len(planes) // MOST_PLANES)]


class Quiet(NamedTuple):
    """The noise of an image's quietest parts, which needs no labels."""

    variance: float = np.inf
    grain: float = 1.0
    white: bool = False
    kurtosis: float = 0.0  # of its steps. Noise has none; a picture's detail is sparse, even where it is quiet

    @property
    def noisiness(self) -> float:
        return 0.0 if self.white else float(np.interp(self.kurtosis, noise.SPARSE, [1, 0]))

    @classmethod
    def of(cls, planes: np.ndarray, valid: np.ndarray, found: noise.Noise | None = None) -> Quiet:
        """`found` is the noise at full size, where the planes are reduced."""
        cells = noise.sample_cells(planes := _some(planes), valid)
        if cells.shape[1] < 4:
            return cls()
        rough, own = sum(noise.roughness(each, 2 * noise.LAG) for each in cells), noise.Noise.of(planes, valid)
        white = own.grain == 1 and (own.white or cells.shape[1] >= noise.FEWEST_CELLS)
        # A cell holds few draws of a coarse noise, so by chance alone the quietest are this much quieter.
        chance = max(1 - 0.09 * np.sqrt(own.grain), 0.3)
        return cls(float(np.quantile(rough, 0.1) / chance), own.grain, white, (found or own).kurtosis)


@kernel
def _lagged_sums(
    planes: np.ndarray,
    labels: np.ndarray,
    means: np.ndarray,
    scale: np.ndarray,
    starts: np.ndarray,
    lags: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each lag along y and x, over pairs of one class: their products, their mean squares and their number."""
    height, width = labels.shape[1:]
    own = labels.reshape(-1)
    for start in starts:
        row, column = divmod(start % (height * width), width)
        for room, step in ((height - row, width), (width - column, 1)):
            for i in range(len(lags)):
                end = start + step * lags[i]
                if lags[i] < room and own[end] == own[start]:
                    for d in range(len(planes)):
                        # Clipped, so that a few wild pixels do not decide.
                        first = min(max((planes[d, start] - means[own[start], d]) * scale[d], -4.0), 4.0)
                        second = min(max((planes[d, end] - means[own[start], d]) * scale[d], -4.0), 4.0)
                        sums[0, i] += first * second
                        sums[1, i] += (first * first + second * second) / 2
                    sums[2, i] += 1


def _correlations(planes: np.ndarray, labels: np.ndarray, moments: Moments) -> np.ndarray:
    """At each of LAGS along y and x, between pixels of one class."""
    variances = np.diagonal(moments.scatter.sum(axis=0)) / max(moments.count.sum(), 1)
    starts, sums = np.flatnonzero(labels < len(moments.count)), np.zeros((3, len(LAGS)))
    starts, flat = starts[:: len(starts) // PAIRS | 1].copy(), floats(planes).reshape(len(planes), -1)
    labels = np.require(labels, np.uint16, ["C", "W"])
    _lagged_sums(flat, labels, moments.mean, 1 / np.sqrt(variances + 1e-6), starts, LAGS, sums)
    shared, whole, pairs = sums
    return np.maximum(shared / (whole + 1e-3 * pairs + 1e-9) - CHANCE - 1 / np.sqrt(pairs + 1), 0)


def _smear(planes: np.ndarray, labels: np.ndarray, moments: Moments) -> float:
    if len(planes) == 1:
        return 0.0
    variances, axes = np.linalg.eigh(moments.scatter.sum(axis=0) / max(moments.count.sum(), 1))
    own, flat = labels.ravel(), planes.reshape(len(planes), -1)
    starts = np.arange(0, len(own) - 1, len(own) // PAIRS | 1)
    starts = starts[(own[starts] == own[starts + 1]) & (own[starts] < len(moments.count))]
    steps = axes.T @ (flat[:, starts + 1] - flat[:, starts])
    rough = np.minimum(((steps * steps).sum(axis=1) / max(2 * len(starts), 1) + 1e-6) / (variances + 1e-6), 1)
    return float(np.ptp(rough) ** 2 * (rough * variances).max())


def _area(correlations: np.ndarray, reach: int) -> float:
    return float(1 + 2 * np.interp(np.arange(1, reach + 1), LAGS, correlations).sum()) ** 2


def measure(planes: np.ndarray, labels: np.ndarray, classes: int, quiet: Quiet) -> Residuals:
    planes = _some(planes)
    moments = Moments.of(*paired(planes.reshape(len(planes), -1), labels.ravel(), 40_000), classes)
    correlations = np.minimum.accumulate(_correlations(planes, labels, moments))
    shading = float(correlations[np.searchsorted(LAGS, NEAR)])
    near = max(_area(np.maximum(correlations - shading, 0) / (1 - shading), NEAR), quiet.grain)
    # Noise is everywhere. What the quietest parts lack is the picture itself, and must not be smoothed away.
    evenness = quiet.variance * max(moments.count.sum(), 1) / (np.trace(moments.scatter.sum(axis=0)) + 1e-12)
    noisy = np.interp(evenness, EVEN, [0, 1]) * quiet.noisiness
    grain = float(near**noisy)
    area = max(_area(correlations, LAGS[-1]), near)
    return Residuals(grain, float(correlations[0]), shading, area, _smear(planes, labels, moments))
