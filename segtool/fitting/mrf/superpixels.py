"""Superpixels as sites, with classes that are histograms of colour and texture words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from segtool.features.extract import Features, natural_tone
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.kinds.texture import Texture
from segtool.features.overview import reduction_for
from segtool.fitting.features import fit_features
from segtool.fitting.mrf.codebook import WORKING_PIXELS, view_of
from segtool.fitting.mrf.protocol import prior_from, schedule_from
from segtool.fitting.mrf.regions import LOG_GAMMA, TOGETHER, describe_collection
from segtool.fitting.mrf.superpixel_graph import Place, describe_alone, log_alpha, tuning_for
from segtool.fitting.mrf.superpixel_labels import SampledSuperpixels
from segtool.fitting.pretrained import WHOLE
from segtool.fitting.sample import StandardSample, spread
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.image.scene import Scene
from segtool.models.histograms import Histograms
from segtool.models.kmeans import kmeans, nearest
from segtool.models.model import Model
from segtool.partition import families, graph, starts
from segtool.partition.chain import Moves, Posterior
from segtool.partition.run import Counting
from segtool.runtime.workers import Workers
from segtool.settings import Settings

LARGEST_PICTURE = 2**26  # a larger scene is fitted on tiles
BANK = Texture(orientations=4, scales=2, window=1.4, details=1)
SOFTENING_STEPS = 100
# Pairs weigh tens of nats, so these weak bonds already join much of a region.
MOVES = Moves(deltas=(0, 0.05, 0.3, 0.01), splits=((0, 64), (0.01, 64), (0.03, 64), (0.1, 32)))
REGION_MOVES = Moves(deltas=(0,), splits=((0, 32),), redraw_every=4)
SITE_SWEEPS, FEWEST_SWEEPS, MOST_SWEEPS = 200_000, 32, 128  # as for pixels; a picture alone takes the fewest
BUDGET = 400
SCATTERED_CLASSES, SCATTERED_REGION_CLASSES = 100, 24
STRAY_SUPERPIXELS, STRAY_REGION_SUPERPIXELS = 2, 10


def _features(data: StandardSample, places: list[Place], asked: Sequence[str]) -> Features:
    tone = tuple(kind for kind in asked if kind not in ("texture", "context", "detail", "pretrained"))
    features = fit_features(data, tone or (natural_tone(data.bands),))
    zoom = min(reduction_for(scene, WORKING_PIXELS) for scene, _ in places)
    if "texture" in asked:
        features.parts["texture"] = replace(BANK, zoom=zoom)
    if "pretrained" in asked:
        feature = Pretrained.fit(data.bands, data.planes, data.valid).reading(data.network)
        features.parts["pretrained"] = replace(feature, tile=WHOLE, zoom=zoom)
    return features


class SuperpixelSites:
    kind = "superpixels"

    def __init__(
        self,
        scenes: Sequence[Scene],
        groups: Sequence[int] | None,
        data: StandardSample,
        settings: Settings,
        workers: Workers,
    ) -> None:
        """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
        self.complete = max(math.prod(scene.extent) for scene in scenes) <= LARGEST_PICTURE
        self.sources = [i for i, scene in enumerate(scenes) for _ in range(scene.frames)]
        places = [(scene, frame) for scene in scenes for frame in range(scene.frames)]
        if not self.complete:
            tiles = spread(scenes, workers, 2**22, 512)
            self.sources = tiles.sources
            places = [(Scene(p.values, "CZYX", data.spacing, masks=[Scene(p.valid, "ZYX")]), 0) for p in tiles.patches]

        asked = tuple(settings.features or ())
        if asked in ((), ("pretrained",)):  # the network's cells are too coarse to stand alone
            asked = (natural_tone(data.bands), "texture", *asked)
        # One picture has nothing to share, so hdp treats it as dp-mrf does.
        features, self.alone = _features(data, places, asked), len(places) == 1 and not settings.gamma
        if self.alone:
            self.codebook, picture = describe_alone(features, view_of(features, *places[0]), places[0], settings)
            # Here the network weighs only the edges, so the classes are described without it.
            self.features, pictures, estimated = features.only(["texture"]), [picture], dict[str, Any]()
        else:
            self.features, self.codebook, pictures, estimated = describe_collection(
                features, places, data, settings, workers
            )

        sites = graph.concatenate([p.sites for p in pictures], [groups[i] if groups else 0 for i in self.sources])
        self.pictures = [picture._replace(sites=sites) for picture in pictures]  # frees their own copies
        self.bounds, sizes = np.cumsum([0, *(len(p.sizes) for p in pictures)]), np.hstack([p.sizes for p in pictures])
        self.used = {"features": list(asked), "beta": self.codebook.beta, "superpixels": int(sizes.sum())} | estimated
        usual = log_alpha(tuning_for(features), settings) if self.alone else TOGETHER.log_alpha if groups else LOG_GAMMA
        prior = prior_from(settings, groups is not None and not self.alone, usual, LOG_GAMMA, 1)
        self.posterior = Posterior(sites, self.codebook.family, prior)
        sweeps = int(np.clip(SITE_SWEEPS // len(sizes), FEWEST_SWEEPS, FEWEST_SWEEPS if self.alone else MOST_SWEEPS))
        self.schedule = schedule_from(settings, MOVES if self.alone else REGION_MOVES, sweeps, BUDGET)
        stray = STRAY_SUPERPIXELS if self.alone else STRAY_REGION_SUPERPIXELS
        self.counting = Counting(min(stray, int(sizes.sum()) // 100 + 1), sizes=sizes)

    def rival(self, count: float) -> None:
        return None

    def likely_start(self, chain: int) -> np.ndarray:
        rng = np.random.default_rng(chain)
        if not self.alone:
            return self.scattered_start(rng)
        return starts.dispersed(self.posterior, rng) if chain else self.pictures[0].regions

    def scattered_start(self, rng: np.random.Generator) -> np.ndarray:
        """k-means on the histograms, under Hellinger's distance."""
        sites = self.posterior.graph
        words = graph.walked(sites, sites.statistics, 4 * self.alone).T
        points = np.sqrt(words / np.maximum(words.sum(axis=0), 1e-9))
        return nearest(points, kmeans(points, SCATTERED_CLASSES if self.alone else SCATTERED_REGION_CLASSES, rng))[0]

    def softened(self, probabilities: np.ndarray) -> np.ndarray:
        """A photograph's posterior is far surer than it is right, at any temperature; docs/samplers.md measures it."""
        if not self.alone or self.codebook.temper:
            return probabilities
        sites, rows, best = self.posterior.graph, np.arange(len(probabilities)), probabilities.argmax(axis=1)
        walk = graph.walked(sites._replace(weight=np.cbrt(sites.weight)), probabilities, SOFTENING_STEPS)
        blend = (probabilities + 0.99 * walk) / 1.99
        top = blend.argmax(axis=1)
        blend[rows, best], blend[rows, top] = blend[rows, top], blend[rows, best]  # the map stays the samples' own
        return blend

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        pieces = zip(self.pictures, np.split(labels, self.bounds[1:-1]), strict=True)
        each = (Moments.weighted(p.means, (own == np.arange(classes)[:, None]) * p.areas) for p, own in pieces)
        return reduce(Moments.joined, each)

    def model(self, labels: np.ndarray, classes: list[Class]) -> Model:
        codebook, totals = self.codebook, graph.totals(self.posterior.graph.statistics, labels, len(classes))
        likelihood = Histograms(
            list(codebook.vocabularies.values()), families.log_shares(codebook.family, totals) @ codebook.blending.T
        )
        return Model(self.features, likelihood, classes, temper=0.05, levels=4, discovered=True)

    def labeller(self, pieces: list[int], probabilities: list[np.ndarray]) -> SampledSuperpixels:
        own = zip((self.pictures[piece] for piece in pieces), probabilities, strict=True)
        return SampledSuperpixels([(p.packed, p.shape, p.factor, shares) for p, shares in own], self.features)
