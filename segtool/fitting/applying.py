"""Fitting a fixed model to the image that it meets."""

from typing import Any

from segtool.fitting import drift
from segtool.image.correction import Correction
from segtool.image.sample import lattice
from segtool.image.scene import Scene
from segtool.models.model import Model
from segtool.settings import Settings


def apply_model(scene: Scene, model: Model, settings: Settings) -> tuple[Correction, dict[str, Any]]:
    sample = lattice(scene, 2**16)
    if sample.empty:
        return Correction(), {}
    correction, misfit, note = drift.adapt(drift.Profile.of(sample), model, settings.normalise != "none")
    return correction, {"misfit": misfit, "notes": [note] * bool(note)}
