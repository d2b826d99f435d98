"""Fitting one Model to one or many scenes: from labels, or from the pixels alone."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from segtool.classes import Class, dark_to_bright, remember
from segtool.errors import SegtoolError
from segtool.features import look
from segtool.features.bands import Bands
from segtool.features.extract import Features, automatic, fit_features
from segtool.marks import Marks
from segtool.models.classifiers import fit_forest, fit_logistic
from segtool.models.gaussian import Gaussians
from segtool.models.kmeans import nearest
from segtool.models.mixture import fit_mixtures
from segtool.models.model import ClassModel, Model
from segtool.models.moments import Moments
from segtool.sampling import Sample, spread
from segtool.scene import Scene
from segtool.settings import Settings
from segtool.tiles import Window
from segtool.wavelet.discover import STYLES, Canvas, denoised, discover, separate_textures
from segtool.workers import Workers

EXAMPLES = 40_000
CLASSIFIER_TEMPER = 0.4
DENSE_SHARE = 0.5  # labels that cover this much tell the classes' real shares; strokes do not
SHARE_POWER = 0.5  # how much of those shares stays in the evidence


class Survey(NamedTuple):
    """A sample, and what it shows."""

    sample: Sample
    bands: Bands
    kind: str
    spacing: tuple[float, ...]

    @property
    def photograph(self) -> bool:
        return self.kind == look.NATURAL and self.sample.windows[0].shape[0] == 1


class Fit(NamedTuple):
    model: Model
    details: dict[str, Any]


def survey(scenes: Sequence[Scene], settings: Settings, workers: Workers) -> Survey:
    side = 256 if "texture" in (settings.features or ()) else 128
    sample = spread(scenes, np.random.default_rng(settings.seed), workers, side=side)
    if sample.empty:  # one flat class, which no pixel will take
        sample.patches = [p._replace(values=np.zeros(p.values.shape), valid=~p.valid) for p in sample.patches[:1]]
        del sample.windows[1:], sample.sources[1:]
    bands = Bands.fit(sample)
    return Survey(sample, bands, look.classify(sample, bands), scenes[0].spacing)


def _details(mode: str, found: Survey, model: Model, class_model: str, settled: bool = True) -> dict[str, Any]:
    return {
        "mode": mode,
        "look": found.kind,
        "features": list(model.features.kinds),
        "class_model": class_model,
        "converged": settled,
        "stopped": "the labels settled" if settled else "the class models reached their limit of rounds",
    }


def canvas_for(found: Survey, features: Features) -> tuple[Canvas, np.ndarray]:
    """The sample's features, and a steadier copy to cluster."""
    textured = "texture" in features.kinds
    style = "texture" if textured else "scan" if found.kind == look.NATURAL and not found.photograph else found.kind
    canvas = Canvas.of(found.sample, features, STYLES[style], found.spacing)
    if textured:
        return canvas, separate_textures(canvas, features)
    return canvas, denoised(canvas) if found.kind == look.REGIONS else canvas.planes


def _generative(kind: str, canvas: Canvas, labels: np.ndarray, classes: int, rng: np.random.Generator) -> ClassModel:
    if kind == "gaussian":
        return canvas.gaussians(labels, classes)
    return fit_mixtures(canvas.planes.reshape(len(canvas.planes), -1), labels.ravel(), classes, rng, kde=kind == "kde")


def _model_of(canvas: Canvas, features: Features, likelihood: ClassModel, classes: list[Class], found: Survey) -> Model:
    edge_aware = found.photograph and "texture" not in features.kinds
    return Model(features, likelihood, classes, canvas.style.temper / canvas.reduction, canvas.style.levels, edge_aware)


def find_classes(found: Survey, settings: Settings) -> Fit:
    """Unsupervised: `settings.classes` classes, or as many as the data support at `settings.detail`."""
    rng, class_model = np.random.default_rng(settings.seed), settings.class_model or "gaussian"
    kinds = settings.features or automatic(found.kind, found.bands)
    features = fit_features(found.sample, found.bands, kinds, edges=found.photograph)
    canvas, guide = canvas_for(found, features)
    labels, count, settled = discover(canvas, guide, settings.classes, rng, settings.detail**-2)
    order, classes = dark_to_bright(canvas.band_moments(found.sample, labels, count))
    renumber = np.full(count + 1, len(order), np.uint16)
    renumber[order] = np.arange(len(order))
    likelihood = _generative(class_model, canvas, renumber[labels], len(order), rng)
    model = _model_of(canvas, features, likelihood, classes, found)
    model.discovered = True
    details = _details("unsupervised", found, model, class_model, settled)
    if found.bands.flat:
        details["notes"] = ["the image is flat, so it is one class"]
    elif len(order) < (settings.classes or 0):
        details["notes"] = [f"the image supports only {len(order)} of the {settings.classes} classes"]
    return Fit(model, details)


class Examples(NamedTuple):
    points: np.ndarray  # (D, N) features
    values: np.ndarray  # (bands, N)
    labels: np.ndarray


def _label_counts(scene: Scene, marks: Marks, classes: int) -> np.ndarray:
    counts = np.zeros(classes + 1, np.int64)
    for block in scene.blocks():
        if (pins := marks.read(block)).min() < classes:
            counts += np.bincount(pins[scene.read(block).valid], minlength=classes + 1)
    return counts[:classes]


def _block_examples(
    scene: Scene, marks: Marks, features: Features, rates: np.ndarray, seed: int, block: Window
) -> Examples | None:
    pins = marks.read(block)
    if pins.min() >= len(rates):
        return None
    outer = block.grown(features.halo, scene.extent)
    patch, inner = scene.read(outer), block.within(outer)
    chance = np.append(rates, 0)[pins] * patch.valid[inner.slices]
    at = np.nonzero(np.random.default_rng((seed, block.frame, *block.start)).random(pins.shape) < chance)
    z, y, x = (index + start for index, start in zip(at, inner.start, strict=True))
    planes = features.observe(patch).planes
    return Examples(planes[:, z, y // features.reduction, x // features.reduction], patch.values[:, z, y, x], pins[at])


def examples(
    scenes: Sequence[Scene],
    marks: Sequence[Marks],
    features: Features,
    classes: list[Class],
    seed: int,
    workers: Workers,
) -> tuple[Examples, np.ndarray]:
    """A sample of the labelled pixels that favours rare classes, and each class's full count."""

    def release(scene: Scene, labels: Marks) -> None:
        if len(scenes) > 1:
            scene.release()
            labels.scene.release()

    counts, parts = np.zeros(len(classes), np.int64), list[Examples]()
    for scene, labels in zip(scenes, marks, strict=True):
        counts += _label_counts(scene, labels, len(classes))
        release(scene, labels)
    if not counts.all():
        raise SegtoolError(
            f"{classes[counts.argmin()].name} is labelled only on pixels that are left out; label it elsewhere too"
        )
    rates = EXAMPLES * np.sqrt(counts) / np.sqrt(counts).sum() / counts
    for scene, labels in zip(scenes, marks, strict=True):
        parts += filter(
            None, workers.local.map(partial(_block_examples, scene, labels, features, rates, seed), scene.blocks())
        )
        release(scene, labels)
    return Examples(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))), counts


def _learn_gaussians(
    found: Survey, canvas: Canvas, known: Examples, pins: np.ndarray, classes: int
) -> tuple[Gaussians, bool]:
    """EM over the whole sample, with the labelled pixels held at their labels."""
    taught = Moments.of(known.points, known.labels, classes)
    if taught.count.min() >= 20 * len(known.points) or found.kind != look.REGIONS:
        labels = canvas.label(Gaussians.from_moments(taught, canvas.style.pooling), pins)
    else:
        # A few noisy pixels say little of a class; the neighbourhoods around them say more.
        guide = denoised(canvas).reshape(len(canvas.planes), -1)
        around = Moments.of(guide, pins.ravel(), classes)
        centres = np.where(around.count[:, None] > 0, around.mean, taught.mean)
        labels = canvas.masked(np.where(pins.ravel() < classes, pins.ravel(), nearest(guide, centres)[0]), classes)
    labels, settled = canvas.refine(labels, classes, pins)
    learned = canvas.moments(labels, classes)
    # The examples stand in for a class that the sample missed.
    weight = (learned.count < taught.count).astype(float)
    extra = Moments(taught.count * weight, taught.mean, taught.scatter * weight[:, None, None])
    return Gaussians.from_moments(learned.joined(extra), canvas.style.pooling), settled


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
    kinds = settings.features or automatic(found.kind, found.bands, classifier)
    features = fit_features(found.sample, found.bands, kinds, 20 if classifier else 8, edges=found.photograph)
    canvas = None if classifier else canvas_for(found, features)[0]
    known, counts = examples(scenes, marks, features, classes, settings.seed, workers)
    remember(classes, Moments.of(known.values, known.labels, count))
    likelihood: ClassModel
    settled = True
    if class_model == "forest":
        likelihood = forest = fit_forest(known.points, known.labels, count, settings.seed, workers.local.count)
        if counts.sum() > DENSE_SHARE * sum(scene.pixels for scene in scenes):
            forest.class_scale *= (counts / counts.sum()) ** SHARE_POWER
    elif canvas is None:
        likelihood = fit_logistic(known.points, known.labels, count)
    elif class_model == "gaussian":
        step, places = canvas.reduction, zip(found.sample.sources, found.sample.windows, strict=True)
        pins = found.sample.mosaic([marks[i].read(window)[:, ::step, ::step] for i, window in places])
        likelihood, settled = _learn_gaussians(found, canvas, known, canvas.masked(pins, count), count)
    else:
        likelihood = fit_mixtures(
            known.points, known.labels, count, np.random.default_rng(settings.seed), class_model == "kde"
        )
    if canvas is None:
        model = Model(features, likelihood, classes, CLASSIFIER_TEMPER)
    else:
        model = _model_of(canvas, features, likelihood, classes, found)
    return Fit(model, _details("semi-supervised", found, model, class_model, settled))
