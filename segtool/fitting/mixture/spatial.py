"""EM on the pixels themselves, with the wavelet prior in its E-step."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import paired, valid_only
from segtool.features.extract import Features, filled
from segtool.fitting.mixture.em import within
from segtool.fitting.mixture.noise import denoised, noise_variances
from segtool.image.moments import Moments
from segtool.image.sample import Sample, mosaic
from segtool.models.class_model import ClassModel
from segtool.models.evidence import ATLAS, CLASS_MODEL, constrain, total
from segtool.models.gaussian import Gaussians
from segtool.models.model import Smoothing, log_likelihoods
from segtool.wavelet.fast import FastSolver, closeness

ROUNDS = 8
SETTLED = 0.004  # the share of labels that may still change when a fit stops


class Labelling(NamedTuple):
    labels: np.ndarray  # one past the last class where a pixel is left out
    classes: Gaussians
    converged: bool = True


@dataclass
class Grid:
    """A sample's features as one mosaic, at the features' own resolution, as is its smoothing."""

    sample: Sample
    planes: np.ndarray
    valid: np.ndarray
    inside: np.ndarray  # 0 between the windows
    spacing: tuple[float, ...]
    reduction: int = 1
    windowed: bool = False  # the features average over a window, so their noise is shared by neighbours
    smoothing: Smoothing = field(default_factory=Smoothing)
    atlas: np.ndarray | None = None
    mixture: Gaussians | None = None  # of the denoised features

    @classmethod
    def of(cls, sample: Sample, features: Features, spacing: tuple[float, ...]) -> Grid:
        step = features.reduction
        planes = np.ascontiguousarray(mosaic([features.observe(patch).planes for patch in sample.patches]))
        valid = [filters.shrink(patch.valid.astype(np.float32), step) > 0 for patch in sample.patches]
        inside = mosaic([np.ones(part.shape, np.float32) for part in valid])
        return cls(sample, planes, mosaic(valid), inside, (spacing[0] / step, *spacing[1:]), step, features.halo > 0)

    @property
    def closeness(self) -> np.ndarray:
        return closeness(self.valid.shape, self.spacing)

    @cached_property
    def noise(self) -> np.ndarray:
        return noise_variances(self.planes, self.valid, self.closeness)

    def denoised(self) -> np.ndarray:
        return denoised(self.planes, self.valid, self.closeness, self.noise)

    def on_grid(self, parts: list[np.ndarray]) -> np.ndarray:
        """From one full-size array for each of the sample's windows."""
        return mosaic([part[..., :: self.reduction, :: self.reduction] for part in parts])

    def bands(self) -> np.ndarray:
        return self.on_grid([filled(*patch) if self.reduction > 1 else patch.values for patch in self.sample.patches])

    def moments(self, labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(self.planes.reshape(len(self.planes), -1), labels.ravel(), classes)

    def masked(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return np.where(self.valid, labels.reshape(self.valid.shape), classes).astype(np.uint16)

    def structure(self, moments: Moments) -> float:
        """The share of the variance within these classes that is not noise."""
        return float(max(1 - self.noise.sum() / within(moments), 0))

    def gaussians(self, moments: Moments) -> Gaussians:
        """The M-step. The prior may move the classes from the `mixture` only as far as their spread is noise."""
        if self.windowed or not self.mixture:
            return Gaussians.from_moments(moments, 1 if self.windowed else self.structure(moments))
        own, held, structure = Gaussians.from_moments(moments), self.mixture, self.structure(moments)
        alike = held.covariances + np.diag(self.noise)
        wider = (np.trace(own.covariances, axis1=1, axis2=2) / np.trace(alike, axis1=1, axis2=2))[:, None, None]
        return Gaussians(
            own.means + structure * (held.means - own.means),
            (structure * alike + (1 - structure) * own.covariances / wider) * wider ** (1 - structure),
            own.log_weights + structure * held.log_weights,
        )

    def evidence(self, likelihood: ClassModel, temper: float = 1.0) -> np.ndarray:
        terms = {CLASS_MODEL: log_likelihoods(likelihood, self.planes)}
        return constrain(total(terms if self.atlas is None else terms | {ATLAS: self.atlas}, temper), self.valid)

    def label(self, likelihood: ClassModel, pins: np.ndarray | None = None) -> np.ndarray:
        temper, levels, reduction, _ = self.smoothing
        evidence = constrain(self.evidence(likelihood, temper), self.valid, pins)
        solution = FastSolver(levels, 1.0, self.spacing, reduction).solve(evidence, self.inside, probabilities=False)
        return self.masked(solution.labels, len(evidence))

    def refine(self, labels: np.ndarray, classes: int, pins: np.ndarray | None = None) -> Labelling:
        """Alternate classes and labels. It stops short of emptying a class, so that each keeps a model."""
        moments, settled = self.moments(labels, classes), False
        for _ in range(ROUNDS):
            after = self.moments(moved := self.label(self.gaussians(moments), pins), classes)
            if np.count_nonzero(after.count) < np.count_nonzero(moments.count):
                break
            settled = bool(np.count_nonzero(moved != labels) <= SETTLED * moments.count.sum())
            labels, moments = moved, after
            if settled:
                break
        return Labelling(labels, self.gaussians(moments), settled)

    def misfit(self, labels: np.ndarray, classes: Gaussians) -> float:
        """From 0 to 1, so that a wrong map does not pass for a sure one: the share of pixels far outside their class,
        and of the picture's variance that is neither classes nor noise."""
        points, own = paired(valid_only(self.planes, self.valid), labels[self.valid])
        dimensions, peaks = len(points), classes.log_likelihood(classes.means.T).diagonal()
        distances = 2 * (peaks[own] - classes.log_likelihood(points)[own, np.arange(len(own))])
        # Wilson and Hilferty's 99.9% point of chi-squared.
        far = dimensions * (1 - 2 / (9 * dimensions) + 3.09 * np.sqrt(2 / (9 * dimensions))) ** 3
        moments = self.moments(labels, len(peaks))
        unexplained = self.structure(moments) * within(moments) / within(self.moments(~self.valid, 1))
        return float(1 - (1 - max(np.mean(distances > far) - 0.002, 0)) * (1 - unexplained * (len(peaks) > 1)))
