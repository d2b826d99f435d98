"""Superpixels as sites, with classes that are histograms of colour and texture words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from segtool.features.bands import valid_only
from segtool.features.extract import Features, natural_tone
from segtool.features.kinds.texture import Texture
from segtool.features.overview import reduction_for
from segtool.fitting.scaling import fit_features
from segtool.fitting.sites.protocol import prior_from, schedule_from
from segtool.fitting.sites.superpixel_graph import (
    SMALLEST_SUPERPIXEL,
    SUPERPIXELS,
    WORKING_PIXELS,
    Codebook,
    Picture,
    View,
    describe,
    view_of,
)
from segtool.fitting.sites.superpixel_labels import SampledSuperpixels
from segtool.fitting.spread import spread
from segtool.fitting.survey import Survey
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.image.sample import mosaic
from segtool.image.scene import Scene
from segtool.models.histograms import Histograms, Vocabulary
from segtool.models.kmeans import kmeans, thin
from segtool.models.model import Model
from segtool.partition import families, graph, starts
from segtool.partition.chain import Posterior
from segtool.partition.kernels.state import Prior
from segtool.runtime.workers import Workers
from segtool.settings import Settings

LARGEST_PICTURE = 2**26  # a larger scene is fitted on tiles
TONE_WORDS, TEXTURE_WORDS = 32, 24
BANK = Texture(orientations=4, scales=2, window=1.4, details=1)
VOCABULARY_PICTURES = 24
SOFTENING_STEPS = 100  # the posterior takes the histograms at their word, and is far surer than it is right

Place = tuple[Scene, int]  # a frame of a scene


class Tuning(NamedTuple):
    sample_size: tuple[float, float]  # independent observations of colour and of texture in an average superpixel
    mass: float  # of the base measure
    beta: float  # for a boundary of one superpixel's side, per unit of log-odds against its being real
    log_alpha: float
    lightness: float = 1.0  # its weight beside hue
    softness: tuple[float, float] = (0.0, 0.0)  # of colour and texture words; see Vocabulary.blending


ALONE = Tuning((8.0, 10.0), 50.0, 35.0, 30.0)
# Light differs from picture to picture, so across a collection colours are compared loosely.
TOGETHER = Tuning((16.0, 10.0), 70.0, 12.0, -10.0, lightness=0.5, softness=(0.35, 0.55))
# What a shared class must earn for each picture, or every picture would keep classes of its own.
CLASS_PENALTY = 450.0
FULL_PENALTY_PICTURES = 50  # beyond these the penalty grows as a root, so a large collection gets more classes


def _word_sample(view: View, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    planes = [(view.tones, view.valid)] + ([] if view.texture is None else [(view.texture, view.valid[:, ::2, ::2])])
    return [
        thin(valid_only(*pair) if pair[1].any() else pair[0].reshape(len(pair[0]), -1), count, rng) for pair in planes
    ]


def _sample_frame(features: Features, seed: int, count: int, place: Place) -> list[np.ndarray]:
    points = _word_sample(view_of(features, *place), count, np.random.default_rng(seed))
    place[0].release()
    return points


def _pooled_sample(
    features: Features, places: list[Place], found: Survey, seed: int, rng: np.random.Generator, workers: Workers
) -> list[np.ndarray]:
    some = places[:: -(-len(places) // VOCABULARY_PICTURES)]
    drawn = workers.map(partial(_sample_frame, features, seed, 12_000 // len(some)), some)
    tones, *texture = (np.concatenate(column, axis=1) for column in zip(*drawn, strict=True))
    # The survey's tiles were chosen for what is rare, which would otherwise get no word.
    rare = mosaic([features.tones(patch) for patch in found.sample.patches])
    return [np.concatenate([tones, thin(valid_only(rare, found.valid), 4000, rng)], axis=1), *texture]


def _describe_frame(codebook: Codebook, place: Place) -> Picture:
    picture = describe(codebook, *place, view_of(codebook.features, *place))
    place[0].release()
    return picture


def _features(found: Survey, places: list[Place], asked: Sequence[str]) -> Features:
    tone = tuple(kind for kind in asked if kind not in ("texture", "context", "detail")) or (natural_tone(found.bands),)
    zoom = min(reduction_for(scene, WORKING_PIXELS) for scene, _ in places)
    features = fit_features(found, tone)
    return replace(
        features, parts=features.parts | ({"texture": replace(BANK, zoom=zoom)} if "texture" in asked else {})
    )


def _log_alpha(tuning: Tuning, settings: Settings) -> float:
    """A reward for new classes offsets their boundaries and their histograms, so it shrinks when those count less."""
    boundaries = 1 if settings.beta is None else settings.beta / tuning.beta
    return min(tuning.log_alpha, tuning.log_alpha * min(settings.detail, boundaries))


def _class_penalty(places: list[Place]) -> float:
    pictures = min(len(places), math.sqrt(FULL_PENALTY_PICTURES * len(places))) if len(places) > 1 else 0
    pixels = float(np.mean([math.prod(scene.extent) for scene, _ in places]))
    return CLASS_PENALTY * pictures * min(pixels / SMALLEST_SUPERPIXEL / SUPERPIXELS, 1)


def _codebook(
    features: Features,
    samples: list[np.ndarray],
    tuning: Tuning,
    prior: Prior,
    settings: Settings,
    rng: np.random.Generator,
) -> Codebook:
    """`samples` holds points of tone, and then of texture if that is among the features."""
    vocabularies, blends, masses = [], [], []
    kinds = [1] if settings.features == ("texture",) else range(len(samples))
    for kind in kinds:
        points, scales = samples[kind], np.ones(len(samples[kind]), np.float32)
        scales[0] = tuning.lightness if features.kinds[0] == "colour" and not kind else 1
        centres = kmeans(points * scales[:, None], (TONE_WORDS, TEXTURE_WORDS)[kind], rng, rounds=6)
        vocabularies.append(Vocabulary(kind * len(samples[0]), centres, scales))
        blends.append(vocabularies[-1].blending(tuning.softness[kind]))
        counts = np.bincount(vocabularies[-1].words(points), minlength=len(centres)) + 1
        masses.append(tuning.mass * counts @ blends[-1] / counts.sum())
    family = families.dirichlet_multinomial(*masses)
    blending = np.zeros((len(family.base),) * 2)
    for start, blend in zip(family.spans, blends, strict=False):
        blending[start : start + len(blend), start : start + len(blend)] = blend
    sample_size = [tuning.sample_size[kind] * settings.detail for kind in kinds]
    beta = tuning.beta if settings.beta is None else settings.beta
    return Codebook(features, vocabularies, sample_size, blending, family, prior, beta, settings.temper)


class SuperpixelSites:
    kind = "superpixels"

    def __init__(
        self, scenes: Sequence[Scene], groups: Sequence[int] | None, found: Survey, settings: Settings, workers: Workers
    ) -> None:
        """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
        rng = np.random.default_rng(settings.seed)
        self.complete = max(math.prod(scene.extent) for scene in scenes) <= LARGEST_PICTURE
        self.sources = [i for i, scene in enumerate(scenes) for _ in range(scene.frames)]
        places = [(scene, frame) for scene in scenes for frame in range(scene.frames)]
        if not self.complete:
            tiles = spread(scenes, rng, workers, 2**22, 512)
            self.sources = tiles.sources
            places = [(Scene(p.values, "CZYX", found.spacing, masks=[Scene(p.valid, "ZYX")]), 0) for p in tiles.patches]

        asked, alone = settings.features or (natural_tone(found.bands), "texture"), len(places) == 1
        features, tuning = _features(found, places, asked), ALONE if alone else TOGETHER
        prior = prior_from(settings, groups is not None, _log_alpha(tuning, settings), -_class_penalty(places), 1.0)
        if alone:
            view = view_of(features, *places[0])
            self.codebook = _codebook(features, _word_sample(view, 4000, rng), tuning, prior, settings, rng)
            pictures = [describe(self.codebook, *places[0], view)]
        else:
            samples = _pooled_sample(features, places, found, settings.seed, rng, workers)
            self.codebook = _codebook(features, samples, tuning, prior, settings, rng)
            pictures = list(workers.map(partial(_describe_frame, self.codebook), places))

        sites = graph.concatenate([p.sites for p in pictures], [groups[i] if groups else 0 for i in self.sources])
        self.pictures = [picture._replace(sites=sites) for picture in pictures]  # frees their own copies
        self.bounds = np.cumsum([0, *(len(picture.regions) for picture in pictures)])
        self.posterior, regions = Posterior(sites, self.codebook.family, prior), [p.regions for p in pictures]
        if alone:
            self.starts = regions + [starts.dispersed(self.posterior, rng) for _ in range(settings.chains - 1)]
        else:
            self.starts = [starts.shared(self.posterior, regions, rng) for _ in range(settings.chains)]
        self.schedule = schedule_from(settings, self.bounds[-1], (0, 0.05, 0.3), 60 if alone else 36)
        if settings.gamma is None:  # at the default penalty, redrawing whole tables would absorb every rare class
            self.schedule = replace(self.schedule, redraw_every=0)
        if settings.temper is None:
            self.schedule = replace(self.schedule, walk=SOFTENING_STEPS)
        self.smallest = 2 if self.bounds[-1] > 100 else 1
        self.used: dict[str, Any] = {
            "features": list(asked),
            "beta": self.codebook.beta,
            "superpixels": int(self.bounds[-1]),
        }

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        pieces = zip(self.pictures, np.split(labels, self.bounds[1:-1]), strict=True)
        each = (Moments.weighted(p.means, (own == np.arange(classes)[:, None]) * p.areas) for p, own in pieces)
        return reduce(Moments.joined, each)

    def model(self, labels: np.ndarray, classes: list[Class]) -> Model:
        codebook, totals = self.codebook, graph.totals(self.posterior.graph.statistics, labels, len(classes))
        likelihood = Histograms(
            codebook.vocabularies, families.log_shares(codebook.family, totals) @ codebook.blending.T
        )
        return Model(codebook.features, likelihood, classes, temper=0.05, levels=4, discovered=True)

    def labeller(self, pieces: list[int], probabilities: list[np.ndarray]) -> SampledSuperpixels:
        own = zip((self.pictures[piece] for piece in pieces), probabilities, strict=True)
        return SampledSuperpixels([(p.packed, p.shape, p.factor, shares) for p, shares in own], self.codebook.features)
