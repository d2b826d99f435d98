"""wavelet-em: choose the mode, fit what it leaves open, and label under the wavelet prior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segtool.features.extract import natural_tone
from segtool.fitting.scaling import fit_features
from segtool.fitting.survey import survey
from segtool.image.marks import Marks, match_classes
from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window
from segtool.methods.result import Segmentation
from segtool.methods.train import labelled_classes, train
from segtool.models.classifiers import softmax
from segtool.models.model import Model, constrain, known_model
from segtool.models.scores import Scores
from segtool.runtime.workers import Workers
from segtool.settings import Settings
from segtool.wavelet.fast import FastSolver, Solution

ALIGNMENT = 16  # halos are multiples of this, so that feature pyramids line up across blocks


@dataclass
class WaveletLabeller:
    source: Model | Scores
    solver: Any
    marks: Marks | None = None
    nearness: Any = None

    @property
    def halo(self) -> int:
        reach = self.source.halo + self.solver.halo
        return reach + -reach % ALIGNMENT if self.source.halo else reach

    def evidence(self, patch: Patch, outer: Window, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """For `window`, given the pixels of `outer`."""
        source, part = self.source, window.within(outer)
        evidence, conductance = (
            (source.read(window), None) if isinstance(source, Scores) else source.evidence(patch, part)
        )
        if self.nearness:
            evidence = self.nearness.added(evidence, window)
        return constrain(
            evidence, patch.valid[part.slices], self.marks.read(window) if self.marks else None
        ), conductance

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        near = core.grown(self.solver.halo, outer.stop)
        (evidence, conductance), part = self.evidence(patch, outer, near), core.within(near)
        solution = self.solver.solve(evidence, conductance, part, probabilities)
        if solution.probabilities is not None and isinstance(self.source, Model) and self.source.dissent:
            _admit(solution, softmax(evidence[:, *part.slices] / np.float32(self.source.temper)), self.source.dissent)
        return solution


def _admit(solution: Solution, opinion: np.ndarray, share: float) -> None:
    """Mix `opinion` into the probabilities, short of changing any label.

    The prior takes each pixel for fresh evidence, so it is certain of a whole region on which the model is in doubt.
    """
    shares, winner = solution.probabilities, solution.labels[None].astype(np.intp)
    assert shares is not None
    shares += np.float32(share) * (opinion - shares)
    np.put_along_axis(shares, winner, shares.max(axis=0, keepdims=True) + np.float32(1e-4), 0)
    shares /= shares.sum(axis=0)


def _solver(settings: Settings, levels: int, scene: Scene) -> Any:
    if settings.solver == "fast":
        return FastSolver(settings.levels or levels, settings.smoothness, scene.spacing)
    from segtool.wavelet.gem import GemSolver

    # BayesShrink blurs boundaries at coarse levels; a given lambda needs them, or the free coarse band fits the noise.
    levels = 1 + settings.decimated if settings.threshold == "bayesshrink" else 3
    options = {
        name: getattr(settings, name)
        for name in ("decimated", "threshold", "inner", "epsilon", "iterations", "smoothness")
    }
    return GemSolver(settings.wavelet, settings.levels or levels, **options)


def _connect(
    scene: Scene, marks: Marks, labeller: WaveletLabeller | None, settings: Settings, workers: Workers
) -> WaveletLabeller:
    """Add nearness to the strokes. Without a `labeller`, colour mixtures are learned along with it."""
    from segtool.fitting.connected import TEMPER, grow_objects

    found, rng = survey([scene], settings, workers), np.random.default_rng(settings.seed)
    features = fit_features(found, (natural_tone(found.bands),), edges=True)
    if labeller:

        def evidence(window: Window) -> np.ndarray:
            outer = window.grown(labeller.halo, scene.extent)
            return labeller.evidence(scene.read(outer), outer, window)[0]

        return replace(
            labeller, nearness=grow_objects(scene, marks, features, len(labeller.source.classes), evidence, rng)[1]
        )
    classes = labelled_classes([marks], settings)
    mixtures, nearness = grow_objects(scene, marks, features, len(classes), None, rng)
    model = Model(features, mixtures, classes, TEMPER, 3, edge_aware=True)
    return WaveletLabeller(model, _solver(settings, model.levels, scene), marks, nearness)


def segment(
    scene: Scene,
    settings: Settings,
    workers: Workers,
    marks: Marks | None = None,
    scores: Scene | None = None,
    model: Model | None = None,
) -> Segmentation:
    given = isinstance(settings.classes, tuple)
    source = known_model(settings.classes) if given else Scores.of(scores) if scores else model
    details: dict[str, Any] = {"mode": "supervised"}
    if isinstance(source, Model):
        source.check(scene.bands)
        details["features"] = list(source.features.kinds)
    elif source:
        details["notes"] = source.notes
    if source and marks:
        match_classes(marks, source.classes, settings.unlabelled)
    if not source and (not settings.connected or settings.class_model or settings.features):
        source, details, _ = train([scene], [marks] if marks else [], settings, workers)
    labeller = WaveletLabeller(source, _solver(settings, source.levels, scene), marks) if source else None
    if settings.connected and marks:
        labeller = _connect(scene, marks, labeller, settings, workers)
    assert labeller
    fitted = labeller.source if isinstance(labeller.source, Model) else None
    if not source and fitted:
        details = {"mode": "semi-supervised", "features": list(fitted.features.kinds), "class_model": "mixture"}
    return Segmentation(scene, labeller.source.classes, labeller, details, fitted, given)
