"""The objective for each number of classes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from segtool.features import filters
from segtool.features.bands import principal_axes, spaced, valid_only
from segtool.fitting.mixture.objective import objective
from segtool.fitting.mixture.start import Histogram, partitions
from segtool.image.neighbours import sides
from segtool.image.sample import mosaic
from segtool.image.tiles import Window

STEEP = 0.06  # a slope, in deviations of the image for each pixel, at which a pixel counts half
REMAINS = 0.002  # of the noise's variance, which outlasts denoising and is no class's to explain
SCALES = (1, 2, 4, 8)
CHANCE = 15.0  # the Jarque-Bera statistic that a Gaussian random field seldom passes
CERTAIN = 300.0  # and one that settles the matter
MOST_PIXELS = 2**17  # that count toward it, or a large field's slightest skew would be significant
FADES, LASTING = 0.45, 5.0  # the most of a mottle's variance that doubling a wide blur leaves; the price of more


def flatness(planes: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """A weight that falls where a pixel lies between its neighbours, so that soft edges are not counted as classes."""
    slopes = np.zeros(valid.shape, np.float32)
    for axis in (axis for axis in (-1, -2, -3) if valid.shape[axis] > 2):
        steps = np.subtract(*sides(planes, axis)) * np.logical_and(*sides(valid, axis))
        between = np.multiply(*sides(steps, axis)).sum(axis=0).clip(0)
        np.moveaxis(slopes, axis, 0)[1:-1] += np.moveaxis(between, axis, 0)
    return 1 / (1 + slopes / (STEEP**2 * spaced(valid_only(planes, valid)).var(axis=1).sum() + 1e-12))


def class_objectives(smooth: np.ndarray, valid: np.ndarray, noise: np.ndarray, most: int) -> np.ndarray:
    """Of denoised planes, for 1 to `most` classes."""
    histogram = Histogram.of(smooth, valid, flatness(smooth, valid))
    variances = np.array([best.within for best, *_ in partitions(histogram, most)]) + REMAINS * noise.sum()
    # Denoising leaves heavy noise with long tails, and two classes are charged no more for those than for a Gaussian.
    variances[1:2] = np.minimum(variances[1:2], (1 - 2 / np.pi) * variances[0])
    return np.array([objective(own, variances[0], k) for k, own in enumerate(variances, 1)])


def _jarque_bera(values: np.ndarray) -> float:
    """For each independent observation, in the row that is furthest from Gaussian."""
    values = values - values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True) + 1e-6
    squares = values * values
    skew, kurtosis = (squares * values).mean(axis=1), (squares * squares).mean(axis=1) - 3 * squares.mean(axis=1) ** 2
    return float((skew**2 / 6 + kurtosis**2 / 24).max())


def _detrended(planes: np.ndarray, valid: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
    """Less a quadratic in space. The planes are a mosaic of `windows`."""
    places = mosaic([np.mgrid[window.slices].astype(np.float32) for window in windows])
    z, y, x = (places - places.mean(axis=(1, 2, 3), keepdims=True)) / (np.ptp(places, (1, 2, 3), keepdims=True) + 1)
    terms = np.array([np.ones_like(z), z, y, x, y * y, x * x, y * x])
    design, values = (valid_only(own, valid) for own in (terms, planes))
    trend = np.linalg.lstsq(design @ design.T, design @ values.T, rcond=1e-5)[0]
    return planes - np.tensordot(trend.T, terms, 1)


def one_class_objective(planes: np.ndarray, valid: np.ndarray, windows: Sequence[Window]) -> float:
    """One class is a Gaussian random field, perhaps mottled or vignetted. Its objective of 0 rises as the detail
    proves not to be Gaussian, and as its variance outlasts a wide blur, which regions' does under any noise."""
    components = np.tensordot(principal_axes(valid_only(planes, valid))[:3], planes, 1)
    components = _detrended(components, valid, windows)
    blurs = (filters.masked_blur(components, valid, sigma) for sigma in SCALES)
    pixels, statistic = min(int(np.count_nonzero(valid)), MOST_PIXELS), CHANCE
    at = np.flatnonzero(valid)[:: np.count_nonzero(valid) // MOST_PIXELS | 1]
    for sigma, (fine, coarse) in zip(SCALES, pairwise(blurs), strict=False):
        details = np.concatenate([detail := fine - coarse, *filters.gradients(detail)])
        evidence = _jarque_bera(details.reshape(len(details), -1).take(at[:: sigma // 2 | 1], axis=1))
        statistic = max(statistic, evidence * pixels / (4 * np.pi * sigma**2))
        if statistic > CERTAIN:
            return float(np.log(CERTAIN / CHANCE))
    wide, wider = (spaced(valid_only(own, valid)).var(axis=1).sum() for own in (fine, coarse))
    return float(np.log(statistic / CHANCE) + LASTING * max(wider / (wide + 1e-9) - FADES, 0))
