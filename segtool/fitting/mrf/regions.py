"""A collection's sites: each picture's own regions, described in words that all the pictures share.

A region's pixels share one light, one object and one camera, so however many they are, they say only so much about a
class. That bound on its effective sample size is what keeps pictures from earning classes of their own.
"""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from segtool.features.bands import valid_only
from segtool.features.extract import Features
from segtool.features.kinds.pretrained import Pretrained
from segtool.fitting.mrf import embeddings
from segtool.fitting.mrf.codebook import Codebook, Tuning, fit_codebook, view_of, word_sample
from segtool.fitting.mrf.superpixel_graph import Picture, Place, describe_alone, tuning_for, unpacked
from segtool.fitting.sample import StandardSample
from segtool.image.sample import mosaic
from segtool.models.kmeans import thin
from segtool.partition import graph
from segtool.runtime.workers import Workers
from segtool.settings import Settings

# Light differs from picture to picture, so words are compared loosely. The sample sizes are for each superpixel.
TOGETHER = Tuning({"tone": 0.6, "texture": 0.55}, 200.0, 0.15, 0.0, 0.4, {"tone": 0.25, "texture": 0.2})
LOG_GAMMA = 1.5
VOCABULARY_PICTURES = 24
ALIKE, PAIRS = 0.1, 20_000  # about this share of random pairs of regions are taken to be of one class
LEAST_DISPERSION = 0.06  # where one class fills most pairs, the quantile holds only its closest regions
RESOLUTION = 13.0  # superpixels that a large region counts as, times the dispersion


def _sample_frame(features: Features, seed: int, count: int, place: Place) -> dict[str, np.ndarray]:
    points = word_sample(view_of(features, *place), count, np.random.default_rng(seed))
    place[0].release()
    return points


def _pooled_sample(
    features: Features, places: list[Place], data: StandardSample, seed: int, rng: np.random.Generator, workers: Workers
) -> dict[str, np.ndarray]:
    some = places[:: -(-len(places) // VOCABULARY_PICTURES)]
    drawn = list(workers.map(partial(_sample_frame, features, seed, 12_000 // len(some)), some))
    pooled = {kind: np.hstack([each[kind] for each in drawn]) for kind in drawn[0]}
    # The sample's tiles were chosen for what is rare, which would otherwise get no word.
    rare = mosaic([features.tones(patch) for patch in data.sample.patches])
    return pooled | {"tone": np.hstack([pooled["tone"], thin(valid_only(rare, data.valid), 4000, rng)])}


def _describe_regions(features: Features, codebook: Codebook, settings: Settings, place: Place) -> Picture:
    view = view_of(features, *place)
    # What the user gives describes the collection's model, not the making of its sites.
    own = describe_alone(features, view, place, replace(Settings(), features=settings.features, seed=settings.seed))[1]
    place[0].release()
    sizes, index = np.bincount(own.regions), np.append(own.regions, -1)[unpacked(own.packed, own.shape)]
    words = codebook.counts(view, index, len(sizes))
    if codebook.temper:
        parts = [counts * codebook.temper * view.factor**2 for counts in words]
    else:
        shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) for counts in words)
        parts = [each * size * sizes[:, None] for each, size in zip(shares, codebook.sample_size, strict=True)]
    touching = np.triu(graph.touching(own.sites, own.regions, len(sizes))) * codebook.beta / tuning_for(features).beta
    sites = graph.from_pairs(np.array(touching.nonzero()), touching[touching > 0], np.hstack(parts) @ codebook.blending)
    areas = np.bincount(own.regions, own.areas)
    pooling = (own.regions == np.arange(len(sizes))[:, None]) * own.areas / np.maximum(areas, 1)[:, None]
    means, vectors = own.means @ pooling.T, (pooling @ own.vectors).astype(np.float32)
    packed = zlib.compress(index.astype(np.int16).data, 1)
    return Picture(sites, np.arange(len(sizes)), sizes, areas, means, vectors, packed, own.shape, own.factor)


def dispersion(statistics: np.ndarray, sizes: np.ndarray, bounds: np.ndarray, rng: np.random.Generator) -> float:
    """How far apart the regions of one class lie: a low quantile of twice the squared Hellinger distance.

    Pairs are drawn by area, from different pictures if there are several, so it does not depend on their number.
    """
    pairs = rng.choice(len(sizes), (2, PAIRS), p=sizes / sizes.sum())
    owners = np.searchsorted(bounds, pairs, side="right") if len(bounds) > 2 else pairs
    first, second = pairs[:, owners[0] != owners[1]]
    roots = np.sqrt(statistics / np.maximum(statistics.sum(axis=1, keepdims=True), 1e-9))
    distances = ((roots[first] - roots[second]) ** 2).sum(axis=1)
    return max(float(np.quantile(distances, ALIKE)) if len(first) else 0.0, LEAST_DISPERSION)


def describe_collection(
    features: Features, places: list[Place], data: StandardSample, settings: Settings, workers: Workers
) -> tuple[Features, Codebook, list[Picture], dict[str, Any]]:
    """Also returns the features as fitted, and what was estimated."""
    rng, network = np.random.default_rng(settings.seed), features.parts.get("pretrained")
    samples = _pooled_sample(features, places, data, settings.seed, rng, workers)
    tuning = TOGETHER._replace(sample_size=embeddings.OTHERS) if network else TOGETHER
    codebook = fit_codebook(features, samples, tuning, settings, rng)
    pictures = list(workers.map(partial(_describe_regions, features, codebook, settings), places))
    statistics, sizes = np.vstack([p.sites.statistics for p in pictures]), np.hstack([p.sizes for p in pictures])
    bounds, estimated = np.cumsum([0, *(len(p.sizes) for p in pictures)]), dict[str, Any](regions=len(sizes))
    if isinstance(network, Pretrained):
        vectors, first = np.vstack([p.vectors for p in pictures]), sum(map(len, samples.values()))
        network, vocabulary, shares = embeddings.network_words(network, first, vectors, sizes, rng)
        features = replace(features, parts=features.parts | {"pretrained": network})
        codebook = embeddings.extended(codebook, vocabulary, np.average(shares, 0, sizes))
        areas = np.hstack([p.areas for p in pictures])
        words = areas * settings.temper if settings.temper else sizes * embeddings.SAMPLE_SIZE * settings.detail
        statistics = np.hstack([statistics, shares * words[:, None]])
    if not settings.temper:
        estimated["dispersion"] = within = dispersion(statistics, sizes, bounds, rng)
        statistics /= 1 + sizes[:, None] * within / RESOLUTION  # Kish's design effect
    parts = zip(pictures, np.split(statistics, bounds[1:-1]), strict=True)
    return features, codebook, [p._replace(sites=p.sites._replace(statistics=own)) for p, own in parts], estimated
