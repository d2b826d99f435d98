"""Finding classes without labels: over-cluster smoothed features, merge, and refit under the wavelet prior."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from segtool.features import filters, look
from segtool.features.bands import spaced, valid_only
from segtool.features.colour import edge_energy
from segtool.features.extract import Features
from segtool.models.gaussian import VARIANCE_FLOOR, Gaussians
from segtool.models.kmeans import kmeans, nearest, thin
from segtool.models.model import ClassModel, constrain, log_likelihoods
from segtool.models.moments import Moments
from segtool.sampling import Sample
from segtool.wavelet.fast import FastSolver, closeness
from segtool.wavelet.merging import contacts, merge_classes

MOST_AUTOMATIC = 16
ROUNDS = 12


class Style(NamedTuple):
    """How much the features of one kind of image can be trusted."""

    temper: float
    pooling: float  # see Gaussians.from_moments
    levels: int = 2
    potts: float = 1.0  # what a pixel of boundary is worth when classes merge
    floor: float = 0.0  # share of the pooled covariance added to each class when classes merge
    observations: float = np.inf  # independent observations that a whole image is worth
    settled: float = 0.002  # share of labels that may still change when the fit stops


STYLES = {
    look.REGIONS: Style(1.0, 0.0, potts=0.6, settled=0.0005),
    look.OBJECTS: Style(0.5, 1.0, floor=0.3, observations=25),
    look.NATURAL: Style(0.2, 0.5, levels=3, potts=3.0, floor=0.1, observations=250, settled=0.01),
    # Tissues are thin and folded, and blend into one another; a common covariance puts each boundary halfway.
    "scan": Style(1.0, 1.0, floor=0.03, observations=60, settled=0.01),
    "texture": Style(0.035, 0.5, levels=4, potts=20.0, floor=0.3, observations=500, settled=0.01),
}


@dataclass
class Canvas:
    """A sample's features on one grid, possibly reduced, and the solver for that grid."""

    planes: np.ndarray
    valid: np.ndarray
    inside: np.ndarray  # 0 between the windows
    reduction: int
    style: Style
    solver: FastSolver

    @classmethod
    def of(cls, sample: Sample, features: Features, style: Style, spacing: tuple[float, ...]) -> "Canvas":
        large = min(min(window.shape[1:]) for window in sample.windows) >= 128
        reduction = max(features.reduction, 2 if style.levels > 2 and large else 1)
        stride = reduction // features.reduction
        planes = sample.mosaic([features.observe(patch).planes[..., ::stride, ::stride] for patch in sample.patches])
        valid = [patch.valid[:, ::reduction, ::reduction] for patch in sample.patches]
        # Halving the grid quarters an area and halves a boundary.
        style = style._replace(temper=style.temper * reduction)
        solver = FastSolver(style.levels - reduction // 2, spacing=(spacing[0] / reduction, *spacing[1:]))
        inside = sample.mosaic([np.ones(part.shape, np.float32) for part in valid])
        return cls(np.ascontiguousarray(planes), sample.mosaic(valid), inside, reduction, style, solver)

    def moments(self, labels: np.ndarray, classes: int) -> Moments:
        return Moments.of(self.planes.reshape(len(self.planes), -1), labels.ravel(), classes)

    def band_moments(self, sample: Sample, labels: np.ndarray, classes: int) -> Moments:
        values = sample.mosaic([patch.values[..., :: self.reduction, :: self.reduction] for patch in sample.patches])
        return Moments.of(values.reshape(len(values), -1), labels.ravel(), classes)

    def smoothed(self, sigma: float) -> np.ndarray:
        weight = self.valid[None].astype(np.float32)
        stack = filters.blur(
            np.concatenate([self.planes * weight, weight]),
            0,
            min(sigma, 1.3) * closeness(self.valid.shape, self.solver.spacing)[0],
        )
        stack = filters.wide_blur(stack, sigma)
        return stack[:-1] / np.maximum(stack[-1], 1e-6)

    def masked(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """Labels on the grid, with `classes` where a pixel is left out."""
        return np.where(self.valid, labels.reshape(self.valid.shape), classes).astype(np.uint16)

    def label(self, likelihood: ClassModel, pins: np.ndarray | None = None) -> np.ndarray:
        evidence = constrain(log_likelihoods(likelihood, self.planes, self.style.temper), self.valid, pins)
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


def separate_textures(canvas: Canvas, features: Features) -> np.ndarray:
    """Project the features onto the directions that vary between areas more than within them. Returns them smoothed."""
    wide = canvas.smoothed(14 / canvas.reduction)
    drift = valid_only(wide - replace(canvas, planes=wide).smoothed(14 / canvas.reduction), canvas.valid)[
        :, ::7
    ].astype(float)
    variances, axes = np.linalg.eigh(drift @ drift.T / drift.shape[1])
    whiten = (axes / np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-9)).T
    projection = look.principal_axes(whiten @ valid_only(wide, canvas.valid)[:, ::7])[:18] @ whiten
    spread = (projection @ valid_only(canvas.planes, canvas.valid)[:, ::7]).std(axis=1).mean()
    # Where nothing varies, unit spread would only magnify rounding errors.
    features.projection = (projection / max(spread, 0.01 * np.linalg.norm(projection[0]))).astype(np.float32)
    canvas.planes = np.tensordot(features.projection, canvas.planes, 1)
    return np.tensordot(features.projection, wide, 1)


def denoised(canvas: Canvas) -> np.ndarray:
    """Features smoothed as much as their noise calls for."""
    share = np.linalg.norm(canvas.noise()) / (
        np.linalg.norm(valid_only(canvas.planes, canvas.valid).std(axis=1)) + 1e-9
    )
    depth = closeness(canvas.valid.shape, canvas.solver.spacing)[0]  # neighbouring planes do part of the averaging
    return (
        canvas.smoothed(min(3.5 * float(share), 2.9) / (1 + 0.7 * depth))
        if share > 0.05 and canvas.valid.sum() > 200
        else canvas.planes
    )


def _on_a_slope(guide: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Where smoothing has mixed two regions. Left in, such pixels would swamp a rare class that lies between them."""
    valid, steepness = canvas.valid, edge_energy(guide, 0)
    depth = closeness(valid.shape, canvas.solver.spacing)[0] ** 2
    if depth:
        steepness += depth * (np.gradient(guide, axis=1) ** 2).sum(axis=0)
    return steepness > 4 * np.quantile(steepness[valid][::5], 0.4)


def cluster(canvas: Canvas, guide: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    points = valid_only(guide, canvas.valid)
    chosen = thin(points, 5000, rng)
    # The extremes join the sample, or a small class far from the rest would have no seed.
    ends = points[:, np.r_[points.argmin(axis=1), points.argmax(axis=1)]]
    centres = kmeans(np.concatenate([chosen, ends], axis=1), count, rng, starts=3)
    return canvas.masked(nearest(guide.reshape(len(guide), -1), centres)[0], len(centres)), len(centres)


def merge(
    canvas: Canvas, labels: np.ndarray, classes: int, most: int, fewest: int, price: float = 1.0
) -> tuple[np.ndarray, int]:
    """Merge down to `most` classes, and on toward `fewest` while that shortens the message."""
    moments, style, dimensions = canvas.moments(labels, classes), canvas.style, len(canvas.planes)
    total = moments.count.sum()
    observations = min(total, style.observations)
    parameters = dimensions + min(dimensions * (dimensions + 1) / 2, 6) + 1
    worth = price * parameters / 2 * np.log(max(observations, 2)) * total / observations
    # Objects shade into their ground, and only a floor on the scale of the whole image stops each ring being a class.
    spread = (
        reduce(Moments.joined, map(moments.pick, range(classes))).scatter
        if style.pooling == 1
        else moments.scatter.sum(axis=0)
    )
    floor = style.floor * spread / total + VARIANCE_FLOOR * max(spread.max() / total, 1) * np.eye(dimensions)
    near = closeness(labels.shape, canvas.solver.spacing)
    renumber = merge_classes(
        moments, contacts(labels, classes, near), floor, style.potts / (1 + 1.5 * near[0]), worth, most, fewest
    )
    count = int(renumber.max()) + 1
    return np.append(renumber, count).astype(np.uint16)[labels], count


def _split_widest(
    canvas: Canvas, guide: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each empty class half of the class that is most spread out."""
    points, labels = guide.reshape(len(guide), -1), labels.copy()
    for empty in np.flatnonzero(np.bincount(labels.ravel(), minlength=classes)[:classes] == 0):
        spread = np.trace(Moments.of(points, labels.ravel(), classes).scatter, axis1=1, axis2=2)
        members = np.flatnonzero(labels == spread.argmax())
        if len(members):
            halves = nearest(points[:, members], kmeans(thin(points[:, members], 5000, rng), 2, rng))[0]
            labels.flat[members[halves == 1]] = empty
    return labels


def discover(
    canvas: Canvas, guide: np.ndarray, wanted: int | None, rng: np.random.Generator, price: float = 1.0
) -> tuple[np.ndarray, int, bool]:
    """Labels on the canvas, the number of classes, and whether the fit settled. `guide` is clustered first."""
    if wanted and canvas.style.pooling == 1:
        labels, classes = cluster(canvas, guide, wanted, rng)
        labels, settled = canvas.refine(labels, classes)
        return labels, classes, settled
    fewest = wanted or 1
    labels, classes = cluster(canvas, guide, max(2 * wanted + 2, 8) if wanted else MOST_AUTOMATIC, rng)
    independent = canvas.style.observations == np.inf
    if independent:  # levels cut from one noisy class are cheap to merge now, and slow to solve
        if guide is not canvas.planes:
            labels = np.where(_on_a_slope(guide, canvas), classes, labels).astype(np.uint16)
        labels, classes = merge(
            canvas, labels, classes, classes, fewest, price / 4
        )  # a small class has few pixels left
    while True:
        labels, before = canvas.label(canvas.gaussians(labels, classes)), classes
        most = max(wanted, classes - max(2, (classes - wanted + 1) // 2)) if wanted else classes
        labels, classes = merge(
            canvas, labels, classes, most, fewest if independent else max(fewest, classes * 2 // 3), price
        )
        if classes <= fewest or (classes == before and not wanted):
            break
    if wanted and classes < wanted:
        labels, classes = _split_widest(canvas, guide, canvas.masked(labels, wanted), wanted, rng), wanted
    start = labels
    labels, settled = canvas.refine(labels, classes)
    if not wanted:
        labels, classes = merge(canvas, labels, classes, classes, 1, price)
    elif (canvas.moments(labels, classes).count == 0).any():
        labels = start  # the prior leaves no room for so many classes, but each still gets a model
    return labels, classes, settled
