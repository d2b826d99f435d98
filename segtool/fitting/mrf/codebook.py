"""Visual words: a picture at working size, the vocabularies fitted to it, and their counts in parts of it."""

from typing import NamedTuple

import numpy as np

from segtool.features.bands import valid_only
from segtool.features.extract import Features
from segtool.features.kinds.texture import Texture, texture
from segtool.features.overview import overview, reduction_for
from segtool.fitting.mrf.lattice import bridged
from segtool.image.scene import Scene
from segtool.models.histograms import Vocabulary
from segtool.models.kmeans import kmeans, thin
from segtool.partition import families
from segtool.partition.kernels.state import Family
from segtool.settings import Settings

WORKING_PIXELS = 320_000  # a larger picture is cut into superpixels at reduced size
WORDS = {"tone": 32, "texture": 24}


class Tuning(NamedTuple):
    sample_size: dict[str, float]  # for each vocabulary, the effective number of words in a site
    mass: float  # of the base measure
    beta: float  # for a boundary of one superpixel's side, per unit of log-odds against its being real
    log_alpha: float
    lightness: float  # its weight beside hue
    softness: dict[str, float]  # see Vocabulary.blending


class Planes(NamedTuple):
    values: np.ndarray  # (D, z, y, x)
    step: int  # working pixels to one of these


class Overview(NamedTuple):
    """A frame at working size."""

    planes: dict[str, Planes]  # in the order of the features
    valid: np.ndarray  # with the gaps among valid pixels, which take their neighbours' tones
    factor: int


class Codebook(NamedTuple):
    vocabularies: dict[str, Vocabulary]
    sample_size: list[float]
    blending: np.ndarray
    family: Family
    beta: float
    temper: float | None  # if given, it replaces the effective sample sizes

    def counts(self, view: Overview, index: np.ndarray, count: int) -> list[np.ndarray]:
        """For each vocabulary, (count, words). `index` gives each working pixel's part, or -1."""
        found, (_, height, width) = [], index.shape
        for kind, vocabulary in self.vocabularies.items():
            (planes, step), size = view.planes[kind], len(vocabulary.centres)
            words = vocabulary.words(planes.reshape(len(planes), -1)).reshape(planes.shape[1:])
            if step > 1:
                words = words.repeat(step, axis=1).repeat(step, axis=2)[:, :height, :width]
            cells = ((index.astype(np.intp) + 1) * size + words).ravel()  # the first row takes what is left out
            found.append(np.bincount(cells, minlength=(count + 1) * size).reshape(-1, size)[1:])
        return found


def view_of(features: Features, scene: Scene, frame: int) -> Overview:
    factor = reduction_for(scene, WORKING_PIXELS)
    tones, valid = overview(scene, frame, features, factor)
    planes = {"tone": Planes(tones, 1)}
    if isinstance(bank := features.parts.get("texture"), Texture):
        planes["texture"] = Planes(texture(tones[:1], bank), 2)
    return Overview(planes, bridged(valid), factor)


def word_sample(view: Overview, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Up to `count` points for each vocabulary."""
    pairs = {kind: (planes, view.valid[:, ::step, ::step]) for kind, (planes, step) in view.planes.items()}
    return {kind: thin(valid_only(planes, valid | ~valid.any()), count, rng) for kind, (planes, valid) in pairs.items()}


def fit_codebook(
    features: Features, samples: dict[str, np.ndarray], tuning: Tuning, settings: Settings, rng: np.random.Generator
) -> Codebook:
    vocabularies, blends, masses, first = {}, [], [], 0
    for kind, points in samples.items():
        if kind != "tone" or settings.features != ("texture",):
            scales = np.ones(len(points), np.float32)
            scales[0] = tuning.lightness if kind == "tone" and features.kinds[0] == "colour" else 1
            centres = kmeans(points * scales[:, None], WORDS[kind], rng, rounds=6)
            vocabularies[kind] = vocabulary = Vocabulary(first, centres, scales)
            blends.append(vocabulary.blending(tuning.softness.get(kind, 0)))
            counts = np.bincount(vocabulary.words(points), minlength=len(centres)) + 1
            masses.append(tuning.mass * counts @ blends[-1] / counts.sum())
        first += len(points)
    family = families.dirichlet_multinomial(*masses)
    blending = np.zeros((len(family.base),) * 2)
    for start, blend in zip(family.spans, blends, strict=False):
        blending[start : start + len(blend), start : start + len(blend)] = blend
    sample_size = [tuning.sample_size[kind] * settings.detail for kind in vocabularies]
    beta = tuning.beta if settings.beta is None else settings.beta
    return Codebook(vocabularies, sample_size, blending, family, beta, settings.temper)
