"""Fitting one Model to one or many scenes: from labels, or from the pixels alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segtool.features.extract import Features
from segtool.fitting import look
from segtool.fitting.artefacts import softened
from segtool.fitting.discover import discover
from segtool.fitting.examples import Examples, examples
from segtool.fitting.grid import STYLES, FitGrid, Style
from segtool.fitting.guides import denoised, separate_textures
from segtool.fitting.scaling import automatic, fit_features
from segtool.fitting.survey import Survey
from segtool.image.classes import Class, dark_to_bright, remember
from segtool.image.marks import Marks
from segtool.image.moments import Moments
from segtool.image.scene import Scene
from segtool.models.classifiers import fit_forest, fit_logistic
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import nearest
from segtool.models.mixture import fit_mixtures
from segtool.models.model import ClassModel, Model
from segtool.runtime.workers import Workers
from segtool.settings import Settings

CLASSIFIER_TEMPER = 0.4
DISSENT = 0.4  # see Model
DENSE_SHARE = 0.5  # labels that cover this much tell the classes' real shares; strokes do not
SHARE_POWER = 0.5  # how much of those shares stays in the evidence


class Fit(NamedTuple):
    model: Model
    details: dict[str, Any]
    style: Style = STYLES[look.NATURAL]  # in which its classes were found


def _details(mode: str, found: Survey, model: Model, class_model: str, settled: bool = True) -> dict[str, Any]:
    return {
        "mode": mode,
        "look": found.kind,
        "features": list(model.features.kinds),
        "class_model": class_model,
        "converged": settled,
        "stopped": "the labels settled" if settled else "the class models reached their limit of rounds",
    }


def grid_for(found: Survey, features: Features) -> tuple[FitGrid, np.ndarray]:
    """The sample's features, and a steadier copy to cluster."""
    grid = FitGrid.of(found, features)
    if "texture" in features.kinds:
        return grid, separate_textures(grid, features)
    return grid, denoised(grid) if grid.style.flat else grid.planes


def _generative(kind: str, grid: FitGrid, labels: np.ndarray, classes: int, rng: np.random.Generator) -> ClassModel:
    if kind == "gaussian":
        return grid.gaussians(labels, classes)
    return fit_mixtures(grid.planes.reshape(len(grid.planes), -1), labels.ravel(), classes, rng, kde=kind == "kde")


def _model_of(grid: FitGrid, features: Features, likelihood: ClassModel, classes: list[Class], found: Survey) -> Model:
    edge_aware = found.photograph and "texture" not in features.kinds
    style = grid.style
    return Model(features, likelihood, classes, style.temper, style.levels, edge_aware, 0 if style.flat else DISSENT)


def find_classes(found: Survey, settings: Settings) -> Fit:
    """Unsupervised: `settings.classes` classes, or as many as the data support at `settings.detail`."""
    rng, class_model = np.random.default_rng(settings.seed), settings.class_model or "gaussian"
    kinds = tuple(settings.features or automatic(found))
    features = fit_features(found, kinds, edges=found.photograph)
    grid, guide = grid_for(found, features)
    grid, labels, count, settled = discover(grid, guide, settings.classes, rng, settings.detail**-2)
    order, classes = dark_to_bright(grid.band_moments(labels, count))
    renumber = np.full(count + 1, len(order), np.uint16)
    renumber[order] = np.arange(len(order))
    likelihood = _generative(class_model, grid, renumber[labels], len(order), rng)
    model = replace(_model_of(grid, features, likelihood, classes, found), discovered=True, band_names=found.band_names)
    details = _details("unsupervised", found, model, class_model, settled)
    if found.bands.flat:
        details["notes"] = ["the image is flat, so it is one class"]
    elif len(order) < (settings.classes or 0):
        details["notes"] = [f"the image supports only {len(order)} of the {settings.classes} classes"]
    return Fit(model, details, grid.style)


def _learn_gaussians(grid: FitGrid, known: Examples, pins: np.ndarray, classes: int) -> tuple[Gaussians, bool]:
    """EM over the whole sample, with the labelled pixels held at their labels."""
    taught = Moments.of(known.points, known.labels, classes)
    if taught.count.min() >= 20 * len(known.points) or not grid.style.flat:
        labels = grid.label(Gaussians.from_moments(taught, grid.style.pooling), pins)
    else:
        # A few noisy pixels say little of a class; the neighbourhoods around them say more.
        guide = denoised(grid).reshape(-1, grid.valid.size)
        around = Moments.of(guide, pins.ravel(), classes)
        centres, unseen = around.mean, around.count == 0
        centres[unseen, : len(known.points)] = taught.mean[unseen]
        labels = grid.masked(np.where(pins.ravel() < classes, pins.ravel(), nearest(guide, centres)[0]), classes)
    if grid.style.flat:
        grid = softened(grid, labels, classes)
    labels, settled = grid.refine(labels, classes, pins)
    learned = grid.moments(labels, classes)
    # The examples stand in for a class that the sample missed.
    weight = (learned.count < taught.count).astype(float)
    extra = Moments(taught.count * weight, taught.mean, taught.scatter * weight[:, None, None])
    return Gaussians.from_moments(learned.joined(extra), grid.style.pooling), settled


def learn_from_labels(
    scenes: Sequence[Scene],
    marks: Sequence[Marks],
    classes: list[Class],
    found: Survey,
    settings: Settings,
    workers: Workers,
) -> Fit:
    plain = found.kind == look.REGIONS and not {"texture", "context"} & set(settings.features or ())
    class_model = settings.class_model or ("gaussian" if plain else "forest")
    classifier, count = class_model in ("forest", "logistic"), len(classes)
    kinds = tuple(settings.features or automatic(found, classifier))
    features = fit_features(found, kinds, 20 if classifier else 8, edges=found.photograph)
    grid = None if classifier else grid_for(found, features)[0]
    known, counts = examples(scenes, marks, features, classes, settings.seed, workers)
    remember(classes, Moments.of(known.values, known.labels, count))
    likelihood: ClassModel
    settled = True
    if class_model == "forest":
        likelihood = forest = fit_forest(known.points, known.labels, count, settings.seed, workers.local.count)
        if counts.sum() > DENSE_SHARE * sum(scene.pixels for scene in scenes):
            forest.class_scale *= (counts / counts.sum()) ** SHARE_POWER
    elif grid is None:
        likelihood = fit_logistic(known.points, known.labels, count)
    elif class_model == "gaussian":
        places = zip(found.sample.sources, found.sample.windows, strict=True)
        pins = grid.on_grid([marks[i].read(window) for i, window in places])
        likelihood, settled = _learn_gaussians(grid, known, grid.masked(pins, count), count)
    else:
        likelihood = fit_mixtures(
            known.points, known.labels, count, np.random.default_rng(settings.seed), class_model == "kde"
        )
    if grid is None:
        model = Model(features, likelihood, classes, CLASSIFIER_TEMPER, dissent=DISSENT)
    else:
        model = _model_of(grid, features, likelihood, classes, found)
    model.band_names = found.band_names
    return Fit(model, _details("semi-supervised", found, model, class_model, settled))
