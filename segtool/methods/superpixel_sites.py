"""Superpixels as sites, with classes that are histograms of colour and texture words."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.features.edges import boundary_odds
from segtool.features.extract import Features, filled, fit_features, natural_tone
from segtool.features.overview import gather, overview, reduction_for
from segtool.features.superpixels import boundaries, superpixels
from segtool.features.survey import Survey
from segtool.features.texture import Bank, texture
from segtool.methods.sites import Sites, prior_from, schedule_from
from segtool.models.histograms import Histograms, Vocabulary
from segtool.models.kmeans import kmeans, thin
from segtool.models.model import Model
from segtool.models.moments import Moments
from segtool.partition import families, graph, kernels
from segtool.partition.chain import MOST_CLASSES, Posterior
from segtool.partition.kernels import Family, Graph, Prior
from segtool.sampling import spread
from segtool.scene import Patch, Scene
from segtool.settings import Settings
from segtool.tiles import Window
from segtool.wavelet.fast import Solution, closeness
from segtool.workers import Workers

WORKING_PIXELS = 320_000  # a larger picture is cut into superpixels at reduced size
LARGEST_PICTURE = 2**26  # a larger scene is fitted on tiles
SUPERPIXELS = 700
SMALLEST_SUPERPIXEL = 25
TONE_WORDS, TEXTURE_WORDS = 32, 24
BANK = Bank(orientations=4, scales=2, window=1.4, details=1)
VOCABULARY_PICTURES = 24
CLUSTERED_REGIONS = 500


class Tuning(NamedTuple):
    tone: float  # independent observations of colour in an average superpixel
    texture: float
    mass: float  # of the base measure
    beta: float  # for a boundary of one superpixel's side, per unit of log-odds against its being real
    log_alpha: float
    lightness: float = 1.0  # its weight beside hue
    softness: tuple[float, float] = (0.0, 0.0)  # of colour and texture words; see Vocabulary.blending


ALONE = Tuning(8.0, 10.0, 70.0, 15.0, 3.0)
# Light differs from picture to picture, so across a collection colours are compared loosely.
TOGETHER = Tuning(16.0, 10.0, 70.0, 12.0, -10.0, lightness=0.5, softness=(0.35, 0.4))
# What a shared class must earn for each picture, or every picture would keep classes of its own.
CLASS_PRICE = 450.0
FULL_PRICE_PICTURES = 50  # beyond these the price grows as a root, so a large collection gets more classes


class Recipe(NamedTuple):
    features: Features
    vocabularies: list[Vocabulary]
    blending: np.ndarray
    family: Family
    tuning: Tuning
    prior: Prior
    temper: float | None


class View(NamedTuple):
    """A frame at working size."""

    tones: np.ndarray
    valid: np.ndarray
    texture: np.ndarray | None  # at half that
    factor: int


class Picture(NamedTuple):
    """All that is kept of a frame while the chain runs."""

    sites: Graph
    regions: np.ndarray  # each site's region, from merging within the picture
    areas: np.ndarray
    means: np.ndarray  # (bands, sites)
    packed: bytes  # each working pixel's site
    shape: tuple[int, ...]
    factor: int


def _view(features: Features, scene: Scene, frame: int) -> View:
    factor = max(features.bank.zoom, reduction_for(scene, WORKING_PIXELS))
    tones, valid = overview(scene, frame, features, factor)
    return View(tones, valid, texture(tones[:1], features.bank) if "texture" in features.kinds else None, factor)


def _word_sample(view: View, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    planes = [(view.tones, view.valid)] + ([] if view.texture is None else [(view.texture, view.valid[:, ::2, ::2])])
    return [
        thin(valid_only(*pair) if pair[1].any() else pair[0].reshape(len(pair[0]), -1), count, rng) for pair in planes
    ]


def _sample_frame(features: Features, seed: int, count: int, place: tuple[Scene, int]) -> list[np.ndarray]:
    points = _word_sample(_view(features, *place), count, np.random.default_rng(seed))
    place[0].release()
    return points


def _describe(recipe: Recipe, scene: Scene, frame: int, view: View) -> Picture:
    tuning, near = recipe.tuning, closeness(view.valid.shape, (scene.spacing[0] / view.factor, *scene.spacing[1:]))
    area = max(int(view.valid.sum()), 1)
    wanted = int(np.clip(area // SMALLEST_SUPERPIXEL, 1, SUPERPIXELS))
    index, count = superpixels(filters.blur(view.tones[:3], 0.7), view.valid | ~view.valid.any(), wanted, near)
    inside, histograms = index >= 0, {}
    own = index[inside].astype(np.intp)
    for vocabulary in recipe.vocabularies:
        planes = view.texture if vocabulary.first else view.tones
        assert planes is not None
        words = vocabulary.words(planes.reshape(len(planes), -1)).reshape(planes.shape[1:])
        if vocabulary.first:
            words = words.repeat(2, axis=1).repeat(2, axis=2)[:, : index.shape[1], : index.shape[2]]
        size = len(vocabulary.centres)
        histograms[bool(vocabulary.first)] = np.bincount(own * size + words[inside], minlength=count * size).reshape(
            count, size
        )
    worth = {False: tuning.tone, True: tuning.texture}
    scale = {key: recipe.temper * view.factor**2 if recipe.temper else worth[key] * wanted / area for key in histograms}
    statistics = np.concatenate([counts * scale[key] for key, counts in histograms.items()], axis=1) @ recipe.blending

    contacts, weights = boundaries(index, count), np.zeros(0)
    if contacts[0].size:
        odds = boundary_odds(view.tones, index, contacts, histograms.get(False), histograms.get(True))
        face = (area / wanted) ** (2 / 3 if len(index) > 1 else 1 / 2)
        weights = tuning.beta * np.bincount(contacts[2]) / face * 0.5 * np.logaddexp(0, -2 * (odds + 0.7))
    sites, prior = graph.from_pairs(contacts[0], weights, statistics), recipe.prior
    touching = graph.touching(sites, np.arange(count), count)
    owners = kernels.merge_greedily(
        recipe.family,
        statistics.copy(),
        np.ones(count),
        touching,
        prior.log_alpha,
        prior.size_weight,
        0,
        MOST_CLASSES // 2,
    )
    values = gather(
        scene, frame, lambda block: np.where(*scene.read(block)[::-1], np.nan)[..., :: view.factor, :: view.factor]
    )[:, inside]
    known = np.isfinite(values[0])
    areas = np.bincount(own[known], minlength=count)
    means = np.array([np.bincount(own[known], band[known], count) for band in values]) / np.maximum(areas, 1)
    regions = np.unique(owners, return_inverse=True)[1]
    return Picture(
        sites,
        regions,
        areas * view.factor**2,
        means,
        zlib.compress(index.astype(np.int16).data, 1),
        index.shape,
        view.factor,
    )


def _describe_frame(recipe: Recipe, place: tuple[Scene, int]) -> Picture:
    picture = _describe(recipe, *place, _view(recipe.features, *place))
    place[0].release()
    return picture


@dataclass
class SampledSuperpixels:
    """Each frame's packed sites, their shape and reduction, and the sites' probabilities."""

    frames: list[tuple[bytes, tuple[int, ...], int, np.ndarray]]
    features: Features

    @property
    def halo(self) -> int:
        return 0 if self.frames[0][2] == 1 else self.frames[0][2]

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        packed, shape, factor, shares = self.frames[core.frame]
        (z, y, x), (_, bottom, right) = outer.start, outer.stop
        index = np.frombuffer(zlib.decompress(packed), np.int16).reshape(shape)
        index = index[z : outer.stop[0], y // factor : -(-bottom // factor), x // factor : -(-right // factor)]
        if factor > 1:
            index = _snapped(index, filled(self.features.tones(patch)[:3], patch.valid), factor)
        index = index[core.within(outer).slices]
        return Solution(
            shares.argmax(axis=1).take(index),
            np.ascontiguousarray(shares.T).take(index, axis=1) if probabilities else None,
            True,
        )


def _snapped(index: np.ndarray, tones: np.ndarray, factor: int) -> np.ndarray:
    """Each full-size pixel takes the site of the nearby working pixel that it most resembles."""
    small, (height, width) = filters.shrink(tones, factor), tones.shape[2:]
    best, least = np.zeros(tones.shape[1:], np.int16), np.full(tones.shape[1:], np.inf, np.float32)
    centres = [(np.arange(n, dtype=np.float32) + 0.5) / factor - 0.5 for n in (height, width)]
    for step in np.ndindex(2, 2):
        rows, columns = (
            np.clip(np.floor(at).astype(int) + d, 0, n - 1)
            for at, d, n in zip(centres, step, index.shape[1:], strict=True)
        )
        site = index.take(rows, axis=1).take(columns, axis=2)
        gap = tones - small.take(rows, axis=2).take(columns, axis=3)
        apart = ((rows - centres[0]) ** 2)[:, None] + (columns - centres[1]) ** 2
        cost = np.where(site < 0, np.inf, (gap * gap).sum(axis=0) + 0.05 * apart.astype(np.float32))
        best, least = np.where(cost < least, site, best), np.minimum(cost, least)
    return best


def _shared_start(pictures: list[Picture], family: Family, prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """Cluster the pictures' regions into classes: a few hundred by merging, and the rest one at a time."""
    parts = np.concatenate([graph.totals(p.sites.statistics, p.regions, p.regions.max() + 1) for p in pictures])
    # Regions are drawn in proportion to their size, so slivers do not crowd out the rest.
    chosen, rest = np.split(np.argsort(rng.exponential(size=len(parts)) / parts.sum(axis=1)), [CLUSTERED_REGIONS])
    price, count = prior.log_alpha if prior.seating == kernels.OWN_CLASS else prior.log_gamma, len(chosen)
    share = parts[chosen].sum() / parts.sum()
    owners = kernels.merge_greedily(
        family, parts[chosen], np.ones(count), np.zeros((count, count)), price * share, 1.0, count, MOST_CLASSES // 2
    )
    classes = np.zeros(len(parts), np.int64)
    classes[chosen] = np.unique(owners, return_inverse=True)[1]
    totals, tables = (
        graph.totals(parts[chosen], classes[chosen], MOST_CLASSES),
        np.bincount(classes[chosen], minlength=MOST_CLASSES),
    )
    classes[rest] = kernels.join_classes(family, totals, tables, parts[rest], price)
    firsts = np.cumsum([0, *(p.regions.max() + 1 for p in pictures)])
    return np.concatenate([classes[first + p.regions] for first, p in zip(firsts, pictures, strict=False)])


def _dispersed_start(sites: Graph, family: Family, prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """For further chains: merging under randomly reweighted evidence."""
    count = len(sites.statistics)
    statistics, touching = (
        sites.statistics * rng.lognormal(0, 0.5, (count, 1)),
        graph.touching(sites, np.arange(count), count),
    )
    owners = kernels.merge_greedily(
        family, statistics, np.ones(count), touching, prior.log_alpha, prior.size_weight, 0, MOST_CLASSES // 2
    )
    return np.unique(owners, return_inverse=True)[1]


def superpixel_sites(
    scenes: Sequence[Scene], groups: Sequence[int] | None, found: Survey, settings: Settings, workers: Workers
) -> Sites:
    """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
    rng = np.random.default_rng(settings.seed)
    complete = max(math.prod(scene.extent) for scene in scenes) <= LARGEST_PICTURE
    sources = [i for i, scene in enumerate(scenes) for _ in range(scene.frames)]
    places = [(scene, frame) for scene in scenes for frame in range(scene.frames)]
    if not complete:
        tiles = spread(scenes, rng, workers, 2**22, 512)
        sources = tiles.sources
        places = [(Scene(p.values, "CZYX", found.spacing, masks=[Scene(p.valid, "ZYX")]), 0) for p in tiles.patches]

    asked = settings.features or (natural_tone(found.bands), "texture")
    tone = tuple(kind for kind in asked if kind not in ("texture", "context"))
    kinds = (*(tone or [natural_tone(found.bands)]), *(kind for kind in asked if kind == "texture"))
    zoom = int(np.sort([reduction_for(scene, WORKING_PIXELS) for scene, _ in places])[0])
    features = replace(fit_features(found, kinds), bank=replace(BANK, zoom=zoom))
    view = _view(features, *places[0]) if len(places) == 1 else None
    if view:
        samples = [_word_sample(view, 4000, rng)]
    else:
        some = places[:: -(-len(places) // VOCABULARY_PICTURES)]
        samples = list(workers.map(partial(_sample_frame, features, settings.seed, 12_000 // len(some)), some))

    tuning = ALONE if len(places) == 1 else TOGETHER
    beta = tuning.beta if settings.beta is None else settings.beta
    tuning = tuning._replace(tone=tuning.tone * settings.detail, texture=tuning.texture * settings.detail, beta=beta)
    vocabularies, blends, masses, first = [], [], [], 0
    for column, size in zip(zip(*samples, strict=True), (TONE_WORDS, TEXTURE_WORDS), strict=False):
        points = np.concatenate(column, axis=1)
        if first or tone or "texture" not in kinds:
            scales = np.ones(len(points), np.float32)
            scales[0] = tuning.lightness if kinds[0] == "colour" and not first else 1
            vocabularies.append(Vocabulary(first, kmeans(points * scales[:, None], size, rng, rounds=6), scales))
            blends.append(vocabularies[-1].blending(tuning.softness[bool(first)]))
            counts = np.bincount(vocabularies[-1].words(points), minlength=len(vocabularies[-1].centres)) + 1
            masses.append(tuning.mass * counts @ blends[-1] / counts.sum())
        first += len(points)
    family = families.dirichlet_multinomial(*masses)
    price = CLASS_PRICE * min(len(places), math.sqrt(FULL_PRICE_PICTURES * len(places))) * (len(places) > 1)
    price *= min(
        float(np.mean([math.prod(scene.extent) for scene, _ in places])) / SMALLEST_SUPERPIXEL / SUPERPIXELS, 1
    )
    prior = prior_from(settings, groups is not None, tuning.log_alpha, -price, 1.0)
    blending = np.zeros((len(family.base),) * 2)
    for start, blend in zip(family.spans, blends, strict=False):
        blending[start : start + len(blend), start : start + len(blend)] = blend
    recipe = Recipe(features, vocabularies, blending, family, tuning, prior, settings.temper)
    pictures = (
        [_describe(recipe, *places[0], view)] if view else list(workers.map(partial(_describe_frame, recipe), places))
    )

    bounds = np.cumsum([0, *(len(picture.regions) for picture in pictures)])
    sites = graph.concatenate([picture.sites for picture in pictures], [groups[i] if groups else 0 for i in sources])
    if view:
        starts = [
            pictures[0].regions,
            *(_dispersed_start(sites, family, prior, rng) for _ in range(settings.chains - 1)),
        ]
    else:
        starts = [_shared_start(pictures, family, prior, rng) for _ in range(settings.chains)]
    pictures = [picture._replace(sites=sites) for picture in pictures]  # frees their own copies

    def band_moments(labels: np.ndarray, classes: int) -> Moments:
        pieces = zip(pictures, np.split(labels, bounds[1:-1]), strict=True)
        return reduce(
            Moments.joined,
            (Moments.weighted(p.means, (own == np.arange(classes)[:, None]) * p.areas) for p, own in pieces),
        )

    def model(labels: np.ndarray, classes: list[Any]) -> Model:
        counts = np.split(
            graph.totals(sites.statistics, labels, len(classes)) + family.base, family.spans[1:-1], axis=1
        )
        log_shares = np.concatenate([np.log(words / words.sum(axis=1, keepdims=True)) for words in counts], axis=1)
        return Model(features, Histograms(vocabularies, log_shares @ blending.T), classes, 0.05, 4)

    def labeller(own: list[int], shares: list[np.ndarray]) -> SampledSuperpixels:
        kept = (pictures[piece] for piece in own)
        return SampledSuperpixels(
            [(p.packed, p.shape, p.factor, part) for p, part in zip(kept, shares, strict=True)], features
        )

    schedule = schedule_from(settings, bounds[-1], (0, 0.05, 0.3), 60 if view else 36)
    used = {"features": list(asked), "beta": beta, "superpixels": int(bounds[-1])}
    return Sites(
        Posterior(sites, family, prior),
        starts,
        schedule,
        1,
        sources,
        bounds,
        complete,
        band_moments,
        model,
        labeller,
        used,
    )
