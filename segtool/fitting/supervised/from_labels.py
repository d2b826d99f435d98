"""Learning from labels: they choose the units, the features, the class model, the smoothing and the calibration."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.features.extract import Features, natural_tone
from segtool.fitting import normalisation
from segtool.fitting.artefacts import Artefacts
from segtool.fitting.features import fit_features
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.noise import is_speckled
from segtool.fitting.sample import StandardSample, standard_sample
from segtool.fitting.supervised.examples import gather, locate
from segtool.fitting.supervised.flat import grow_classes
from segtool.fitting.supervised.folds import FOLDS, Folds, by_image, by_stroke
from segtool.fitting.supervised.preprocessing import Preprocessing, best_preprocessing
from segtool.fitting.supervised.selection import Candidate, Kinds, Learner, choose_members
from segtool.fitting.supervised.trial import try_candidate
from segtool.fitting.supervised.validation import LADDER, USUAL, Validation
from segtool.image.annotations import Annotations, learn_classes
from segtool.image.classes import Class, remember
from segtool.image.moments import Moments
from segtool.image.sample import Sample
from segtool.image.scene import Scene
from segtool.models.calibration import Calibration
from segtool.models.class_model import ClassModel
from segtool.models.model import Model
from segtool.models.reference import Reference
from segtool.runtime.workers import Workers
from segtool.settings import Settings

SURROUNDINGS = ("detail", "context")  # the kinds of feature that are tried beside the tones
COMPONENTS = 20  # of many bands
CLASSIFIERS = ("forest", "logistic")
MOST_FOREST_CLASSES = 100  # its table of votes grows with their square
CLEARLY = 0.8  # strokes keep to the plain middles of their classes, so Gaussians must score this far below a forest
FAITHFUL = 0.95  # with nothing to leave out, Gaussians stand if they give back this much of each class's labels
UNVALIDATED = LADDER[USUAL], Calibration(0.6, 1.25)


def _options(features: Features, settings: Settings) -> list[Kinds]:
    """Every subset of the kinds that look around a pixel. Those that the user names stay, but for the network."""
    kinds = tuple(kind for kind, part in features.parts.items() if part.halo)
    named = {*(settings.features or ())} & {*kinds} - {"pretrained"}
    return [own for n in range(len(kinds) + 1) for own in combinations(kinds, n) if named <= {*own}]


def _plane_kinds(features: Features) -> np.ndarray:
    tones = features.only(()).dimensions if features.reduction == 1 else 0
    others = {kind: features.only([kind]).dimensions - tones for kind, part in features.parts.items() if part.halo}
    return np.repeat(["", *others], [tones, *others.values()])


def labelled_classes(annotations: Sequence[Annotations], settings: Settings, ask: bool = False) -> list[Class]:
    classes = learn_classes(annotations, settings.unlabelled, ask)
    if settings.classes not in (None, len(classes)):
        raise SegtoolError(f"the labels mark {len(classes)} classes but -k asks for {settings.classes}; drop -k")
    return classes


def _reference(
    likelihood: ClassModel, prepared: Preprocessing, columns: np.ndarray, classes: list[Class], data: StandardSample
) -> Reference:
    examples = prepared.examples
    labels = np.r_[examples.labels, likelihood.log_likelihood(examples.unlabelled[columns]).argmax(axis=0)]
    values = np.concatenate([examples.values, examples.unlabelled_values], axis=1)
    reference = normalisation.reference_of(
        values, labels, classes, prepared.profiles or normalisation.profiles_of(data.sample)
    )
    return normalisation.normalising(reference, prepared.profiles) if prepared.profiles else reference


def _validation_folds(strokes: Folds, images: Folds) -> Folds | None:
    """Leaving out one of two images would halve the examples, and judge a far worse model than the one delivered."""
    if images.usable and images.size >= FOLDS and (images.judged >= strokes.judged).all():
        return images
    return strokes if strokes.usable else None


def _judgement(validation: Validation, classes: list[Class], folds: Folds | None) -> dict[str, Any]:
    if not folds:
        return {"notes": ["too few strokes to leave any out, so the model is a plain one; paint each class twice"]}
    unjudged = ", ".join(entry.name for entry, judged in zip(classes, folds.judged, strict=True) if not judged)
    notes = [f"too few strokes to judge {unjudged}; paint each in two places"] if unjudged else []
    return {"validation": validation.described(classes, folds), "notes": notes}


def _features(data: StandardSample, settings: Settings, classes: int) -> Features:
    kinds, tone = tuple(settings.features or ()), "log" if is_speckled(data.sample) else natural_tone(data.bands)
    if classes > MOST_FOREST_CLASSES and settings.class_model == "forest":
        raise SegtoolError(f"a forest serves at most {MOST_FOREST_CLASSES} classes; drop --class-model")
    if kinds in ((), ("pretrained",)):  # the network joins the candidates, and never replaces them
        around = _flexible_model(settings, classes) in CLASSIFIERS
        kinds = (tone, *SURROUNDINGS * around, *kinds)
    return fit_features(data, kinds, COMPONENTS, edges=True)


def _flexible_model(settings: Settings, classes: int) -> str:
    return settings.class_model or ("forest" if classes <= MOST_FOREST_CLASSES else "gaussian")


def _plain_is_better(plain: Validation, flexible: Validation, folds: Folds | None) -> bool:
    if folds:
        return plain.brier <= CLEARLY * flexible.brier + 0.003
    return bool((np.diag(plain.confusion) >= FAITHFUL * plain.confusion.sum(axis=1)).all())


def _flat_classes(
    prepared: Preprocessing,
    sample: Sample,
    annotations: Sequence[Annotations],
    features: Features,
    taught: Moments,
    classes: list[Class],
    settings: Settings,
    workers: Workers,
) -> tuple[Fit, float] | None:
    """Gaussians grown over the unlabelled pixels too, if they leave only noise. No classifier does better then."""
    data = standard_sample([each.corrected for each in prepared.artefacts], settings, workers, sample)
    pins = [annotations[i].read(window) for i, window in zip(data.sample.sources, data.sample.windows, strict=True)]
    return grow_classes(data, features, taught, pins, classes, settings)


def learn_from_labels(
    scenes: Sequence[Scene],
    annotations: Sequence[Annotations],
    classes: list[Class],
    settings: Settings,
    workers: Workers,
) -> tuple[Fit, list[Artefacts]]:
    count, light = len(classes), settings.light or "auto"

    def artefacts_of(image: int) -> Artefacts:
        own = Artefacts.of(scenes[image], None, annotations[image], count).with_field(light, count)
        return own.released() if len(scenes) > 1 else own

    artefacts = list(workers.local.map(artefacts_of, range(len(scenes))))
    data = standard_sample([each.corrected for each in artefacts], settings, workers)
    features, flexible = _features(data, settings, count), _flexible_model(settings, count)
    where, options = locate(scenes, annotations, classes, features), _options(features, settings)
    learner = Learner(_plane_kinds(features), count, settings.seed, workers.local)
    prepared = best_preprocessing(
        artefacts,
        lambda read: gather([each.corrected for each in read], annotations, features, where, settings.seed, workers),
        lambda examples, folds: choose_members(learner, flexible, options, examples, folds)[1],
        count,
        settings,
    )
    examples, strokes = prepared.examples, by_stroke(prepared.examples, count)
    remember(classes, Moments.of(examples.values, examples.labels, count))

    folds = _validation_folds(strokes, by_image(examples, count))
    candidate = Candidate(flexible, options if flexible == "forest" else options[:1])
    if folds and len(options) > 1:
        candidate = choose_members(learner, flexible, options, examples, strokes)[0]
    trial, flat = try_candidate(learner, candidate, examples, folds, where, data.spacing), None
    if settings.class_model in (None, "gaussian"):
        gaussians = Candidate("gaussian", options[:1])
        plain = (
            trial if flexible == "gaussian" else try_candidate(learner, gaussians, examples, folds, where, data.spacing)
        )
        better = plain is trial or _plain_is_better(plain.validation, trial.validation, folds)
        near = plain.validation.brier <= 2 * trial.validation.brier + 0.1 or not folds
        # Features that look around a pixel never leave mere noise.
        if not options[0]:
            taught = Moments.of(examples.points[learner.columns(options[0])], examples.labels, count)
            grown = _flat_classes(
                prepared, data.sample, annotations, features.only(()), taught, classes, settings, workers
            )
            flat = grown[0] if grown and (better or near or grown[1] >= trial.validation.recall) else None
        trial = plain if better or flat else trial

    candidate, likelihood, validation = trial
    smoothing, calibration = (validation.smoothing, validation.calibration) if folds else UNVALIDATED
    model = Model(features.only(candidate.kinds), likelihood, classes, *smoothing, validation.log_shares, calibration)
    model, details, *_ = flat or Fit(model, {})
    model.reference = _reference(likelihood, prepared, learner.columns(candidate.kinds), classes, data)
    model.band_names = data.band_names
    model.light = light if flat or settings.light or any(each.light for each in prepared.artefacts) else "none"
    details |= {"mode": "semi-supervised", "class_model": candidate.class_model} | _judgement(
        validation, classes, folds
    )
    if len(candidate.members) > 1:
        details["used"] = {"blend": ["+".join(member) or "pixel" for member in candidate.members]}
    return Fit(model, details), prepared.artefacts
