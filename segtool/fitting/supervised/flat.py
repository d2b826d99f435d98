"""Flat classes in noise: the mixture's EM over the whole sample, with the labelled pixels held at their labels."""

import numpy as np

from segtool.features import filters
from segtool.features.bands import spaced, valid_only
from segtool.features.extract import Features
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.classes import modelled
from segtool.fitting.mixture.count import one_class_objective
from segtool.fitting.mixture.spatial import Grid
from segtool.fitting.sample import StandardSample
from segtool.fitting.smoothness import held_out_smoothing
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import nearest
from segtool.models.model import Smoothing
from segtool.settings import Settings

ENOUGH = 20  # examples for each feature, from which a class's covariance is known
FLAT = 0.25  # the most of the classes' spread that may be other than white noise
EVEN = 2.0  # a noise is at most this much rougher in its usual parts than in its quietest
GAUSSIAN = 2.0  # of `one_class_objective`; wrong labels along the edges raise it somewhat
BLUR, COARSEST = 3.0, 80  # pixels, in width and in area
GRAIN_POWER = 0.8  # 1 if a grain's pixels were all alike, and 1/2 if only boundaries counted


def _residuals(grid: Grid, labels: np.ndarray, classes: int) -> np.ndarray:
    means = grid.moments(labels, classes + 1).mean.T.astype(np.float32)
    return grid.planes - means[:, labels]


def _grain(grid: Grid, labels: np.ndarray, classes: int) -> float:
    """How many pixels share one draw of the noise, from the share of its variance that a blur leaves."""
    residuals, valid = _residuals(grid, labels, classes), grid.valid
    blurred, sharp = (valid_only(own, valid).var() for own in (filters.masked_blur(residuals, valid, BLUR), residuals))
    return float(max(4 * np.pi * BLUR**2 * blurred / max(sharp - blurred, 1e-12), 1))


def _under_coarse_noise(grid: Grid, classes: Gaussians, labels: np.ndarray, pins: np.ndarray) -> np.ndarray | None:
    """Labels vouch that what varies within a class is no class. If that is one Gaussian noise all over, this sets the
    grid's smoothing for its grain, and labels again."""
    count, detail = len(classes.means), grid.planes - filters.masked_blur(grid.planes, grid.valid, BLUR / 2)
    roughness = filters.masked_blur((detail * detail).sum(axis=0, keepdims=True), grid.valid, 2 * BLUR)
    quiet, usual = np.quantile(spaced(valid_only(roughness, grid.valid)), [0.05, 0.5])
    if usual > EVEN * quiet:
        return None
    for _ in range(2):
        if (grain := _grain(grid, labels, count)) > COARSEST:
            return None
        grid.smoothing = Smoothing(grain**-GRAIN_POWER, 2 + (grain > 16))
        labels = grid.label(classes, pins)
    residuals = _residuals(grid, labels, count)
    return labels if one_class_objective(residuals, grid.valid, grid.sample.windows) < GAUSSIAN else None


def grow_classes(
    data: StandardSample,
    features: Features,
    taught: Moments,
    pins: list[np.ndarray],
    classes: list[Class],
    settings: Settings,
) -> tuple[Fit, float] | None:
    """From the moments of some examples. Also the share of each class's labels that it gives back unaided, on average.

    None if the classes are not flat.
    """
    grid, count = Grid.of(data.sample, features, data.spacing), len(classes)
    pinned = grid.masked(grid.on_grid(pins), count)
    if taught.count.min() >= ENOUGH * len(grid.planes):
        first = Gaussians.from_moments(taught)
    else:  # a few noisy pixels say little of a class; the neighbourhoods around them say more
        points = grid.denoised().reshape(len(grid.planes), -1)
        around = Moments.of(points, pinned.ravel(), count)
        labels = nearest(points, np.where(around.count[:, None] > 0, around.mean, taught.mean))[0]
        first = grid.gaussians(grid.moments(grid.masked(labels, count), count).joined(taught))
    if grid.structure(grid.moments(labels := grid.label(first, pinned), count)) <= FLAT:
        grid.smoothing = held_out_smoothing(grid, first)
        labels = grid.label(first, pinned)
    elif (smoother := _under_coarse_noise(grid, first, labels, pinned)) is None:
        return None
    else:
        labels = smoother
    found = grid.refine(labels, count, pinned)
    # The examples stand in for a class that the sample missed.
    learned = grid.moments(found.labels, count)
    missed = (learned.count < taught.count).astype(float)
    joined = learned.joined(Moments(taught.count * missed, taught.mean, taught.scatter * missed[:, None, None]))
    fit = modelled(grid, found._replace(classes=grid.gaussians(joined)), features, classes, data, settings)
    given = pinned < count
    right = np.bincount(pinned[given], grid.label(fit.model.likelihood)[given] == pinned[given], count)
    return fit, float(np.mean(right / np.maximum(np.bincount(pinned[given], None, count), 1)))
