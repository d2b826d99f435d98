"""Classes for a sample whose artefacts are out: denoise, count, start, fit the mixture, and refine under the prior."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from segtool.features.bands import paired, spaced, valid_only
from segtool.features.extract import Features
from segtool.features.kinds.density import Density
from segtool.fitting import normalisation
from segtool.fitting.features import automatic, fit_features, separate_textures
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.count import class_objectives, one_class_objective
from segtool.fitting.mixture.em import fit_mixture, maximise, within
from segtool.fitting.mixture.objective import RIVAL, best_count, generous_count, plausibility
from segtool.fitting.mixture.spatial import Grid, Labelling
from segtool.fitting.mixture.start import MOST_CLASSES, Histogram, first_labels
from segtool.fitting.sample import StandardSample
from segtool.fitting.smoothness import held_out_smoothing, smoothed_as
from segtool.image.classes import Class, dark_to_bright, remember
from segtool.image.moments import Moments
from segtool.models.class_model import fit_class_model
from segtool.models.gaussian import Gaussians
from segtool.models.model import Model, log_likelihoods
from segtool.settings import Settings


class Start(NamedTuple):
    labels: np.ndarray
    count: int  # type: ignore[assignment]  # it hides tuple.count
    objectives: np.ndarray = np.zeros(1)
    converged: bool = True
    notes: Sequence[str] = ()


def _from_atlas(grid: Grid, smooth: np.ndarray, atlas: Sequence[np.ndarray]) -> Start:
    grid.atlas, count = grid.on_grid(list(atlas)), len(atlas[0])
    both = spaced(valid_only(np.concatenate([smooth, np.exp(grid.atlas)]), grid.valid))
    return Start(grid.label(maximise(both[:-count], both[-count:])), count)


def _from_mixture(grid: Grid, smooth: np.ndarray, one_class: float, wanted: int | None, least_gain: float) -> Start:
    objectives = class_objectives(smooth, grid.valid, grid.noise, min(wanted or MOST_CLASSES, MOST_CLASSES))
    objectives[0] = one_class
    best = generous_count(objectives, least_gain) if least_gain else best_count(objectives)
    histogram, count = Histogram.of(smooth, grid.valid), wanted if wanted and best > 1 else best
    cells, tied = first_labels(histogram, count)
    grid.mixture, converged = fit_mixture(*histogram, cells)
    rivals = [k for k in np.flatnonzero(plausibility(objectives) > RIVAL) + 1 if k != count and (k == 1 or not wanted)]
    notes = [f"a count of {k} fits about as well as {count}" for k in rivals]
    notes += [f"another set of {count} classes fits about as well"] * tied
    labels = grid.masked(log_likelihoods(grid.mixture, smooth).argmax(axis=0), count := len(grid.mixture.means))
    return Start(labels, count, objectives, converged, notes)


def _in_order(found: Labelling, order: np.ndarray) -> Labelling:
    renumber = np.full(len(found.classes.means) + 1, len(order), np.uint16)
    renumber[order] = np.arange(len(order))
    return Labelling(
        renumber[found.labels], Gaussians(*(own[order] for own in astuple(found.classes))), found.converged
    )


def modelled(
    grid: Grid, found: Labelling, features: Features, classes: list[Class], data: StandardSample, settings: Settings
) -> Fit:
    """The model of a finished labelling."""
    (labels, gaussians, converged), count = found, len(classes)
    points, kind = grid.planes.reshape(len(grid.planes), -1), settings.class_model or "gaussian"
    own = gaussians if kind == "gaussian" else fit_class_model(kind, points, labels.ravel(), count, settings.seed)
    structure = grid.structure(moments := grid.moments(labels, count))
    model = smoothed_as(grid, structure, Model(features, own, classes, band_names=data.band_names))
    some = paired(valid_only(grid.bands(), grid.valid), labels[grid.valid])
    model.reference = normalisation.reference_of(*some, classes, normalisation.profiles_of(data.sample))
    details = {
        "class_model": kind,
        "converged": converged,
        "stopped": "the labels settled" if converged else "the labels were still changing",
        "notes": [] if converged else ["the fit did not converge, so the limits between its classes are uncertain"],
        "misfit": grid.misfit(labels, gaussians),
        "used": {"structure": structure},
    }
    return Fit(model, details, structure, within(moments) / len(points))


def find_classes(
    data: StandardSample, settings: Settings, atlas: Sequence[np.ndarray] = (), least_gain: float = 0
) -> Fit:
    """`settings.classes` classes, or their `best_count`, or with a `least_gain` their `generous_count`.

    An `atlas`, as log-priors for each of the sample's windows, names the classes and starts them.
    """
    features, wanted = fit_features(data, settings.features or automatic(data, settings.look)), settings.classes
    if wanted == 2 and isinstance(stains := features.parts.get("density"), Density):
        stains.unmixing = stains.unmixing[:1]  # two classes are with and without one stain
    grid = Grid.of(data.sample, features, data.spacing)
    smooth, pixelwise = (separate_textures(grid, features), data) if grid.windowed else (grid.denoised(), grid)
    if atlas:
        start = _from_atlas(grid, smooth, atlas)
    else:
        one_class = one_class_objective(pixelwise.planes, pixelwise.valid, data.sample.windows)
        start = _from_mixture(grid, smooth, one_class, wanted, least_gain)
    grid.smoothing = held_out_smoothing(grid, grid.gaussians(grid.moments(start.labels, start.count)))
    found = grid.refine(start.labels, start.count)
    found = found._replace(converged=found.converged and start.converged)
    moments = Moments.of(grid.bands().reshape(data.bands.count, -1), found.labels.ravel(), start.count)
    if atlas:
        classes = remember([Class(k + 1) for k in range(start.count)], moments)
    else:
        order, classes = dark_to_bright(moments)
        found = _in_order(found, order)
    fit = modelled(grid, found, features, classes, data, settings)
    fit.model.discovered, fit.details["mode"] = not atlas, "unsupervised"
    if data.bands.flat:
        fit.details["notes"].append("the image is flat, so it is one class")
    elif len(classes) < (wanted or 0):
        fit.details["notes"].append(f"the image supports only {len(classes)} of the {wanted} classes")
    fit.details["notes"] += start.notes
    return fit._replace(objectives=start.objectives)
