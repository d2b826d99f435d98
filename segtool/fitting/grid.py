"""The grid on which class models are fitted, and how far each kind of image's features can be trusted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segtool.features import filters
from segtool.features.bands import spaced, valid_only
from segtool.features.extract import Features
from segtool.fitting import look
from segtool.fitting.survey import Survey
from segtool.image.moments import Moments
from segtool.image.sample import Sample, mosaic
from segtool.models.class_model import ClassModel
from segtool.models.evidence import CLASS_MODEL, constrain, total
from segtool.models.gaussian import Gaussians
from segtool.models.model import log_likelihoods
from segtool.wavelet.fast import FastSolver, closeness

ROUNDS = 12
GRAIN_POWER = 0.7


class Style(NamedTuple):
    temper: float
    pooling: float  # see Gaussians.from_moments
    levels: int = 2
    potts: float = 1.0  # what a pixel of boundary is worth when classes merge
    floor: float = 0.0  # share of the pooled covariance added to each class when classes merge
    observations: float = np.inf  # independent observations that a whole image is worth
    settled: float = 0.002  # share of labels that may still change when the fit stops
    grain: float = 1.0  # pixels for each independent observation
    flat: bool = False  # a class is one level under noise
    strays: bool = False  # some pixels, rims or outliers, fit no class and should get none of their own
    graded: bool = False  # classes shade into one another, with no step between them


STYLES = {
    look.REGIONS: Style(1.0, 0.0, potts=0.6, settled=0.0005, flat=True),
    look.OBJECTS: Style(0.5, 1.0, floor=0.3, observations=25, graded=True),
    look.NATURAL: Style(0.2, 0.5, levels=3, potts=3.0, floor=0.1, observations=250, settled=0.01),
    # Tissues are thin and folded, and blend into one another; a common covariance puts each boundary halfway.
    "scan": Style(1.0, 1.0, floor=0.03, observations=60, settled=0.01, graded=True),
    "texture": Style(0.035, 0.5, levels=4, potts=20.0, floor=0.3, observations=500, settled=0.01),
}


def style_of(found: Survey, features: Features) -> Style:
    if "texture" in features.kinds:
        return STYLES["texture"]
    if found.kind == look.NATURAL and not found.photograph:
        return STYLES["scan"]
    style, repeats = STYLES[found.kind], found.grain**GRAIN_POWER
    return style._replace(temper=style.temper / repeats, potts=style.potts * repeats, grain=found.grain)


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
    """A sample's features on one grid, possibly reduced, and the solver for that grid."""

    sample: Sample
    planes: np.ndarray
    valid: np.ndarray
    inside: np.ndarray  # 0 between the windows
    reduction: int
    phase: tuple[int, ...]
    style: Style
    solver: FastSolver

    @classmethod
    def of(cls, found: Survey, features: Features) -> "FitGrid":
        sample, style = found.sample, style_of(found, features)
        large = min(min(window.shape[1:]) for window in sample.windows) >= 128
        reduction = max(features.reduction, 2 if style.levels > 2 and large else 1)
        # Where every other row or column is left out, the usual choice of pixels would hold nothing.
        held = {
            at: sum(_picked(p.valid, reduction, at).sum() for p in sample.patches)
            for at in np.ndindex(reduction, reduction)
        }
        phase = next(at for at, count in held.items() if 2 * count >= max(held.values()))
        if features.kinds == ("raw",) and reduction == 1:
            planes = found.planes
        else:
            parts = [features.observe(patch).planes for patch in sample.patches]
            planes = mosaic([p if features.reduction > 1 else _picked(p, reduction, phase) for p in parts])
        valid = [_picked(patch.valid, reduction, phase) for patch in sample.patches]
        solver = FastSolver(style.levels - reduction // 2, spacing=(found.spacing[0] / reduction, *found.spacing[1:]))
        inside = mosaic([np.ones(part.shape, np.float32) for part in valid])
        return cls(sample, np.ascontiguousarray(planes), mosaic(valid), inside, reduction, phase, style, solver)

    @property
    def closeness(self) -> np.ndarray:
        return closeness(self.valid.shape, self.solver.spacing)

    def on_grid(self, parts: list[np.ndarray]) -> np.ndarray:
        """From one full-size array for each of the sample's windows."""
        return mosaic([_picked(part, self.reduction, self.phase) for part in parts])

    def moments(self, labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(self.planes.reshape(len(self.planes), -1), labels.ravel(), classes)

    def band_moments(self, labels: np.ndarray, classes: int) -> Moments:
        values = self.on_grid([patch.values for patch in self.sample.patches])
        return Moments.of(values.reshape(len(values), -1), labels.ravel(), classes)

    def smoothed(self, sigma: float) -> np.ndarray:
        weight = self.valid[None].astype(np.float32)
        stack = filters.blur(np.concatenate([self.planes * weight, weight]), 0, min(sigma, 1.3) * self.closeness[0])
        stack = filters.wide_blur(stack, sigma)
        return stack[:-1] / np.maximum(stack[-1], 1e-6)

    def masked(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Labels on the grid, with `classes` where a pixel is left out."""
        return np.where(self.valid, labels.reshape(self.valid.shape), classes).astype(np.uint16)

    def label(self, likelihood: ClassModel, pins: np.ndarray | None = None) -> np.ndarray:
        temper = self.style.temper * self.reduction  # halving the grid quarters an area and halves a boundary
        evidence = constrain(total({CLASS_MODEL: log_likelihoods(likelihood, self.planes)}, temper), self.valid, pins)
        return self.masked(self.solver.solve(evidence, self.inside, probabilities=False).labels, len(evidence))

    def gaussians(self, labels: np.ndarray, classes: int) -> Gaussians:
        return Gaussians.from_moments(self.moments(labels, classes), self.style.pooling)

    def refine(self, labels: np.ndarray, classes: int, pins: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """Alternate class models and labels. Returns the labels, and whether they settled."""
        for _ in range(ROUNDS):
            before, labels = labels, self.label(self.gaussians(labels, classes), pins)
            if np.count_nonzero(labels != before) <= self.style.settled * np.count_nonzero(self.valid):
                return labels, True
        return labels, False

    def noise(self) -> np.ndarray:
        """Each feature's standard deviation from pixel to pixel."""
        steps = valid_only(np.diff(self.planes, axis=3), self.valid[..., 1:] & self.valid[..., :-1])
        steps = np.abs(spaced(steps))
        return 1.05 * np.median(steps, axis=1) if steps.size else np.zeros(len(steps))
