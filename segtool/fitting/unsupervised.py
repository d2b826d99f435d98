"""The fit without labels: take out each image's artefacts, denoise, count, start, and run EM."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from segtool.features.bands import paired, spaced, valid_only
from segtool.features.extract import Features
from segtool.features.kinds.density import Density
from segtool.fitting import normalisation
from segtool.fitting.artefacts import Artefacts, on_one_scale
from segtool.fitting.features import automatic, fit_features, separate_textures
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.count import class_objectives, one_class_objective
from segtool.fitting.mixture.em import fit_mixture, maximise, within
from segtool.fitting.mixture.objective import RIVAL, best_count, plausibility
from segtool.fitting.mixture.spatial import Grid, Labelling
from segtool.fitting.mixture.start import MOST_CLASSES, Histogram, first_labels
from segtool.fitting.sample import StandardSample, standard_sample
from segtool.fitting.smoothness import held_out_smoothing, smoothed_as
from segtool.image.classes import Class, dark_to_bright, remember
from segtool.image.moments import Moments
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models.class_model import fit_class_model
from segtool.models.gaussian import Gaussians
from segtool.models.model import Model, log_likelihoods
from segtool.runtime.workers import Workers
from segtool.settings import Settings

NEEDLESS = 0.4  # what a class adds to the objective when it only splits noise; on a continuum of tones it adds less


class Unsupervised(NamedTuple):
    fit: Fit
    artefacts: list[Artefacts]
    data: StandardSample  # of the corrected scenes


def modelled(
    grid: Grid, found: Labelling, features: Features, classes: list[Class], data: StandardSample, settings: Settings
) -> Fit:
    """The model of a finished labelling."""
    labels, gaussians, converged = found
    points, kind = grid.planes.reshape(len(grid.planes), -1), settings.class_model or "gaussian"
    own = (
        gaussians if kind == "gaussian" else fit_class_model(kind, points, labels.ravel(), len(classes), settings.seed)
    )
    structure = grid.structure(moments := grid.moments(labels, len(classes)))
    model = smoothed_as(grid, structure, Model(features, own, classes, band_names=data.band_names))
    some = paired(valid_only(grid.bands(), grid.valid), labels[grid.valid])
    model.reference = normalisation.reference_of(*some, classes, normalisation.profiles_of(data.sample))
    details = {
        "class_model": kind,
        "converged": converged,
        "stopped": "the labels settled" if converged else "the labels were still changing",
        "notes": [] if converged else ["the fit did not converge, so the classes' limits are uncertain"],
        "misfit": grid.misfit(labels, gaussians),
        "used": {"structure": structure},
    }
    return Fit(model, details, structure, within(moments) / len(points))


def _count_notes(data: StandardSample, objectives: np.ndarray, count: int, wanted: int | None) -> list[str]:
    if data.bands.flat:
        return ["the image is flat, so it is one class"]
    if count < (wanted or 0):
        return [f"the image supports only {count} of the {wanted} classes"]
    odds = plausibility(objectives)
    rivals = [k for k in np.flatnonzero(odds > RIVAL) + 1 if k != count and (k == 1 or not wanted)]
    return [f"{k} class{'es fit' if k > 1 else ' fits'} about as well as {count}" for k in rivals]


def find_classes(
    data: StandardSample, settings: Settings, atlas: Sequence[np.ndarray] = (), least_gain: float = np.inf
) -> Fit:
    """`settings.classes` classes, or their `best_count`.

    An `atlas`, as log-priors for each of the sample's windows, names the classes and starts them.
    """
    features = fit_features(data, settings.features or automatic(data, settings.look))
    if settings.classes == 2 and isinstance(stains := features.parts.get("density"), Density):
        stains.unmixing = stains.unmixing[:1]  # two classes are with and without one stain
    grid, wanted, objectives, rival = Grid.of(data.sample, features, data.spacing), settings.classes, np.zeros(1), False
    smooth = separate_textures(grid, features) if grid.windowed else grid.denoised()
    if atlas:
        grid.atlas, count = grid.on_grid(list(atlas)), len(atlas[0])
        both = spaced(valid_only(np.concatenate([smooth, np.exp(grid.atlas)]), grid.valid))
        labels = grid.label(maximise(both[:-count], both[-count:]))
    else:
        objectives = class_objectives(smooth, grid.valid, grid.noise, min(wanted or MOST_CLASSES, MOST_CLASSES))
        pixelwise = data if grid.windowed else grid
        objectives[0] = one_class_objective(pixelwise.planes, pixelwise.valid)
        histogram, best = Histogram.of(smooth, grid.valid), best_count(objectives, least_gain)
        start, rival = first_labels(histogram, wanted if wanted and best > 1 else best)
        grid.mixture = fit_mixture(*histogram, start)
        labels = grid.masked(log_likelihoods(grid.mixture, smooth).argmax(axis=0), count := len(grid.mixture.means))
    grid.smoothing = held_out_smoothing(grid, grid.gaussians(grid.moments(labels, count)))
    found = grid.refine(labels, count)
    moments = Moments.of(grid.bands().reshape(data.bands.count, -1), found.labels.ravel(), count)
    if atlas:
        classes = remember([Class(k + 1) for k in range(count)], moments)
    else:
        order, classes = dark_to_bright(moments)
        renumber = np.full(count + 1, len(order), np.uint16)
        renumber[order] = np.arange(len(order))
        gaussians = Gaussians(*(part[order] for part in astuple(found.classes)))
        found = Labelling(renumber[found.labels], gaussians, found.converged)
    fit = modelled(grid, found, features, classes, data, settings)
    fit.model.discovered = not atlas
    fit.details["mode"] = "unsupervised"
    fit.details["notes"] += [] if atlas else _count_notes(data, objectives, len(classes), wanted)
    fit.details["notes"] += [f"quite another set of {len(classes)} classes fits about as well"] * rival
    return fit._replace(objectives=objectives)


def each_scene(
    work: Callable[[Artefacts], Artefacts], artefacts: Sequence[Artefacts], workers: Workers
) -> list[Artefacts]:
    """Of many scenes, none stays in memory."""
    return list(workers.local.map(lambda each: work(each).released() if len(artefacts) > 1 else work(each), artefacts))


def find_artefacts(scenes: Sequence[Scene], workers: Workers) -> list[Artefacts]:
    return each_scene(lambda each: Artefacts.of(each.scene), list(map(Artefacts, scenes)), workers)


def fit_unsupervised(
    artefacts: list[Artefacts],
    settings: Settings,
    workers: Workers,
    atlas: Callable[[Window], np.ndarray] | None = None,
    least_gain: float = np.inf,
) -> Unsupervised:
    """One set of classes for the scenes, and a bias field for each."""
    textured = {"texture", "pretrained"} & {*(settings.features or ())}  # texture does not go by brightness
    light = settings.light or ("none" if textured else "auto")

    def fit(artefacts: list[Artefacts]) -> Unsupervised:
        artefacts = each_scene(lambda each: each.with_field(light, settings.classes), artefacts, workers)
        artefacts, profiles = on_one_scale(artefacts) if settings.normalise == "image" else (artefacts, [])
        data = standard_sample([each.corrected for each in artefacts], settings, workers)
        fitted = find_classes(data, settings, list(map(atlas, data.sample.windows)) if atlas else [], least_gain)
        reference = fitted.model.reference
        reference = normalisation.normalising(reference, profiles) if reference and profiles else reference
        return Unsupervised(
            fitted._replace(model=replace(fitted.model, light=light, reference=reference)), artefacts, data
        )

    first = fit(artefacts)
    objectives, count = first.fit.objectives, len(first.fit.model.classes)
    spare = count < (settings.classes or 2) or objectives[:count][-1] > objectives.min() + NEEDLESS
    if spare and not atlas and any(each.outliers.specks or each.fill for each in artefacts):
        # A class is going spare, so the outliers are the subject, as stars are, or the padding is a ground.
        return fit(each_scene(Artefacts.as_picture, artefacts, workers))
    return first
