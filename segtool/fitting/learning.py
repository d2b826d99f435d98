"""Fitting one Model to one or many scenes: from labels, or from the pixels alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from segtool.features.extract import Features
from segtool.fitting.discover import discover
from segtool.fitting.fit import Fit
from segtool.fitting.grid import FitGrid
from segtool.fitting.guides import denoised, separate_textures
from segtool.fitting.scaling import automatic, fit_features
from segtool.fitting.survey import Survey
from segtool.image.classes import Class, dark_to_bright
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel, fit_class_model
from segtool.models.model import Model
from segtool.settings import Settings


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
    return fit_class_model(
        kind, grid.planes.reshape(len(grid.planes), -1), labels.ravel(), classes, int(rng.integers(2**31))
    )


def _model_of(grid: FitGrid, features: Features, likelihood: ClassModel, classes: list[Class], found: Survey) -> Model:
    edge_aware = found.photograph and "texture" not in features.kinds
    style = grid.style
    return Model(
        features,
        likelihood,
        classes,
        style.temper,
        style.levels,
        1,
        "gradient" if edge_aware else "none",
        calibration=Calibration(0 if style.flat else 0.4),
    )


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
