"""Fixed classes on the image that they meet: its units, its flaws and, for listed classes, its smoothing."""

from dataclasses import replace

import numpy as np

from segtool.fitting import drift
from segtool.fitting.artefacts import edge_blur
from segtool.fitting.fit import Fit
from segtool.fitting.flaws import Flaws
from segtool.fitting.lighting import Lighting, Lit
from segtool.fitting.misfit import misfit_of
from segtool.fitting.smoothness import smoothed_as, with_held_out_smoothing
from segtool.image.correction import Correction, LightField
from segtool.image.marks import Marks
from segtool.image.scene import Scene
from segtool.models.gaussian import Gaussians
from segtool.models.model import Model, Smoothing
from segtool.settings import Settings

SIGMAS = 5  # from a class's mean, within which a value is explained


def _explained(model: Model, listed: bool) -> np.ndarray:
    if not listed:
        return np.column_stack([model.features.bands.low, model.features.bands.high])
    means, spreads = np.array([entry.mean for entry in model.classes]), drift.class_spreads(model)
    return np.concatenate([means - SIGMAS * spreads, means + SIGMAS * spreads]).T


def with_listed_classes(scene: Scene, model: Model, marks: Marks | None, settings: Settings) -> tuple[Fit, Flaws]:
    """A list gives the classes and no more, so all else is estimated from this image."""
    flaws = Flaws.of(scene, _explained(model, True), marks, len(model.classes))
    if flaws.sample.empty:
        return Fit(model, {}), flaws
    lighting = flaws.lighting(settings.light or "auto")
    solid = lighting if scene.extent[0] == 1 else Lighting(scene, flaws.unlit_sample(), "none")

    def settled(field: LightField | None) -> Lit:
        base = with_held_out_smoothing(solid.labelled(field, model, Smoothing()).grid, model.likelihood).base
        return lighting.refined(lighting.labelled(field, model, base), model)

    guess = lighting.best(lighting.first_guess(), model, Smoothing()).field
    lit = settled(guess)
    if guess and lighting.asked == "auto":  # under heavy noise a guess wins by chance, until the smoothing is right
        lit = min(settled(None), lit, key=lambda each: each.length)
    lit = solid.labelled(lit.field, model, lit.grid.base)
    gaussians = model.likelihood
    assert isinstance(gaussians, Gaussians)
    model = replace(
        smoothed_as(lit.grid, lit.labels, model), edge_blur=edge_blur(lit.grid, lit.labels, gaussians.means)
    )
    details = {"misfit": misfit_of(lit.grid, lit.labels, gaussians), "used": {"grain": lit.grid.residuals.grain}}
    return Fit(model, details), flaws.lit_by(lit.field, lighting)


def with_saved_model(scene: Scene, model: Model, marks: Marks | None, settings: Settings) -> tuple[Fit, Flaws]:
    """A model keeps the smoothing that it was fitted with. One that has no reference is applied just as it stands."""
    if model.reference is None:
        flaws = Flaws(scene)
    else:
        flaws = Flaws.of(
            scene, None if model.reference.normalises else _explained(model, False), marks, len(model.classes)
        )
    if flaws.sample.empty:
        return Fit(model, {}), flaws
    asked = settings.light or model.light
    lighting = None if asked == "none" else flaws.lighting(asked)
    # Uneven light blurs the histograms by which the units are judged, so they are judged without it.
    refinable = isinstance(model.likelihood, Gaussians) and not model.features.halo
    guess = lighting.first_guess(tried=refinable) if lighting else None
    even = flaws.unlit_sample().corrected(Correction(guess))
    flaws.scale, misfit, note = drift.adapt(drift.Profile.of(even), model, settings.normalise)
    if lighting and refinable and not flaws.scale:
        base = Smoothing(model.temper, model.levels, model.reduction)
        guess = lighting.refined(lighting.best(guess, model, base), model).field
    details = {"misfit": misfit, "notes": [note] if note else []}
    return Fit(model, details), flaws.lit_by(guess, lighting) if lighting else flaws
