"""Fixed classes on the image that they meet: its units, its artefacts and, for listed classes, its smoothing."""

import numpy as np

from segtool.fitting import normalisation
from segtool.fitting.artefacts import Artefacts
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.spatial import Grid
from segtool.fitting.smoothness import held_out_smoothing, smoothed_as
from segtool.image.annotations import Annotations
from segtool.image.scene import Scene
from segtool.models.gaussian import Gaussians
from segtool.models.model import Model
from segtool.settings import Settings

SIGMAS = 5  # from a class's mean, within which a value is explained


def _brightness(model: Model) -> np.ndarray:
    return np.array([np.mean(entry.mean) for entry in model.classes])


def with_listed_classes(
    scene: Scene, model: Model, annotations: Annotations | None, settings: Settings
) -> tuple[Fit, Artefacts]:
    """A list gives the classes and no more, so all else is estimated from this image."""
    means, spreads = np.array([entry.mean for entry in model.classes]), normalisation.class_spreads(model)
    explained = np.concatenate([means - SIGMAS * spreads, means + SIGMAS * spreads]).T
    artefacts = Artefacts.of(scene, explained, annotations, len(means))
    if artefacts.sample.empty:
        return Fit(model, {}), artefacts
    artefacts = artefacts.with_field(settings.light or "auto", len(means), _brightness(model))
    grid = Grid.of(artefacts.sample.corrected(artefacts.correction), model.features, scene.spacing)
    assert isinstance(model.likelihood, Gaussians)
    grid.smoothing = held_out_smoothing(grid, model.likelihood)
    labels = grid.label(model.likelihood)
    structure = grid.structure(grid.moments(labels, len(means)))
    details = {"misfit": grid.misfit(labels, model.likelihood), "used": {"structure": structure}}
    return Fit(smoothed_as(grid, structure, model), details), artefacts


def with_saved_model(
    scene: Scene, model: Model, annotations: Annotations | None, settings: Settings
) -> tuple[Fit, Artefacts]:
    """A model keeps the smoothing that it was fitted with. One that has no reference is applied just as it stands."""
    bands, count = model.features.bands, len(model.classes)
    absolute = bool(model.reference and not model.reference.normalises and settings.normalise != "image")
    explained = np.column_stack([bands.low, bands.high]) if absolute else None
    artefacts = Artefacts.of(scene, explained, annotations, count) if model.reference else Artefacts(scene)
    if artefacts.sample.empty:
        return Fit(model, {}), artefacts
    flat = absolute and isinstance(model.likelihood, Gaussians) and not model.features.halo
    artefacts = artefacts.with_field(settings.light or model.light, count, _brightness(model) if flat else None)
    profile = normalisation.Profile.of(artefacts.sample.corrected(artefacts.correction))
    artefacts.scale, misfit, note = normalisation.adapt(profile, model, settings.normalise)
    return Fit(model, {"misfit": misfit, "notes": [note] if note else []}), artefacts
