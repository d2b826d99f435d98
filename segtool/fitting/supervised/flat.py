"""Flat classes in noise: the mixture's EM over the whole sample, with the labelled pixels held at their labels."""

import numpy as np

from segtool.features.extract import Features
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.spatial import Grid
from segtool.fitting.sample import StandardSample
from segtool.fitting.smoothness import held_out_smoothing
from segtool.fitting.unsupervised import modelled
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import nearest
from segtool.settings import Settings

ENOUGH = 20  # examples for each feature, from which a class's covariance is known
FLAT = 0.25  # the most of the classes' spread that may be other than noise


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
    if grid.structure(taught) > 2 * FLAT:
        return None
    if taught.count.min() >= ENOUGH * len(grid.planes):
        first = Gaussians.from_moments(taught)
    else:  # a few noisy pixels say little of a class; the neighbourhoods around them say more
        points = grid.denoised().reshape(len(grid.planes), -1)
        around = Moments.of(points, pinned.ravel(), count)
        labels = nearest(points, np.where(around.count[:, None] > 0, around.mean, taught.mean))[0]
        first = grid.gaussians(grid.moments(grid.masked(labels, count), count).joined(taught))
    grid.smoothing = held_out_smoothing(grid, first)
    found = grid.refine(grid.label(first, pinned), count, pinned)
    # The examples stand in for a class that the sample missed.
    learned = grid.moments(found.labels, count)
    missed = (learned.count < taught.count).astype(float)
    joined = learned.joined(Moments(taught.count * missed, taught.mean, taught.scatter * missed[:, None, None]))
    if grid.structure(joined) > FLAT:
        return None
    fit = modelled(grid, found._replace(classes=grid.gaussians(joined)), features, classes, data, settings)
    given = pinned < count
    right = np.bincount(pinned[given], grid.label(fit.model.likelihood)[given] == pinned[given], count)
    return fit, float(np.mean(right / np.maximum(np.bincount(pinned[given], None, count), 1)))
