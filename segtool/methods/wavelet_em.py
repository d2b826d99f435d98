"""wavelet-em: take or fit the classes, estimate what they leave open, and label under the wavelet prior."""

from dataclasses import replace

from segtool.fitting import applying
from segtool.fitting.artefacts import Artefacts
from segtool.fitting.fit import Fit
from segtool.fitting.labeller import WaveletLabeller
from segtool.image.annotations import Annotations, match_classes
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.models.atlas import Atlas
from segtool.models.evidence import ATLAS, CLASS_MODEL
from segtool.models.known import known_model
from segtool.models.model import Model
from segtool.models.scores import TEMPER, Scores
from segtool.runtime.workers import Workers
from segtool.settings import Settings
from segtool.wavelet.choice import solver_for


def _fit(
    scene: Scene,
    settings: Settings,
    workers: Workers,
    annotations: Annotations | None,
    model: Model | None,
    atlas: Atlas | None,
) -> tuple[Fit, Artefacts]:
    """The modes that fit classes load their code here, to spare the others' start-up."""
    if fixed := model or (known_model(settings.classes) if settings.fixed_classes else None):
        fixed.check(scene.bands)
        if "pretrained" in fixed.features.kinds:
            from segtool.fitting.pretrained import with_network

            fixed = with_network(fixed, settings) or fixed
        if annotations:
            match_classes(annotations, fixed.classes, settings.unlabelled)
        return (applying.with_saved_model if model else applying.with_listed_classes)(
            scene, fixed, annotations, settings
        )
    if not annotations:
        from segtool.fitting.unsupervised import fit_unsupervised

        fit, (artefacts,), _ = fit_unsupervised([Artefacts.of(scene)], settings, workers, atlas)
        return fit, artefacts
    from segtool.fitting.supervised.from_labels import labelled_classes, learn_from_labels

    fit, (artefacts,) = learn_from_labels(
        [scene], [annotations], labelled_classes([annotations], settings), settings, workers
    )
    return fit, artefacts


def _from_scores(scene: Scene, scores: Scores, annotations: Annotations | None, settings: Settings) -> Segmentation:
    if annotations:
        match_classes(annotations, scores.classes, settings.unlabelled)
    labeller = WaveletLabeller(None, solver_for(settings, scene.spacing), TEMPER, {CLASS_MODEL: scores}, annotations)
    return Segmentation(scene, scores.classes, labeller, {"mode": "supervised", "notes": scores.notes})


def _from_fit(fit: Fit, artefacts: Artefacts, annotations: Annotations | None, settings: Settings) -> Segmentation:
    (model, details, *_), scene = fit.reported(), artefacts.scene
    solver = solver_for(settings, scene.spacing, model.levels, model.reduction)
    labeller = WaveletLabeller(
        model, solver, model.temper, {}, annotations, model.calibration, correction=artefacts.correction
    )
    return Segmentation(
        scene, model.classes, labeller, artefacts.reported(details), model, isinstance(settings.classes, tuple)
    )


def _connected(
    scene: Scene, annotations: Annotations, given: Segmentation | None, settings: Settings, workers: Workers
) -> Segmentation:
    from segtool.fitting.sample import standard_sample
    from segtool.fitting.supervised.connected import LEVELS, connect
    from segtool.fitting.supervised.from_labels import labelled_classes

    data = standard_sample([scene], settings, workers)
    if given and isinstance(given.labeller, WaveletLabeller):
        return replace(given, labeller=connect(scene, annotations, given.classes, data, given.labeller, settings.seed))
    classes = labelled_classes([annotations], settings)
    labeller = connect(scene, annotations, classes, data, None, settings.seed)
    labeller.solver = solver_for(settings, scene.spacing, LEVELS)
    assert labeller.model
    fit = Fit(labeller.model, {"mode": "semi-supervised", "class_model": "mixture"}).reported()
    return Segmentation(scene, classes, labeller, fit.details, fit.model)


def segment(
    scene: Scene,
    settings: Settings,
    workers: Workers,
    annotations: Annotations | None = None,
    scores: Scene | None = None,
    model: Model | None = None,
    priors: Scene | None = None,
) -> Segmentation:
    atlas = Atlas(Scores.of(priors)) if priors else None
    if atlas and isinstance(settings.classes, int):
        atlas.check(settings.classes)
    if scores:
        fitted = _from_scores(scene, Scores.of(scores), annotations, settings)
    elif settings.connected and not (settings.fixed_classes or settings.class_model or settings.features):
        fitted = None  # its colours are learned along with its objects
    else:
        fitted = _from_fit(*_fit(scene, settings, workers, annotations, model, atlas), annotations, settings)
    if settings.connected and annotations:
        fitted = _connected(scene, annotations, fitted, settings, workers)
    assert fitted and isinstance(fitted.labeller, WaveletLabeller)
    if atlas:
        atlas.check(len(fitted.classes))
        fitted.labeller.terms[ATLAS] = atlas
    return fitted
