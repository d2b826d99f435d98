"""Learning from labels: they choose the units, the features, the class model, the smoothing and the calibration."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from segtool.features.extract import Features, natural_tone
from segtool.fitting import drift
from segtool.fitting.examples import Examples, Labelled, gather, image_of, locate
from segtool.fitting.fit import Fit
from segtool.fitting.folds import FOLDS, Folds, deal
from segtool.fitting.scaling import fit_features
from segtool.fitting.selection import Candidate, Kinds, Learner, choose_members
from segtool.fitting.survey import Survey
from segtool.fitting.validation import LADDER, USUAL, Validation, class_shares, held_out, validate
from segtool.image.classes import Class, remember
from segtool.image.marks import Marks
from segtool.image.moments import Moments
from segtool.image.sample import lattice
from segtool.image.scene import Scene
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel
from segtool.models.model import Model
from segtool.runtime.workers import Workers
from segtool.settings import Settings

SURROUNDINGS = ("detail", "context")  # the kinds of feature that are tried beside the tones
COMPONENTS = 20  # of many bands
TREES, VALIDATION_TREES, VALIDATION_EXAMPLES = 24, 12, 15_000
TIE = 0.95  # the plainer of two choices stands unless the other's score is below this share of its own
DENSE_SHARE = 0.5  # labels that cover this much tell the classes' real shares
FAITHFUL = 0.95  # with nothing to leave out, Gaussians stand if they give back this much of each class's labels
UNVALIDATED = LADDER[USUAL], Calibration(0.6, 1.25)


class Trial(NamedTuple):
    candidate: Candidate
    likelihood: ClassModel
    validation: Validation


def _options(features: Features, settings: Settings) -> list[Kinds]:
    """Every subset of the kinds that look around a pixel. Those that the user names stay, but for the network."""
    kinds = tuple(kind for kind, part in features.parts.items() if part.halo)
    named = {*(settings.features or ())} & {*kinds} - {"pretrained"}
    return [own for n in range(len(kinds) + 1) for own in combinations(kinds, n) if named <= {*own}]


def _plane_kinds(features: Features) -> np.ndarray:
    tones = features.only(()).dimensions if features.reduction == 1 else 0
    others = {kind: features.only([kind]).dimensions - tones for kind, part in features.parts.items() if part.halo}
    return np.repeat(["", *others], [tones, *others.values()])


def _folds(examples: Examples, classes: int) -> tuple[Folds, Folds]:
    """By stroke, and by image. Images tell more of how a model travels, where there are several."""
    own = examples.strokes, examples.labels, classes
    return deal("strokes", examples.strokes, *own), deal("images", image_of(examples.strokes), *own)


def _in_best_units(
    scenes: Sequence[Scene],
    marks: Sequence[Marks],
    features: Features,
    where: Labelled,
    learner: Learner,
    settings: Settings,
) -> tuple[Examples, list[drift.Profile]]:
    """The examples, and each image's profile if they are best read each on its own scale."""

    def examples_of(read: Sequence[Scene]) -> Examples:
        return gather(read, marks, features, where, settings.seed, learner.workers)

    absolute = None if settings.normalise == "image" else examples_of(scenes)
    if absolute and (settings.normalise == "none" or not _folds(absolute, learner.classes)[1].usable):
        return absolute, []
    profiles = [drift.Profile.of(lattice(scene, 2**16)) for scene in scenes]
    scales = drift.common_scale(profiles)
    own = examples_of(
        [replace(s, correction=replace(c, light=s.correction.light)) for s, c in zip(scenes, scales, strict=True)]
    )
    if absolute:
        folds, options = _folds(absolute, learner.classes)[1], _options(features, settings)
        plain, normalised = (
            choose_members(learner, settings.class_model or "forest", options, e, folds)[1] for e in (absolute, own)
        )
        if normalised >= TIE * plain:
            return absolute, []
    return own, profiles


def _try(
    learner: Learner,
    candidate: Candidate,
    examples: Examples,
    folds: Folds | None,
    where: Labelled,
    spacing: tuple[float, ...],
) -> Trial:
    columns = learner.columns(candidate.kinds)
    # Few examples give shallow, erratic trees, so more are both cheap and needed.
    trees = int(np.clip(TREES * np.sqrt(4000 / len(examples.labels)), TREES, 4 * TREES))
    likelihood = learner.fit(candidate, examples.points[columns], examples.labels, trees)
    models = (
        learner.without_each_fold(candidate, examples, folds, trees // 2, VALIDATION_EXAMPLES)
        if folds
        else [likelihood]
    )
    held = held_out(models, examples.tiles, columns, folds)
    dense = where.counts if where.counts.sum() > DENSE_SHARE * where.pixels else None
    shares = class_shares(held, likelihood.log_likelihood(examples.unlabelled[columns]), dense)
    return Trial(candidate, likelihood, validate(held, *shares, spacing, learner.workers))


def learn_from_labels(
    scenes: Sequence[Scene],
    marks: Sequence[Marks],
    classes: list[Class],
    found: Survey,
    settings: Settings,
    workers: Workers,
) -> Fit:
    kinds = tuple(settings.features or ())
    if kinds in ((), ("pretrained",)):  # the network joins the candidates, and never replaces them
        kinds = (natural_tone(found.bands), *SURROUNDINGS, *kinds)
    features, where = fit_features(found, kinds, COMPONENTS, edges=True), locate(scenes, marks, classes)
    learner = Learner(_plane_kinds(features), len(classes), settings.seed, workers.local)
    examples, profiles = _in_best_units(scenes, marks, features, where, learner, settings)
    remember(classes, Moments.of(examples.values, examples.labels, len(classes)))

    options, flexible = _options(features, settings), settings.class_model or "forest"
    by_stroke, by_image = _folds(examples, len(classes))
    folds = (
        by_image
        if by_image.usable and by_image.size >= FOLDS and (by_image.judged >= by_stroke.judged).all()
        else by_stroke
        if by_stroke.usable
        else None
    )
    if folds and len(options) > 1:
        candidate = choose_members(learner, flexible, options, examples, by_stroke)[0]
    else:
        candidate = Candidate(flexible, options if flexible == "forest" else options[:1])
    trial = _try(learner, candidate, examples, folds, where, found.spacing)
    if not settings.class_model:
        plain = _try(learner, Candidate("gaussian", options[:1]), examples, folds, where, found.spacing)
        confusion = plain.validation.confusion
        faithful = (np.diag(confusion) >= FAITHFUL * confusion.sum(axis=1)).all()
        if (0.8 * trial.validation.brier + 0.003 >= plain.validation.brier) if folds else faithful:
            trial = plain

    candidate, likelihood, validation = trial
    columns = learner.columns(candidate.kinds)
    smoothing, calibration = (validation.smoothing, validation.calibration) if folds else UNVALIDATED
    model = Model(features.only(candidate.kinds), likelihood, classes, *smoothing, validation.log_shares, calibration)
    labels = np.r_[examples.labels, likelihood.log_likelihood(examples.unlabelled[columns]).argmax(axis=0)]
    within = np.sqrt([np.diagonal(entry.covariance) for entry in classes]).sum(axis=1).max()
    values = np.concatenate([examples.values, examples.unlabelled_values], axis=1)
    whole = np.mean([profile.spread.sum() for profile in profiles] or [1])
    model.reference = drift.reference_of(
        values, labels == np.arange(len(classes))[:, None], profiles, within / max(whole, 1e-300)
    )
    model.band_names = found.band_names
    details: dict[str, Any] = {"mode": "semi-supervised", "class_model": candidate.class_model, "notes": []}
    details["features"] = list(model.features.kinds)
    details["used"] = {
        "blend": ["+".join(member) or "pixel" for member in candidate.members],
        "normalise": "image" if profiles else "none",
        "temper": model.temper,
        "levels": model.levels,
    }
    if folds:
        details["validation"] = validation.described(classes, folds)
        if unjudged := [entry.name for entry, judged in zip(classes, folds.judged, strict=True) if not judged]:
            details["notes"].append(f"too few strokes to judge {', '.join(unjudged)}; paint each in two places")
    else:
        details["notes"].append(
            "too few strokes to leave any out, so the model is a plain one; paint each class in two places"
        )
    return Fit(model, details)
