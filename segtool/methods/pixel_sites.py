"""Pixels as sites, with Gaussian classes under a normal-inverse-Wishart prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters, look
from segtool.features.bands import LIMIT, Bands, valid_only
from segtool.features.extract import Features
from segtool.features.survey import Survey
from segtool.methods.learning import find_classes
from segtool.methods.sites import Sites, prior_from, schedule_from
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.model import Model, constrain
from segtool.models.moments import Moments
from segtool.partition import families, graph, kernels
from segtool.partition.chain import Chain, Posterior
from segtool.partition.kernels import ONE_TABLE, Family, Graph, Prior
from segtool.sampling import Sample, everything
from segtool.scene import Patch, Scene
from segtool.settings import Settings
from segtool.tiles import Window
from segtool.wavelet.fast import FastSolver, Solution, closeness
from segtool.workers import Workers

MOST_SITES = 2**21
MOST_STATISTICS = 2**25
MOST_DIMENSIONS = 6
MOST_GIVEN_DIMENSIONS = 32
SITE_SWEEPS = 4_000_000  # the default chain's length, in visits to sites, between the next two
FEWEST_SWEEPS, MOST_SWEEPS = 24, 150
STRAY_PIXELS = 10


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


@dataclass
class FixedClasses:
    """Samples each block's labels with the classes held fixed, from the wavelet solver's answer."""

    model: Model
    spacing: tuple[float, ...]
    settings: Settings
    burn_in: int = 3
    sweeps: int = 12

    @property
    def halo(self) -> int:
        return 32 + self.model.halo if self.model.halo > 4 else 16

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        evidence, conductance = self.model.evidence(patch)
        start = FastSolver(self.model.levels, spacing=self.spacing).solve(constrain(evidence, patch.valid), conductance)
        assert start.probabilities is not None
        # Only pixels near a doubtful one can move in so few sweeps; the others keep the start's probabilities.
        doubt = (start.probabilities.max(axis=0) < 0.98).astype(np.float32)
        free = patch.valid & (filters.blur(doubt, 0.8, 0.8) > 0.01)
        ring = patch.valid & (filters.blur(free.astype(np.float32), 0.4, 0.4) > 0.01)
        shares, count = start.probabilities, len(evidence)
        if free.any():
            constrain(evidence, patch.valid, np.where(ring & ~free, start.labels, count))
            sites = potts_lattice(
                ring, np.array(valid_only(evidence, ring).T, float, order="C"), self.spacing, self.settings
            )[0]
            posterior = Posterior(
                sites, families.dirichlet_multinomial(np.ones(count)), Prior(0.0, 0.0, 0.0, ONE_TABLE)
            )
            chain = Chain(posterior, start.labels[ring], (self.settings.seed, core.frame, *core.start), classes=count)
            chain.state.natural[:], chain.state.log_share[:] = np.eye(count), 0
            votes, rows = np.zeros((len(sites.statistics), count), np.float32), np.arange(len(sites.statistics))
            for turn in range(self.burn_in + self.sweeps):
                chain.sweep(0)
                votes[rows, chain.state.label] += turn >= self.burn_in
            # The start counts as one more sample, which breaks ties and leaves no probability at 0.
            shares[:, ring] = (votes.T + shares[:, ring]) / (self.sweeps + 1)
        shares = shares[:, *core.within(outer).slices]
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
        return Features(("raw",), replace(found.bands, used=np.arange(found.bands.count), limit=LIMIT))
    if features.dimensions <= MOST_DIMENSIONS:
        return features
    points = np.concatenate([_points(features, patch) for patch in found.sample.patches], axis=1)
    axes = look.principal_axes(points)[:MOST_DIMENSIONS]
    return replace(features, projection=axes @ features.projection if features.projection.size else axes)


def _start(model: Model, sample: Sample, spacing: tuple[float, ...], workers: Workers) -> np.ndarray:
    def label(patch: Patch) -> np.ndarray:
        evidence, conductance = model.evidence(patch)
        solver = FastSolver(model.levels, spacing=spacing)
        return solver.solve(constrain(evidence, patch.valid), conductance, probabilities=False).labels[patch.valid]

    return np.concatenate(list(workers.local.map(label, sample.patches)))


def _merged(posterior: Posterior, labels: np.ndarray) -> np.ndarray:
    """Join the start's classes while the posterior rises: the chain cannot merge classes this large."""
    sites, prior, sizes = posterior.graph, posterior.prior, np.bincount(labels)
    labels, sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0].astype(float)
    totals, touching = graph.totals(sites.statistics, labels, len(sizes)), graph.touching(sites, labels, len(sizes))
    return kernels.merge_greedily(
        posterior.family, totals, sizes, touching, prior.log_alpha, prior.size_weight, len(sizes), len(sizes)
    )[labels]


def pixel_sites(
    scenes: Sequence[Scene], groups: Sequence[int] | None, found: Survey, settings: Settings, workers: Workers
) -> Sites:
    """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
    seeds = range(settings.seed, settings.seed + settings.chains)
    fits, _, (style, *_) = zip(*(find_classes(found, replace(settings, seed=seed)) for seed in seeds), strict=True)
    features = _sampler_features(fits[0].features, found, settings)
    dimensions = features.dimensions
    room = min(MOST_SITES, MOST_STATISTICS // ((dimensions + 1) * (dimensions + 2) // 2), 2**27 // scenes[0].bands)
    sample = everything(scenes) if not found.sample.complete and sum(s.pixels for s in scenes) <= room else found.sample
    starts = [_start(fit, sample, found.spacing, workers) for fit in fits]

    plain = found.kind == look.REGIONS and "texture" not in features.kinds
    temper = (
        settings.temper
        or (fits[0].temper if plain else 0.1 if "texture" in features.kinds else 0.5) * min(settings.detail, 2) ** 0.5
    )
    parts = [_points(features, patch) for patch in sample.patches]
    pieces = [
        potts_lattice(
            patch.valid,
            families.gaussian_statistics(part, temper, 0 if settings.prior else VARIANCE_FLOOR),
            found.spacing,
            settings,
        )
        for patch, part in zip(sample.patches, parts, strict=True)
    ]
    sites = graph.concatenate([piece for piece, _ in pieces], [groups[i] if groups else 0 for i in sample.sources])
    points, count = np.concatenate(parts, axis=1), len(sites.statistics)
    pooling = style.pooling if plain else 0.5
    family = _family(
        settings, found.bands, Moments.of(points, starts[0], len(fits[0].classes)), pooling * temper * count
    )
    posterior = Posterior(
        sites,
        family,
        prior_from(
            settings,
            groups is not None,
            math.log(1e-6) - style.strays * count / 100,
            -(style.strays * count / 100),
            0.02,
        ),
    )

    def band_moments(labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(np.concatenate([valid_only(*patch) for patch in sample.patches], axis=1), labels, classes)

    def model(labels: np.ndarray, classes: list[Any]) -> Model:
        likelihood = Gaussians.from_moments(Moments.of(points, labels, len(classes)), pooling)
        return Model(features, likelihood, classes, temper, fits[0].levels)

    def labeller(own: list[int], shares: list[np.ndarray]) -> SampledPixels:
        frames = [
            np.zeros((part.shape[1], *sample.windows[piece].shape), np.float32)
            for piece, part in zip(own, shares, strict=True)
        ]
        for frame, piece, part in zip(frames, own, shares, strict=True):
            frame[:, sample.patches[piece].valid] = part.T
        return SampledPixels(frames)

    # The start's own criterion stands in for the default prior; a given prior has its say before the chain begins.
    if len(sites.groups) == 2 and (settings.alpha, settings.beta, settings.size_weight, settings.temper) != (None,) * 4:
        starts = [_merged(posterior, start) for start in starts]
    return Sites(
        posterior,
        starts,
        schedule_from(settings, count, (0, 0, 1), int(np.clip(SITE_SWEEPS // count, FEWEST_SWEEPS, MOST_SWEEPS))),
        min(STRAY_PIXELS, count // 50 + 1),
        sample.sources,
        np.cumsum([0, *(part.shape[1] for part in parts)]),
        sample.complete,
        band_moments,
        model,
        labeller,
        {"features": list(features.kinds), "beta": pieces[0][1], "temper": temper},
    )
