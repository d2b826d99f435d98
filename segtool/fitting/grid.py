"""The grid on which class models are fitted."""

from dataclasses import dataclass, field, replace

import numpy as np

from segtool.features import filters
from segtool.features.bands import spaced, valid_only
from segtool.features.extract import Features
from segtool.fitting.residuals import Quiet, Residuals, measure
from segtool.image.moments import Moments
from segtool.image.sample import Sample, mosaic
from segtool.models.class_model import ClassModel
from segtool.models.evidence import ATLAS, CLASS_MODEL, constrain, total
from segtool.models.gaussian import Gaussians
from segtool.models.model import Smoothing, log_likelihoods
from segtool.wavelet.fast import FastSolver, closeness

ROUNDS = 12
SETTLED = 0.0005  # the share of labels that may still change when a fit stops, for each pixel of the noise's width


def _picked(array: np.ndarray, step: int, phase: tuple[int, ...]) -> np.ndarray:
    """One pixel of every `step` x `step`, at `phase` within the square."""
    if not any(phase):
        return array[..., ::step, ::step]
    rows, columns = (
        np.minimum(np.arange(0, n, step) + at, n - 1) for n, at in zip(array.shape[-2:], phase, strict=True)
    )
    return array[..., rows[:, None], columns]


@dataclass
class FitGrid:
    """A sample's features as one mosaic, possibly reduced. Its residuals and smoothing are in its own pixels."""

    sample: Sample
    planes: np.ndarray
    valid: np.ndarray
    inside: np.ndarray  # 0 between the windows
    spacing: tuple[float, ...]
    reduction: int = 1
    phase: tuple[int, ...] = (0, 0)
    quiet: Quiet = field(default_factory=Quiet)
    residuals: Residuals = field(default_factory=Residuals)
    base: Smoothing = field(default_factory=Smoothing)  # for independent noise
    atlas: np.ndarray | None = None
    uneven_noise: bool = False  # so no two classes differ by their noise alone

    @classmethod
    def of(cls, sample: Sample, features: Features, spacing: tuple[float, ...], reduction: int = 1) -> FitGrid:
        reduction = max(features.reduction, reduction)
        # Where every other row or column is left out, the usual choice of pixels would hold nothing.
        held = {
            at: sum(_picked(p.valid, reduction, at).sum() for p in sample.patches)
            for at in np.ndindex(reduction, reduction)
        }
        phase = next(at for at, count in held.items() if 2 * count >= max(held.values()))
        parts = [features.observe(patch).planes for patch in sample.patches]
        planes = mosaic([part if features.reduction > 1 else _picked(part, reduction, phase) for part in parts])
        valid = [_picked(patch.valid, reduction, phase) for patch in sample.patches]
        inside = mosaic([np.ones(part.shape, np.float32) for part in valid])
        spacing = (spacing[0] / reduction, *spacing[1:])
        return cls(sample, np.ascontiguousarray(planes), mosaic(valid), inside, spacing, reduction, phase)

    @property
    def closeness(self) -> np.ndarray:
        return closeness(self.valid.shape, self.spacing)

    def on_grid(self, parts: list[np.ndarray]) -> np.ndarray:
        """From one full-size array for each of the sample's windows."""
        return mosaic([_picked(part, self.reduction, self.phase) for part in parts])

    def moments(self, labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(self.planes.reshape(len(self.planes), -1), labels.ravel(), classes)

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        values = self.on_grid([patch.values for patch in self.sample.patches])
        return Moments.of(values.reshape(len(values), -1), labels.ravel(), classes)

    def smoothed(self, sigma: float) -> np.ndarray:
        return filters.masked_blur(self.planes, self.valid, sigma, min(sigma, 1.3) * self.closeness[0])

    def masked(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Labels on the grid, with `classes` where a pixel is left out."""
        return np.where(self.valid, labels.reshape(self.valid.shape), classes).astype(np.uint16)

    def with_noise(self, quiet: Quiet) -> FitGrid:
        """Before there are labels, the quiet parts speak for all."""
        return replace(self, quiet=quiet, residuals=Residuals(quiet.grain**quiet.noisiness, area=quiet.grain))

    def measured(self, labels: np.ndarray, classes: int) -> FitGrid:
        return replace(self, residuals=measure(self.planes, labels, classes, self.quiet))

    @property
    def smoothing(self) -> Smoothing:
        residuals, base = self.residuals, self.base
        if base.reduction > 1:
            return base._replace(temper=base.temper * residuals.temper)
        return base._replace(temper=base.temper * residuals.temper, levels=base.levels - 2 + residuals.levels)

    def evidence(self, likelihood: ClassModel, temper: float = 1.0) -> np.ndarray:
        terms = {CLASS_MODEL: log_likelihoods(likelihood, self.planes)} | (
            {} if self.atlas is None else {ATLAS: self.atlas}
        )
        return constrain(total(terms, temper), self.valid)

    def label(self, likelihood: ClassModel, pins: np.ndarray | None = None) -> np.ndarray:
        temper, levels, reduction, _ = self.smoothing
        evidence = constrain(self.evidence(likelihood, temper), self.valid, pins)
        solution = FastSolver(levels, 1.0, self.spacing, reduction).solve(evidence, self.inside, probabilities=False)
        return self.masked(solution.labels, len(evidence))

    def gaussians(self, labels: np.ndarray, classes: int) -> Gaussians:
        return Gaussians.from_moments(self.moments(labels, classes), self.residuals.pooling)

    def refine(
        self, labels: np.ndarray, classes: int, pins: np.ndarray | None = None, rounds: int = ROUNDS
    ) -> tuple[np.ndarray, bool]:
        """Alternate class models and labels. Returns the labels, and whether they settled."""
        enough = SETTLED * np.sqrt(self.residuals.area) * self.base.reduction**2 * np.count_nonzero(self.valid)
        for _ in range(rounds):
            before, labels = labels, self.label(self.gaussians(labels, classes), pins)
            if np.count_nonzero(labels != before) <= enough:
                return labels, True
        return labels, False

    def noise(self) -> np.ndarray:
        """Each feature's standard deviation from pixel to pixel."""
        steps = valid_only(np.diff(self.planes, axis=3), self.valid[..., 1:] & self.valid[..., :-1])
        steps = np.abs(spaced(steps))
        return 1.05 * np.median(steps, axis=1) if steps.size else np.zeros(len(steps))
