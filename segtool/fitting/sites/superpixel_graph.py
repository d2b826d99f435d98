"""A picture as a graph of superpixels, each with its counts of colour and texture words."""

import zlib
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import valid_only
from segtool.features.edges import boundary_odds
from segtool.features.extract import Features
from segtool.features.kinds.texture import Texture, texture
from segtool.features.overview import gather, overview, reduction_for
from segtool.features.superpixels import boundaries, superpixels
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.models.histograms import Vocabulary
from segtool.partition import graph
from segtool.partition.chain import Posterior
from segtool.partition.kernels.state import Family, Graph, Prior
from segtool.partition.starts import merged
from segtool.wavelet.fast import closeness

WORKING_PIXELS = 320_000  # a larger picture is cut into superpixels at reduced size
SUPERPIXELS = 700
SMALLEST_SUPERPIXEL = 25
EVEN_ODDS = -0.7  # a boundary whose log-odds of being real are above this costs next to nothing
WALK = 100
LOCAL, CLOSURE, BASELINE = 0.52, 0.88, -1.1


class Codebook(NamedTuple):
    """What the pictures of one fit have in common."""

    features: Features
    vocabularies: list[Vocabulary]
    sample_size: list[float]  # for each vocabulary, the independent observations in an average superpixel
    blending: np.ndarray
    family: Family
    prior: Prior
    beta: float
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


def view_of(features: Features, scene: Scene, frame: int) -> View:
    factor = reduction_for(scene, WORKING_PIXELS)
    tones, valid = overview(scene, frame, features, factor)
    bank = features.parts.get("texture")
    return View(tones, valid, texture(tones[:1], bank) if isinstance(bank, Texture) else None, factor)


def _word_counts(vocabulary: Vocabulary, view: View, index: np.ndarray, count: int) -> np.ndarray:
    """(superpixels, words)."""
    planes, size = view.texture if vocabulary.first else view.tones, len(vocabulary.centres)
    assert planes is not None
    words = vocabulary.words(planes.reshape(len(planes), -1)).reshape(planes.shape[1:])
    if vocabulary.first:
        words = words.repeat(2, axis=1).repeat(2, axis=2)[:, : index.shape[1], : index.shape[2]]
    cells = ((index.astype(np.intp) + 1) * size + words).ravel()  # the first row takes what is left out
    return np.bincount(cells, minlength=(count + 1) * size).reshape(-1, size)[1:]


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


def describe(codebook: Codebook, scene: Scene, frame: int, view: View) -> Picture:
    near, area = (
        closeness(view.valid.shape, (scene.spacing[0] / view.factor, *scene.spacing[1:])),
        max(int(view.valid.sum()), 1),
    )
    wanted = int(np.clip(area // SMALLEST_SUPERPIXEL, 1, SUPERPIXELS))
    index, count = superpixels(filters.blur(view.tones[:3], 0.7), view.valid | ~view.valid.any(), wanted, near)
    words = [_word_counts(vocabulary, view, index, count) for vocabulary in codebook.vocabularies]
    scales = [
        codebook.temper * view.factor**2 if codebook.temper else size * wanted / area for size in codebook.sample_size
    ]
    statistics = np.concatenate([counts * scale for counts, scale in zip(words, scales, strict=True)], axis=1)

    contacts, weights = boundaries(index, count), np.zeros(0)
    if contacts[0].size:
        odds = boundary_odds(view.tones, index, contacts, words[0], words[-1])
        lengths = np.bincount(contacts[2])
        odds = _with_closure(
            odds, graph.from_pairs(contacts[0], lengths * np.exp(-odds.clip(-3, 9)), statistics), contacts[0]
        )
        side = (area / wanted) ** (2 / 3 if len(index) > 1 else 1 / 2)
        weights = codebook.beta * lengths / side * 0.5 * np.logaddexp(0, 2 * (EVEN_ODDS - odds))
    sites = graph.from_pairs(contacts[0], weights, statistics @ codebook.blending)
    regions, packed = (
        merged(Posterior(sites, codebook.family, codebook.prior)),
        zlib.compress(index.astype(np.int16).data, 1),
    )
    return Picture(
        sites, regions, *_band_means(scene, frame, index, count, view.factor), packed, index.shape, view.factor
    )
