"""The bias field: the mixture's EM on an image's brightness, with a smooth gain or offset in its M-step."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from segtool.fitting.bias_field.basis import Brightness
from segtool.fitting.mixture.em import expect, flat_density, maximise, one_hot
from segtool.fitting.mixture.objective import objective
from segtool.fitting.mixture.start import MOST_CLASSES, otsu
from segtool.image.correction import LightField

type Kind = Literal["gain", "offset"]

# What a field adds to the objective.
STIFFNESS = 0.035  # times its roughness over the picture's variance
CREDIT = 0.35  # of the fall in log T. At 1, a field would win by absorbing the picture
# It is shrunk to nothing if it gains only the first, and taken whole from the second. Classes in a model of format 2
# were fitted with a photograph's shading left in, so only `strong` light is taken out for them.
PRICES = {"auto": (0.03, 0.05), "strong": (0.6, 1.0)}
BY_CHANCE = 8.0  # times what its terms would explain of the noise alone
HOPELESS = 0.4  # a start that is this much worse than even light is not pursued
MORE_CLASSES = 6  # that a field may uncover
ROUNDS, SETTLED = 12, 0.02  # a step of the field, in deviations of a class, below which it has settled
TUKEY = 3.0  # deviations, beyond which a pair has no weight
DIMMEST = 100  # deviations above zero, beyond which a gain is an offset


class Candidate(NamedTuple):
    objective: float
    labels: np.ndarray
    kind: Kind
    coefficients: np.ndarray


@dataclass
class Estimator:
    seen: Brightness
    kind: Kind
    counts: range  # of classes, among which the objective chooses

    def evened(self, coefficients: np.ndarray) -> np.ndarray:
        field = (self.seen.design @ coefficients.astype(np.float32)).astype(float)
        return self.seen.values * np.exp(-field.clip(-5, 5)) if self.kind == "gain" else self.seen.values - field

    def _stiffness(self, even: np.ndarray) -> np.ndarray:
        size = np.mean(even * even) if self.kind == "gain" else 1
        return STIFFNESS * self.seen.roughness * size / (even.var() + 1e-12)

    def judged(self, coefficients: np.ndarray) -> Candidate:
        even = self.evened(coefficients)
        cuts, total = list(otsu(even, np.ones(len(even)), self.counts[-1])), even.var() + 1e-12
        chance = BY_CHANCE * self.seen.noise / self.seen.pixels * np.count_nonzero(coefficients)
        least, count = min((objective(cuts[k - 1].within + chance, total, k), k) for k in self.counts)
        least += CREDIT * np.log(total + self.seen.noise) + self._stiffness(even) @ coefficients**2
        return Candidate(least, cuts[count - 1].labels, self.kind, coefficients)

    def from_differences(self) -> np.ndarray:
        """A start that needs no classes: within a region, pixels differ only by the light. Under Tukey's weights, the
        pairs that straddle a boundary drop out."""
        design, (first, second) = self.seen.pair_design, self.seen.pairs
        if self.kind == "gain":
            design = design * ((first + second) / 2)[:, None].astype(np.float32)
        residuals = steps = (second - first).astype(np.float32)
        coefficients = np.zeros(design.shape[1])
        for _ in range(8 if len(steps) else 0):
            scale = np.quantile(np.abs(residuals), 0.4) / 0.52 + 1e-6
            weighted = design * (np.maximum(1 - (residuals / (TUKEY * scale)) ** 2, 0) ** 2)[:, None].astype(np.float32)
            normal = (weighted.T @ design).astype(float)
            ridge = 1e-3 * normal.diagonal().mean() * self.seen.roughness + 1e-9
            coefficients = np.linalg.solve(normal + np.diag(ridge), weighted.T @ steps)
            residuals = steps - design @ coefficients.astype(np.float32)
        return coefficients

    def fitted(self, start: Candidate) -> Candidate:
        """Each M-step also takes one Gauss-Newton step in the field."""
        coefficients, design = start.coefficients, self.seen.design
        responsibilities, flat = one_hot(start.labels), None
        for _ in range(ROUNDS):
            even = self.evened(coefficients)
            points = (even[None] - (level := even.mean())).astype(np.float32)
            classes = maximise(points, responsibilities)
            flat = flat or flat_density(classes)
            responsibilities = expect(classes, points, flat)
            variance = np.exp(classes.log_weights) @ classes.covariances.ravel()
            precisions = variance / classes.covariances.ravel()
            weights = precisions @ responsibilities
            expected = (precisions * classes.means.ravel()) @ responsibilities / (weights + 1e-20) + level
            slopes = expected if self.kind == "gain" else np.ones(len(even))
            terms = design * (slopes * np.sqrt(weights))[:, None].astype(np.float32)
            normal, ridge = (terms.T @ terms).astype(float), self._stiffness(even) * variance * len(even) + 1e-9
            pull = terms.T @ (np.sqrt(weights) * (even - expected)).astype(np.float32) - ridge * coefficients
            step = np.linalg.solve(normal + np.diag(ridge), pull)
            coefficients = coefficients + step
            if step @ normal @ step < SETTLED**2 * variance * len(even):
                break
        return self.judged(coefficients)


def _loadings(seen: Brightness, best: Candidate) -> np.ndarray:
    """How far each band follows the field within the classes. An empty channel does not, and must stay empty."""
    bands = seen.bands.astype(float)
    bands, members = np.vstack([bands, bands.mean(axis=0)]), one_hot(best.labels)
    bands -= (origin := bands[:, :1].copy())

    def class_means(rows: np.ndarray) -> np.ndarray:
        return rows @ members.T / members.sum(axis=1) @ members

    field, means = seen.design @ best.coefficients, class_means(bands)
    effect = (field - class_means(field)) * (means + origin if best.kind == "gain" else np.ones((len(bands), 1)))
    slopes = ((bands - means) * effect).sum(axis=1) / ((effect * effect).sum(axis=1) + 1e-300)
    return np.clip(slopes[:-1] / (slopes[-1] or 1), 0, len(slopes) - 1)


def _level(estimator: Estimator, coefficients: np.ndarray, means: np.ndarray) -> float | None:
    """The field's constant under which given classes fit best: they hold in the light of some part of the image.
    None if they fit better under even light."""
    field, even = estimator.seen.design @ coefficients, estimator.evened(coefficients)[::3]

    def distance(values: np.ndarray) -> float:
        return float(np.abs(values - means[:, None]).min(axis=0).mean())

    shifts = np.linspace(field.min(), field.max(), 41)
    gain = estimator.kind == "gain"
    distances = [distance(even * np.exp(by)) / np.exp(by) if gain else distance(even + by) for by in shifts]
    # Evenly spaced classes fit one another's places, so of shifts that fit alike the smallest stands.
    best = np.argmin(distances * (1 + np.abs(shifts) / (np.ptp(shifts) + 1e-30)))
    return -shifts[best] if distances[best] < distance(estimator.seen.values[::3]) else None


def estimate_field(
    seen: Brightness, asked: str, classes: int | None = None, means: np.ndarray | None = None
) -> LightField | None:
    """`asked` is the setting. `classes` is their number, and `means` their brightness, where those are given."""
    none = np.zeros(len(seen.basis.powers))
    if not 0 < 20 * len(none) < len(seen.values) or not np.ptp(seen.values):
        return None
    kinds: list[Kind] = ["offset"] if asked == "offset" else ["gain"] if asked == "gain" else ["offset", "gain"]
    if asked in PRICES and not 0 < np.quantile(seen.values, 0.01) < DIMMEST:
        kinds.pop()
    given = min(max(classes or 0, 2), MOST_CLASSES)
    even = Estimator(seen, kinds[0], range(given, (given if classes else MOST_CLASSES) + 1)).judged(none)
    # A field gains nothing by standing in for a class.
    counts = range(fewest := int(even.labels.max()) + 1, fewest + 1 + (0 if classes else MORE_CLASSES))
    rivals = {kind: Estimator(seen.thinned(), kind, counts) for kind in kinds}
    starts = [own.judged(start) for own in rivals.values() for start in (none, own.from_differences())]
    fits = (rivals[start.kind].fitted(start) for start in starts if start.objective < starts[0].objective + HOPELESS)
    rough = min(fits, key=lambda each: each.objective)
    estimator = Estimator(seen, rough.kind, counts)
    best = estimator.fitted(estimator.judged(rough.coefficients))
    share = np.interp(even.objective - best.objective, PRICES[asked], [0, 1]) if asked in PRICES else 1
    if not share:
        return None
    coefficients = share * best.coefficients
    level = 0.0 if means is None else _level(estimator, coefficients, means / seen.unit)
    if level is None and asked in PRICES:
        return None
    tensor = seen.basis.tensor(coefficients, (level or 0) - seen.centre @ coefficients)
    tensor *= 1 if best.kind == "gain" else seen.unit
    return LightField(best.kind, tensor, seen.basis.grid, _loadings(seen, best))
