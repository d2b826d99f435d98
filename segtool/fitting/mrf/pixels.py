"""Pixels as sites, with Gaussian classes under a normal-inverse-Wishart prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.features import filters
from segtool.features.bands import LIMIT, Bands, paired, principal_axes, valid_only
from segtool.features.extract import Features
from segtool.fitting.fit import Fit
from segtool.fitting.mixture.objective import best_count
from segtool.fitting.mrf.lattice import Lattice, bridged, potts_lattice
from segtool.fitting.mrf.penalty import penalised, split_gain
from segtool.fitting.mrf.protocol import Rival, prior_from, schedule_from, starts_far
from segtool.fitting.normalisation import profiles_of, reference_of
from segtool.fitting.sample import StandardSample
from segtool.image.classes import Class
from segtool.image.moments import Moments
from segtool.image.sample import Sample, everything
from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window
from segtool.models.evidence import constrain
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin
from segtool.models.model import Model
from segtool.partition import families, graph
from segtool.partition.chain import Moves, Posterior
from segtool.partition.kernels.state import OWN_CLASS, Family
from segtool.partition.run import Counting
from segtool.runtime.machine import OVERHEAD, memory_budget
from segtool.runtime.workers import Workers
from segtool.settings import Settings
from segtool.wavelet.fast import FastSolver, Solution

MOST_SITES = 2**21
MOST_STATISTICS = 2**25
SITE_BYTES = 290  # its edges, its labels and their tallies
MOST_DIMENSIONS = 6
MOST_GIVEN_DIMENSIONS = 32
SITE_SWEEPS = 4_000_000  # visits to sites that a chain keeps, between the next two numbers of sweeps
FEWEST_SWEEPS, MOST_SWEEPS = 24, 48
BUDGET, LARGE_BUDGET = 8, 3  # times as many steps, at most; near its mode a large lattice only creeps
# Bonds of strength 0.7 let a patch join the class around it. Blocks are what duplicates merge by, and sites what one
# class splits by.
MOVES = Moves(deltas=(0, 0, 0.7), splits=((0, 12), (0, 12), (1, 48)), redraw_every=8)
LARGE_MOVES = replace(MOVES, splits=((0, 24), (1, 48)), split_every=4)  # near the mode, nearly every split is refused
NARROWEST = 0.1  # of the variance within the pilot's classes
STRAY_PIXELS = 10
LOG_ALPHA, SIZE_WEIGHT = math.log(1e-6), 0.02
# What a pixel's evidence weighs against the Potts prior is known only to about this factor.
LEEWAY = 2.5
KEPT = 0.25  # of the smallest class that a rival chain starts with
SCATTERED_CLASSES, SCATTERED_STEPS = 16, 48


@dataclass
class SampledPixels:
    """Labels from the chain's own probabilities: (K, z, y, x) for each frame."""

    frames: list[np.ndarray]
    halo: int = 0

    def solve(self, patch: Patch, outer: Window, core: Window, probabilities: bool) -> Solution:
        shares = self.frames[core.frame][:, *core.slices]
        return Solution(shares.argmax(axis=0), shares, True)


def _family(settings: Settings, bands: Bands, start: Moments, firmness: float) -> Family:
    """Defaults expect classes like the start's; `firmness` is the prior sample size of their common covariance."""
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


def _planes(features: Features, patch: Patch) -> np.ndarray:
    return filters.enlarge(features.observe(patch).planes, features.reduction, patch.valid.shape[1:])


def _sampler_features(features: Features, data: StandardSample, settings: Settings) -> Features:
    """Statistics grow with the square of the dimensions, so many features are reduced to their main directions."""
    if settings.prior:
        if data.bands.count > MOST_GIVEN_DIMENSIONS:
            raise SegtoolError(
                f"a given prior serves at most {MOST_GIVEN_DIMENSIONS} bands; drop it, and the bands are reduced"
            )
        return Features(replace(data.bands, used=np.arange(data.bands.count), limit=LIMIT))
    if features.dimensions <= MOST_DIMENSIONS:
        return features
    points = np.concatenate(
        [valid_only(_planes(features, patch), patch.valid) for patch in data.sample.patches], axis=1
    )
    axes = principal_axes(points)[:MOST_DIMENSIONS]
    return replace(features, projection=axes @ features.projection if features.projection.size else axes)


def _pilot(model: Model, spacing: tuple[float, ...], patch: Patch) -> np.ndarray:
    evidence, conductance = model.evidence(patch)
    shares = (
        FastSolver(model.levels, 1.0, spacing, model.reduction)
        .solve(constrain(evidence, patch.valid), conductance)
        .probabilities
    )
    assert shares is not None
    return shares


def _variance_floor(pilot: Fit) -> float:
    """Pixels of one exact value, as between a clean JPEG's edges, would be a class far narrower than any real one."""
    return max(VARIANCE_FLOOR, NARROWEST * pilot.variance)


def _temper(pilot: Fit, settings: Settings) -> float:
    """Neighbours that share the picture's structure are worth half as much, and windowed features less again."""
    usual = pilot.model.temper if pilot.model.features.halo else 1 - pilot.structure / 2
    return settings.temper or usual * min(settings.detail, 2) ** 0.5


def _sample_for(scenes: Sequence[Scene], data: StandardSample, dimensions: int, memory: int | None) -> Sample:
    """Every pixel if there is room, or else the tiles that the start was fitted on."""
    statistics, bands = (dimensions + 1) * (dimensions + 2) // 2, scenes[0].bands
    pixels = sum(scene.pixels for scene in scenes)
    fits = pixels <= min(MOST_SITES, MOST_STATISTICS // statistics, 2**27 // bands)
    sites = pixels if fits else sum(window.size for window in data.sample.windows)
    # Labels must not depend on the budget, so too small a one is refused. Half of OVERHEAD is free for this.
    if (need := sites * (SITE_BYTES + 16 * statistics + 8 * bands) - OVERHEAD // 2) > memory_budget(memory):
        raise SegtoolError(f"sampling {sites:,} pixels needs {need // 2**20 + 1} MiB; raise --memory")
    return everything(scenes) if fits and not data.sample.complete else data.sample


class PixelSites:
    kind = "pixels"

    def __init__(
        self,
        scenes: Sequence[Scene],
        groups: Sequence[int] | None,
        data: StandardSample,
        fit: Fit,
        settings: Settings,
        workers: Workers,
    ) -> None:
        """`groups` gives each scene's, in rising order, or is None for dp-mrf."""
        self.pilot_model = pilot = fit.model
        self.features = _sampler_features(pilot.features, data, settings)
        self.temper, self.spacing = _temper(fit, settings), data.spacing
        self.sample = sample = _sample_for(scenes, data, self.features.dimensions, settings.memory)
        self.sources, self.complete = sample.sources, sample.complete

        self.floor = 0.0 if settings.prior else _variance_floor(fit)

        pieces = list(workers.local.map(partial(self._piece, pilot, settings), sample.patches))
        lattices, points, labels, seen = zip(*pieces, strict=True)
        self.pilot, observed = np.concatenate(labels), np.concatenate(seen)
        self.bounds = np.cumsum([0, *map(np.count_nonzero, seen)])
        count, everywhere = int(self.bounds[-1]), np.concatenate(points, axis=1)
        self.counting = Counting(min(STRAY_PIXELS, count // 50 + 1), slice(None) if observed.all() else observed)
        self.points = everywhere[:, self.counting.observed]

        sites = graph.concatenate([each.graph for each in lattices], [groups[i] if groups else 0 for i in self.sources])
        split = split_gain(sites, everywhere.T, self.pilot, observed, max(self.floor, VARIANCE_FLOOR))
        # The more that neighbours repeat each other, the less a class's own pixels say of its covariance.
        self.pooling = split.correlation**2 / 2
        moments = Moments.of(self.points, self.pilot[self.counting.observed], len(pilot.classes))
        family = _family(settings, data.bands, moments, self.pooling * self.temper * count)
        prior = prior_from(settings, groups is not None, LOG_ALPHA, 0.0, SIZE_WEIGHT)
        self.posterior, penalty = penalised(
            Posterior(sites, family, prior), self.pilot, self.temper * split.gain, settings
        )

        self.preferred = max(best_count(fit.objectives), 2)
        self.estimated = not any(
            (settings.alpha, settings.beta, settings.gamma, settings.temper, settings.prior, settings.start)
        )

        sweeps = int(np.clip(SITE_SWEEPS // count, FEWEST_SWEEPS, MOST_SWEEPS))
        thorough = sweeps > FEWEST_SWEEPS or starts_far(settings)
        moves, budget = (MOVES, BUDGET) if thorough else (LARGE_MOVES, LARGE_BUDGET)
        self.schedule = schedule_from(settings, moves, sweeps, budget * sweeps)
        self.used: dict[str, Any] = {"features": list(self.features.kinds), "beta": lattices[0].beta}
        self.used |= {"temper": self.temper, "penalty": penalty}

    def rival(self, count: float) -> Rival | None:
        """A chain that ends at one class, or below the objective's count, may be smoothing too much."""
        classes, sites = self.preferred, self.posterior.graph
        if not self.estimated or count >= classes:
            return None
        sites = sites._replace(statistics=sites.statistics * np.float32(LEEWAY))
        prior, misfit = self.posterior.prior, (LEEWAY - 1) * self.used["penalty"]["misfit"]
        name = "log_alpha" if prior.seating == OWN_CLASS else "log_gamma"
        prior = prior._replace(**{name: getattr(prior, name) - misfit})
        start = self.pilot if self.pilot.any() else self._clustered(classes, np.random.default_rng(0))
        # Overweighted noise makes specks, so only a class that keeps much of its size counts.
        sizes = np.bincount(start[self.counting.observed])
        counting = self.counting._replace(smallest=int(KEPT * sizes[sizes > 0].min()) + 1)
        return Rival(replace(self.posterior, graph=sites, prior=prior, most_classes=classes), start, counting)

    def _piece(
        self, pilot: Model, settings: Settings, patch: Patch
    ) -> tuple[Lattice, np.ndarray, np.ndarray, np.ndarray]:
        """A patch's lattice; and its sites' features, pilot labels, and whether they are observed."""
        sites, shares = patch.valid if settings.prior else bridged(patch.valid), _pilot(pilot, self.spacing, patch)
        planes = _planes(self.features, patch)
        points, observed = valid_only(planes, sites), valid_only(patch.valid, sites)
        statistics = families.gaussian_statistics(points, self.temper, self.floor)
        statistics[~observed] = 0
        labels = valid_only(shares.argmax(axis=0).astype(np.uint16), sites)
        return potts_lattice(sites, statistics, shares, self.spacing, settings), points, labels, observed

    def likely_start(self, chain: int) -> np.ndarray:
        return self.pilot

    def scattered_start(self, rng: np.random.Generator) -> np.ndarray:
        return self._clustered(max(SCATTERED_CLASSES, 2 * self.pilot.max()), rng)

    def _clustered(self, classes: int, rng: np.random.Generator) -> np.ndarray:
        """k-means on the smoothed features."""
        width = len(self.points) + 1
        smooth = graph.walked(self.posterior.graph, self.posterior.graph.statistics[:, :width], SCATTERED_STEPS).T
        points = smooth[1:] / np.maximum(smooth[0], 1e-6)
        return nearest(points, kmeans(thin(points, 5000, rng), classes, rng))[0]

    def softened(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(self.sample.values(), labels, classes)

    def model(self, labels: np.ndarray, classes: list[Class]) -> Model:
        likelihood = Gaussians.from_moments(Moments.of(self.points, labels, len(classes)), self.pooling)
        pilot = self.pilot_model
        reference = reference_of(*paired(self.sample.values(), labels), classes, profiles_of(self.sample))
        model = Model(self.features, likelihood, classes, self.temper, pilot.levels, light=pilot.light, discovered=True)
        return replace(model, reference=reference)

    def labeller(self, pieces: list[int], probabilities: list[np.ndarray]) -> SampledPixels:
        frames = []
        for piece, shares in zip(pieces, probabilities, strict=True):
            frames.append(np.zeros((shares.shape[1], *self.sample.windows[piece].shape), np.float32))
            frames[-1][:, self.sample.patches[piece].valid] = shares.T
        return SampledPixels(frames)
