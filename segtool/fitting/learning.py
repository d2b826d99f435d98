"""Gaussian classes for a sample: found without labels, or grown from a few."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segtool.features.bands import paired, spaced, valid_only
from segtool.features.extract import Features
from segtool.features.kinds.density import Density
from segtool.fitting import drift
from segtool.fitting.artefacts import edge_blur
from segtool.fitting.discover import Discovery, discover
from segtool.fitting.emptiness import is_empty
from segtool.fitting.fit import Fit
from segtool.fitting.grid import FitGrid
from segtool.fitting.guides import denoised, separate_textures
from segtool.fitting.misfit import misfit_of
from segtool.fitting.residuals import Quiet
from segtool.fitting.scaling import automatic, fit_features
from segtool.fitting.smoothness import LADDER, smoothed_as, with_held_out_smoothing
from segtool.fitting.survey import Survey
from segtool.image.classes import Class, dark_to_bright, remember
from segtool.image.moments import Moments
from segtool.models.class_model import fit_class_model
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import nearest
from segtool.models.model import Model
from segtool.settings import Settings

SMALLEST_REDUCED, FEWEST_REDUCED = 128, 2**17  # a tile's side, and a sample's pixels
FIRST_ROUNDS, HOPELESS = 2, 0.1  # classes that are still so shaded after so many rounds will not turn out flat


def grid_for(found: Survey, features: Features) -> tuple[FitGrid, np.ndarray]:
    """The sample's features, and a steadier copy to cluster."""
    # Where neighbours repeat one another, every other pixel tells nearly as much.
    large = all(window.shape[0] == 1 and min(window.shape[1:]) >= SMALLEST_REDUCED for window in found.sample.windows)
    grid = FitGrid.of(
        found.sample,
        features,
        found.spacing,
        2 if large and found.valid.size > FEWEST_REDUCED and not found.noise.white else 1,
    )
    grid.uneven_noise = found.gained
    if {"texture", "pretrained"} & {*features.kinds}:
        guide = separate_textures(grid, features)
        return grid.measured(grid.masked(np.zeros(grid.valid.shape), 1), 1), guide
    grid = grid.with_noise(Quiet() if features.halo else Quiet.of(grid.planes, grid.valid, found.noise))
    guide = denoised(grid)
    signal = np.linalg.norm(valid_only(guide[: len(grid.planes)], grid.valid).std(axis=1))
    if len(guide) == len(grid.planes):
        grid.base = LADDER[
            2 + np.searchsorted([1.15, 1.6, 1.6, 2.2, 3.2], np.linalg.norm(grid.noise()) / (signal + 1e-9))
        ]
    return grid, guide


def _finished(state: Discovery, features: Features, classes: list[Class], found: Survey, settings: Settings) -> Fit:
    """The model of these labels, with the smoothing that held-out pixels choose for it."""
    grid, labels, count = state[:3]
    points, kind = grid.planes.reshape(len(grid.planes), -1), settings.class_model or "gaussian"
    gaussians = grid.gaussians(labels, count)
    likelihood = (
        gaussians if kind == "gaussian" else fit_class_model(kind, points, labels.ravel(), count, settings.seed)
    )
    model = Model(features, likelihood, classes, band_names=found.band_names)
    if count > 1:
        grid = with_held_out_smoothing(grid, likelihood)
    model = smoothed_as(grid, labels, model)
    model.edge_blur = 0.0 if features.halo else edge_blur(grid, labels, gaussians.means)
    values = grid.on_grid([patch.values for patch in found.sample.patches])
    model.reference = drift.reference_of(
        *paired(valid_only(values, grid.valid), labels[grid.valid]), classes, drift.profiles_of(found.sample)
    )
    stopped = "the labels settled" if state.settled else "the class models reached their limit of rounds"
    details: dict[str, Any] = {"class_model": kind, "converged": state.settled, "stopped": stopped, "notes": []}
    details["misfit"] = misfit_of(grid, labels, gaussians)
    details["used"] = {
        "grain": grid.residuals.grain * grid.reduction**2,
        "pooling": grid.residuals.pooling,
    }
    return Fit(model, details, grid.residuals, state.supported, grid.base)


def find_classes(found: Survey, settings: Settings, atlas: Sequence[np.ndarray] = ()) -> Fit:
    """`settings.classes` classes, or as many as the data support at `settings.detail`.

    An `atlas`, as log-priors for each of the sample's windows, names the classes and starts them.
    """
    features = fit_features(found, settings.features or automatic(found))
    if settings.classes == 2 and isinstance(stains := features.parts.get("density"), Density):
        stains.unmixing = stains.unmixing[:1]  # two classes are with and without one stain
    grid, guide = grid_for(found, features)
    wanted, notes = settings.classes, []
    if atlas:
        grid.atlas, count = grid.on_grid(list(atlas)), len(atlas[0])
        both = spaced(valid_only(np.concatenate([grid.planes, np.exp(grid.atlas)]), grid.valid))
        moments = Moments.weighted(both[:-count], both[-count:])
        start = grid.label(Gaussians.from_moments(moments, pooling=1))
        grid = grid.measured(start, count)
        state = Discovery(grid, *(refined := grid.refine(start, count))[:1], count, refined[1], supported=count)
        order = np.arange(count)
        classes = remember([Class(k + 1) for k in range(count)], grid.band_moments(state.labels, count))
    else:
        state = discover(grid, guide, wanted, np.random.default_rng(settings.seed), settings.detail**-2)
        if is_empty(state):
            state = state._replace(labels=grid.masked(0 * state.labels, 1), classes=1, supported=1)
        order, classes = dark_to_bright(grid.band_moments(state.labels, state.classes))
    renumber = np.full(state.classes + 1, len(order), np.uint16)
    renumber[order] = np.arange(len(order))
    fit = _finished(
        state._replace(labels=renumber[state.labels], classes=len(order)), features, classes, found, settings
    )
    if found.bands.flat:
        notes.append("the image is flat, so it is one class")
    elif len(order) < (wanted or 0):
        notes.append(f"the image supports only {len(order)} of the {wanted} classes")
    fit.model.discovered = not atlas
    fit.details.update(mode="unsupervised", look=found.kind, notes=notes)
    return fit


def grow_classes(
    found: Survey, features: Features, taught: Moments, pins: list[np.ndarray], classes: list[Class], settings: Settings
) -> Fit:
    """EM over the whole sample from the moments of some examples, with the labelled pixels held at their labels."""
    grid, guide = grid_for(found, features)
    count, pinned = len(classes), grid.masked(grid.on_grid(pins), len(classes))
    if taught.count.min() >= 20 * len(grid.planes):
        # Under too much smoothing a thin class would take in its ground, and then fit it.
        grid = with_held_out_smoothing(grid, first := Gaussians.from_moments(taught))
        labels = grid.label(first, pinned)
    else:
        # A few noisy pixels say little of a class; the neighbourhoods around them say more.
        points = guide.reshape(len(guide), -1)
        around = Moments.of(points, pinned.ravel(), count)
        centres, unseen = around.mean, around.count == 0
        centres[unseen, : len(grid.planes)] = taught.mean[unseen]
        labels = grid.masked(np.where(pinned.ravel() < count, pinned.ravel(), nearest(points, centres)[0]), count)
        labels = grid.label(grid.gaussians(labels, count), pinned)
    grid = grid.measured(labels, count)
    labels, settled = grid.refine(labels, count, pinned, FIRST_ROUNDS)
    if not settled and (grid := grid.measured(labels, count)).residuals.shading < HOPELESS:
        labels, settled = grid.refine(labels, count, pinned)
    fit = _finished(Discovery(grid.measured(labels, count), labels, count, settled), features, classes, found, settings)
    # The examples stand in for a class that the sample missed.
    learned = grid.moments(labels, count)
    weight = (learned.count < taught.count / grid.reduction**2).astype(float)
    joined = learned.joined(Moments(taught.count * weight, taught.mean, taught.scatter * weight[:, None, None]))
    model, given = replace(fit.model, likelihood=Gaussians.from_moments(joined, fit.residuals.pooling)), pinned < count
    right = np.bincount(pinned[given], grid.label(model.likelihood)[given] == pinned[given], count)
    return fit._replace(
        model=model, agreement=float(np.mean(right / np.maximum(np.bincount(pinned[given], None, count), 1)))
    )
