"""A collection's sites: each picture's own regions, described in words that all the pictures share.

A region's pixels share one light, one object and one camera, so however many they are, they say only so much about a
class. That bound on its effective sample size is what keeps pictures from earning classes of their own.
"""

import zlib
from dataclasses import replace

import numpy as np

from segtool.features.extract import Features
from segtool.fitting.sites.codebook import Codebook, Tuning, view_of
from segtool.fitting.sites.superpixel_graph import ALONE, Picture, describe_alone, unpacked
from segtool.image.scene import Scene
from segtool.partition import graph
from segtool.settings import Settings

# Light differs from picture to picture, so words are compared loosely. The sample sizes are for each superpixel.
TOGETHER = Tuning({"tone": 0.6, "texture": 0.55}, 200.0, 0.15, 0.0, 0.4, {"tone": 0.25, "texture": 0.2})
LOG_GAMMA = 1.5
ALIKE, PAIRS = 0.1, 20_000  # about this share of random pairs of regions are taken to be of one class
LEAST_DISPERSION = 0.02
RESOLUTION = 13.0  # superpixels that a large region counts as, times the dispersion


def describe_regions(features: Features, codebook: Codebook, settings: Settings, place: tuple[Scene, int]) -> Picture:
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
    touching = np.triu(graph.touching(own.sites, own.regions, len(sizes))) * codebook.beta / ALONE.beta
    sites = graph.from_pairs(np.array(touching.nonzero()), touching[touching > 0], np.hstack(parts) @ codebook.blending)
    areas = np.bincount(own.regions, own.areas)
    means = graph.totals((own.means * own.areas).T, own.regions, len(sizes)).T / np.maximum(areas, 1)
    packed = zlib.compress(index.astype(np.int16).data, 1)
    return Picture(sites, np.arange(len(sizes)), sizes, areas, means, packed, own.shape, own.factor)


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


def design_effect(sizes: np.ndarray, spread: float) -> np.ndarray:
    """Kish's: how many times fewer independent observations a region holds than its superpixels would apart."""
    return 1 + sizes * spread / RESOLUTION
