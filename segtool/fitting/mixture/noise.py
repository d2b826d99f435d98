"""An image's noise, and the image without it. What neighbours have in common is taken for the picture."""

import math

import numpy as np

from segtool.features.bands import spaced, valid_only
from segtool.image.neighbours import sides
from segtool.image.sample import Sample
from segtool.runtime.jit import floats, kernel

KEPT, KEPT_MEAN = 0.8, 0.561  # the larger details cross edges; the mean size of the others, for noise of deviation 1
QUIETEST = 1e-8  # a variance, in planes of about unit spread
LEVELS = 5
SIGMAS = 2.5  # of the noise: pixels that differ by more are kept apart
REMAINING = 0.3  # of the noise's variance after each level, in a picture
SPECKLE = 0.2  # the usual difference of two neighbours over their sum: 0.5 in radar of one look, and 0.24 of four


def noise_variances(planes: np.ndarray, valid: np.ndarray, near: np.ndarray, lag: int = 2) -> np.ndarray:
    """Of each (..., z, y, x) plane, from its diagonal Haar details. `near` is the `closeness` of the axes.

    Cameras and compression correlate adjacent pixels, hence the `lag`. A volume's anatomy is too fine to allow one.
    """
    axes, lag = ((-1, -2, -3), 1) if near[0] > 0.5 else ((-1, -2), lag)
    for axis in (axis for axis in axes if valid.shape[axis] > lag):
        planes = np.subtract(*sides(planes, axis, lag)) / np.float32(math.sqrt(2))
        valid = np.logical_and(*sides(valid, axis, lag))
    details = np.sort(np.abs(planes.reshape(len(planes), -1)[:, spaced(np.flatnonzero(valid)[None])[0]]))
    kept = details[:, : int(KEPT * details.shape[1])]
    return (kept.sum(axis=1, dtype=float) / max(kept.shape[1], 1) / KEPT_MEAN) ** 2 + QUIETEST


def is_speckled(sample: Sample) -> bool:
    """Whether neighbours differ by much of their whole brightness, however bright, so that the noise multiplies."""
    pairs = [
        valid_only(np.array(sides(p.values[0], -1), float), np.logical_and(*sides(p.valid, -1))) for p in sample.patches
    ]
    first, second = spaced(np.hstack(pairs))
    if len(first) < 1000:
        return False
    sums = first + second - 2 * min(first.min(), second.min())
    ratios = (np.abs(first - second) / np.where(sums > 0, sums, np.inf))[np.argsort(sums)]
    return bool(min(np.median(part) for part in np.array_split(ratios, 5)) > SPECKLE)


@kernel
def _diffuse(planes: np.ndarray, valid: np.ndarray, precisions: np.ndarray, lag: int, flow: np.ndarray) -> None:
    """Along the rows of (D, rows, length) planes, each pixel moves up to a third of the way to those `lag` off."""
    dimensions, rows, length = planes.shape
    count = length - lag
    for row in range(rows):
        rate, here, there = flow[dimensions], valid[row], valid[row, lag:]
        rate[:count] = 0
        for d in range(dimensions):
            first, second, step, precision = planes[d, row], planes[d, row, lag:], flow[d], precisions[d]
            for i in range(count):
                step[i] = second[i] - first[i]
                rate[i] += precision * step[i] * step[i]
        for i in range(count):
            rate[i] = here[i] * there[i] / (np.float32(3) + np.float32(3) * rate[i] * rate[i])
        for d in range(dimensions):
            first, second, step = planes[d, row], planes[d, row, lag:], flow[d]
            for i in range(count):
                first[i] += rate[i] * step[i]
            for i in range(count):
                second[i] -= rate[i] * step[i]


def denoised(planes: np.ndarray, valid: np.ndarray, near: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Perona and Malik's diffusion at doubling strides, which evens out only what the `noise` explains."""
    planes, weights = np.array(planes, np.float32, order="C"), floats(valid)
    for level in range(LEVELS):
        variances = noise * REMAINING ** (level * (1 + near[0] / 2))
        precisions = floats(1 / (SIGMAS**2 * len(planes) * variances))
        for axis in (-1, -2, -3):
            if 0 < (lag := int(2**level * near[axis] + 0.4)) < valid.shape[axis]:
                length = math.prod(valid.shape[axis:])
                rows, flow = planes.reshape(len(planes), -1, length), np.empty((len(planes) + 1, length), np.float32)
                _diffuse(rows, weights.reshape(-1, length), precisions, lag * length // valid.shape[axis], flow)
    return planes
