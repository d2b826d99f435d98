"""Pixels as sites, with Gaussian classes under a normal-inverse-Wishart prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters
from segtool.features.bands import LIMIT, Bands, principal_axes, valid_only
from segtool.features.extract import Features
from segtool.fitting.fit import Fit
from segtool.fitting.learning import find_classes
from segtool.fitting.sites.protocol import prior_from, schedule_from
from segtool.fitting.survey import Survey
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.image.sample import Sample, everything
from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window
from segtool.models.evidence import constrain
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.model import Model
from segtool.partition import families, graph
from segtool.partition.chain import Posterior
from segtool.partition.kernels.state import Family, Graph
from segtool.partition.starts import merged
from segtool.runtime.workers import Workers
from segtool.settings import Settings
from segtool.wavelet.fast import FastSolver, Solution, closeness

MOST_SITES = 2**21
MOST_STATISTICS = 2**25
MOST_DIMENSIONS = 6
MOST_GIVEN_DIMENSIONS = 32
SITE_SWEEPS = 4_000_000  # the default chain's length, in visits to sites, between the next two
FEWEST_SWEEPS, MOST_SWEEPS = 24, 150
STRAY_PIXELS = 10
STRAY_PENALTY = 0.01  # nats for each pixel
LOG_ALPHA, SIZE_WEIGHT = math.log(1e-6), 0.02


def potts_lattice(
    valid: np.ndarray, statistics: np.ndarray, spacing: tuple[float, ...], settings: Settings
) -> tuple[Graph, float]:
    """The graph, and the weight of a pair along its finest axis."""
    diagonals = settings.neighbours == 8
    usual = 1.0 if len(valid) > 1 else 0.75 if diagonals else 1.4
    beta = usual if settings.beta is None else settings.beta
    return graph.lattice(valid, statistics, beta * closeness(valid.shape, spacing), diagonals), beta


@dataclass
class SampledPixels:
    """Labels from the chain's own probabilities: (K, z, y, x) for each frame."""

    frames: list[np.ndarray]
    halo: int = 0

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        shares = self.frames[core.frame][:, *core.slices]
        return Solution(shares.argmax(axis=0), shares, True)


def _family(settings: Settings, bands: Bands, start: Moments, firmness: float) -> Family:
    """Defaults expect classes like the start's; `firmness` is how many pixels' worth their common covariance has."""
    given, dimensions = settings.prior or {}, start.mean.shape[1]
    dof = given.get("dof", dimensions + 2 + firmness)
    if dof <= dimensions - 1 or len(given.get("mean", [0])) not in (1, dimensions):
        raise SegtoolError(
            f"for {dimensions} band(s) the prior needs a dof above {dimensions - 1}, and one mean, or one a band"
        )
    common = start.scatter.sum(axis=0) / start.count.sum() + VARIANCE_FLOOR * np.eye(dimensions)
    mean = (np.array(given["mean"]) - bands.offset) / bands.scale if "mean" in given else np.zeros(dimensions)
    scale = np.diag(given["scale"] / bands.scale**2) if "scale" in given else common * (1 + firmness)
    return families.normal_inverse_wishart(mean, given.get("strength", min(0.01, np.trace(common) / 10)), dof, scale)


def _points(features: Features, patch: Patch) -> np.ndarray:
    planes = filters.enlarge(features.observe(patch).planes, features.reduction, patch.valid.shape[1:])
    return valid_only(planes, patch.valid)


def _sampler_features(features: Features, found: Survey, settings: Settings) -> Features:
    """Statistics grow with the square of the dimensions, so many features are reduced to their main directions."""
    if settings.prior:
        if found.bands.count > MOST_GIVEN_DIMENSIONS:
            raise SegtoolError(
                f"a given prior serves at most {MOST_GIVEN_DIMENSIONS} bands; drop it, and the bands are reduced"
            )
        return Features(replace(found.bands, used=np.arange(found.bands.count), limit=LIMIT))
    if features.dimensions <= MOST_DIMENSIONS:
        return features
    points = np.concatenate([_points(features, patch) for patch in found.sample.patches], axis=1)
    axes = principal_axes(points)[:MOST_DIMENSIONS]
    return replace(features, projection=axes @ features.projection if features.projection.size else axes)


def _start(model: Model, sample: Sample, spacing: tuple[float, ...], workers: Workers) -> np.ndarray:
    def label(patch: Patch) -> np.ndarray:
        evidence, conductance = model.evidence(patch)
        solver = FastSolver(model.levels, spacing=spacing)
        return solver.solve(constrain(evidence, patch.valid), conductance, probabilities=False).labels[patch.valid]

    return np.concatenate(list(workers.local.map(label, sample.patches)))


def _temper(fit: Fit, settings: Settings) -> float:
    usual = fit.model.temper if fit.style.flat else 0.1 if "texture" in fit.model.features.kinds else 0.5
    return settings.temper or usual * min(settings.detail, 2) ** 0.5


def _sample_for(scenes: Sequence[Scene], found: Survey, dimensions: int) -> Sample:
    """Every pixel if there is room, or else the tiles that the start was fitted on."""
    room = min(MOST_SITES, MOST_STATISTICS // ((dimensions + 1) * (dimensions + 2) // 2), 2**27 // scenes[0].bands)
    fits = sum(scene.pixels for scene in scenes) <= room
    return everything(scenes) if fits and not found.sample.complete else found.sample


class PixelSites:
    kind = "pixels"

    def __init__(
        self, scenes: Sequence[Scene], groups: Sequence[int] | None, found: Survey, settings: Settings, workers: Workers
    ) -> None:
        """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
        fits = [find_classes(found, replace(settings, seed=settings.seed + c)) for c in range(settings.chains)]
        first, style = fits[0].model, fits[0].style
        self.features, self.levels = _sampler_features(first.features, found, settings), first.levels
        self.temper, self.pooling = _temper(fits[0], settings), style.pooling if style.flat else 0.5
        self.sample = sample = _sample_for(scenes, found, self.features.dimensions)
        self.sources, self.complete = sample.sources, sample.complete
        self.starts = [_start(fit.model, sample, found.spacing, workers) for fit in fits]

        parts = [_points(self.features, patch) for patch in sample.patches]
        self.points, self.bounds = np.concatenate(parts, axis=1), np.cumsum([0, *(part.shape[1] for part in parts)])
        jitter, count = 0 if settings.prior else VARIANCE_FLOOR, int(self.bounds[-1])
        pieces = [
            potts_lattice(patch.valid, families.gaussian_statistics(part, self.temper, jitter), found.spacing, settings)
            for patch, part in zip(sample.patches, parts, strict=True)
        ]
        sites = graph.concatenate([piece for piece, _ in pieces], [groups[i] if groups else 0 for i in sample.sources])
        moments = Moments.of(self.points, self.starts[0], len(first.classes))
        family = _family(settings, found.bands, moments, self.pooling * self.temper * count)
        # Rims and outliers that the start has already explained must not win their classes back.
        penalty = STRAY_PENALTY * count * style.strays
        prior = prior_from(settings, groups is not None, LOG_ALPHA - penalty * (groups is None), -penalty, SIZE_WEIGHT)
        self.posterior = Posterior(sites, family, prior)

        # The start's own criterion stands in for the default prior; a given one has its say before the chain begins,
        # since the chain cannot merge classes this large.
        given = (settings.alpha, settings.beta, settings.size_weight, settings.temper)
        if len(sites.groups) == 2 and any(value is not None for value in given):
            self.starts = [merged(self.posterior, start) for start in self.starts]
        sweeps = int(np.clip(SITE_SWEEPS // count, FEWEST_SWEEPS, MOST_SWEEPS))
        self.schedule = schedule_from(settings, count, (0, 0, 1), sweeps)
        self.smallest = min(STRAY_PIXELS, count // 50 + 1)
        self.used: dict[str, Any] = {"features": list(self.features.kinds), "beta": pieces[0][1], "temper": self.temper}

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        values = np.concatenate([valid_only(*patch) for patch in self.sample.patches], axis=1)
        return Moments.of(values, labels, classes)

    def model(self, labels: np.ndarray, classes: list[Class]) -> Model:
        likelihood = Gaussians.from_moments(Moments.of(self.points, labels, len(classes)), self.pooling)
        return Model(self.features, likelihood, classes, self.temper, self.levels, discovered=True)

    def labeller(self, pieces: list[int], probabilities: list[np.ndarray]) -> SampledPixels:
        frames = []
        for piece, shares in zip(pieces, probabilities, strict=True):
            frames.append(np.zeros((shares.shape[1], *self.sample.windows[piece].shape), np.float32))
            frames[-1][:, self.sample.patches[piece].valid] = shares.T
        return SampledPixels(frames)
