"""A picture as a graph of superpixels, each with its counts of colour and texture words."""

import zlib
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.features.edges import boundary_odds, embedding_odds
from segtool.features.extract import Features
from segtool.features.overview import gather
from segtool.features.superpixels import boundaries, superpixels
from segtool.fitting.mrf.codebook import Codebook, Overview, Tuning, fit_codebook, word_sample
from segtool.fitting.mrf.embeddings import embed
from segtool.fitting.mrf.protocol import prior_from
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.partition import graph
from segtool.partition.chain import Posterior
from segtool.partition.kernels.state import Graph
from segtool.partition.starts import merged
from segtool.settings import Settings
from segtool.wavelet.fast import closeness

SUPERPIXELS = 700
SMALLEST_SUPERPIXEL = 25
EVEN_ODDS = -0.7  # a boundary whose log-odds of being real are above this costs next to nothing
WALK = 100
LOCAL, CLOSURE, BASELINE = 0.52, 0.88, -1.1
ALONE = Tuning({"tone": 8.0, "texture": 10.0}, 50.0, 35.0, 30.0, 1.0, {})
WITH_NETWORK = Tuning({"tone": 12.0, "texture": 15.0}, 50.0, 50.0, 20.0, 1.0, {})

type Place = tuple[Scene, int]  # a frame of a scene


class Picture(NamedTuple):
    """All that is kept of a frame while the chain runs."""

    sites: Graph
    regions: np.ndarray  # each site's region, from merging within the picture
    sizes: np.ndarray  # in superpixels
    areas: np.ndarray
    means: np.ndarray  # (bands, sites)
    vectors: np.ndarray  # (sites, width) from the network, if there is one
    packed: bytes  # each working pixel's site
    shape: tuple[int, ...]
    factor: int


def unpacked(packed: bytes, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), np.int16).reshape(shape)


def tuning_for(features: Features) -> Tuning:
    return WITH_NETWORK if "pretrained" in features.kinds else ALONE


def log_alpha(tuning: Tuning, settings: Settings) -> float:
    """A reward for new classes offsets their boundaries and their histograms, so it shrinks when those count less."""
    return tuning.log_alpha * min(1, settings.detail, 1 if settings.beta is None else settings.beta / tuning.beta)


def _band_means(scene: Scene, frame: int, index: np.ndarray, count: int, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """Each superpixel's area at full size, and the (bands, superpixels) means."""

    def reduce(block: Window) -> np.ndarray:
        values, valid = scene.read(block)
        return np.where(valid[:, ::factor, ::factor], values[..., ::factor, ::factor], np.nan)

    values = gather(scene, frame, reduce)
    known = (index >= 0) & np.isfinite(values[0])
    own = index[known].astype(np.intp)
    areas = np.bincount(own, minlength=count)
    sums = np.array([np.bincount(own, band, count) for band in valid_only(values, known)])
    return areas * factor**2, sums / np.maximum(areas, 1)


def _with_closure(odds: np.ndarray, passable: Graph, pairs: np.ndarray) -> np.ndarray:
    """A boundary that a random walk can get around is less likely to be real, and a gap in a long contour more so.

    Walks from the two sides of a real boundary end in different places, so they average random values differently.
    """
    values = np.random.default_rng(0).standard_normal((len(passable.statistics), 32))
    ends = graph.walked(passable, values, WALK)
    apart = np.linalg.norm(ends[pairs[0]] - ends[pairs[1]], axis=1)
    return LOCAL * odds + CLOSURE * np.log(apart / max(np.median(apart), 1e-3) + 0.1) + BASELINE


def _weighted_pairs(
    view: Overview, index: np.ndarray, words: list[np.ndarray], vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The superpixels that touch; and each boundary's length, in pixels, times the odds against its being real."""
    contacts, blank = boundaries(index, len(words[0])), np.empty((len(words[0]), 0))
    pairs, lengths = contacts[0], np.bincount(contacts[2])
    if not pairs.size:
        return pairs, np.zeros(0)
    odds = boundary_odds(view.planes["tone"].values, index, contacts, words[0], words[-1])
    if vectors.size:
        odds = 1.1 * odds + embedding_odds(pairs, vectors)
    odds = _with_closure(odds, graph.from_pairs(pairs, lengths * np.exp(-odds.clip(-3, 9)), blank), pairs)
    return pairs, lengths * 0.5 * np.logaddexp(0, 2 * (EVEN_ODDS - odds))


def describe_alone(features: Features, view: Overview, place: Place, settings: Settings) -> tuple[Codebook, Picture]:
    """A frame's superpixels, in words of its own."""
    rng, spacing, area = np.random.default_rng(settings.seed), place[0].spacing, max(int(view.valid.sum()), 1)
    tuning = tuning_for(features)
    codebook = fit_codebook(features, word_sample(view, 4000, rng), tuning, settings, rng)
    near = closeness(view.valid.shape, (spacing[0] / view.factor, *spacing[1:]))
    wanted, tones = int(np.clip(area // SMALLEST_SUPERPIXEL, 1, SUPERPIXELS)), view.planes["tone"].values
    index, count = superpixels(filters.blur(tones[:3], 0.7), view.valid | ~view.valid.any(), wanted, near)
    words, given = codebook.counts(view, index, count), (codebook.temper or 0) * view.factor**2
    scales = [given or size * wanted / area for size in codebook.sample_size]
    statistics = np.hstack([counts * scale for counts, scale in zip(words, scales, strict=True)])
    vectors = embed(features, place, view.factor, index, count)
    (pairs, weights), side = (
        _weighted_pairs(view, index, words, vectors),
        (area / wanted) ** (2 / 3 if len(index) > 1 else 0.5),
    )
    sites = graph.from_pairs(pairs, codebook.beta * weights / side, statistics)
    prior = prior_from(settings, False, log_alpha(tuning, settings), 0.0, 1.0)
    regions = merged(Posterior(sites, codebook.family, prior))
    areas, means = _band_means(*place, index, count, view.factor)
    packed = zlib.compress(index.astype(np.int16).data, 1)
    return codebook, Picture(sites, regions, np.ones(count), areas, means, vectors, packed, index.shape, view.factor)
