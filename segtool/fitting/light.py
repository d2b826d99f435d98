"""Estimating uneven light: first from differences between nearby pixels, then from the classes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from segtool.features import filters
from segtool.fitting.field_regression import Basis, Regression, regress
from segtool.image.correction import LightField
from segtool.image.sample import Sample, mosaic
from segtool.image.tiles import Window

PAIRS = 4000
BLUR = 1.5
# A tight cut finds the light among small regions, where most pairs straddle a boundary; and some in texture too.
TUKEY, TIGHT_TUKEY = 4.0, 2.5
# Light explains nearly all that varies slowly within the classes. Shading and anatomy leave much, and are kept.
EXPLAINED = (0.5, 0.75)
GUESSED_DEGREE = 2
WORTH_TRYING = 0.35
USUALLY_GAIN = 0.2  # an offset must leave a log-variance lower by this, since most uneven light multiplies
PROMISING = 1.2
SIGNIFICANT = (2.0, 4.0)


def brightness(sample: Sample) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return mosaic([np.where(valid, values.mean(axis=0, dtype=float), 0) for values, valid in sample.patches])


def _places(window: Window) -> np.ndarray:
    along = np.ix_(*(np.arange(*ends, dtype=np.int32) for ends in zip(window.start, window.stop, strict=True)))
    return np.array(np.broadcast_arrays(np.int32(window.frame), *along))


class Brightness(NamedTuple):
    """A sample's mean over its bands as one mosaic, with each pixel's (t, z, y, x)."""

    values: np.ndarray
    smooth: np.ndarray  # slightly blurred
    valid: np.ndarray
    places: np.ndarray
    basis: Basis
    cells: np.ndarray  # of the basis, flat
    windows: list[Window]

    @classmethod
    def of(cls, sample: Sample, grid: tuple[int, ...]) -> Brightness:
        places = mosaic([_places(window) for window in sample.windows])
        valid, basis = mosaic([patch.valid for patch in sample.patches]), Basis.of(grid)
        values = brightness(sample)
        centre = values[valid].mean()
        unit = np.abs(values[valid] - centre).max() or 1.0  # for the filter's single precision
        smooth = filters.masked_blur((values[None] - centre) / unit, valid, BLUR)[0].astype(float) * unit + centre
        return cls(values, smooth, valid, places, basis, basis.cells(places.reshape(4, -1)), sample.windows)

    def field(self, kind: Any, coefficients: np.ndarray, constant: float = 0) -> LightField:
        return LightField(kind, self.basis.tensor(coefficients, constant), self.basis.grid)

    def span(self, light: LightField) -> np.ndarray:
        """The field at the sample's valid pixels."""
        return mosaic([light.at(window) for window in self.windows])[self.valid]


def trusted(fit: Regression | None, asked: str) -> float:
    if not fit:
        return 0.0
    explained = np.interp(fit.explained, EXPLAINED, [0, 1]) if asked == "auto" else 1
    return float(np.interp(fit.significance, SIGNIFICANT, [0, 1]) * explained)


def kinds_for(asked: str, lowest: float) -> list[str]:
    return ["offset", "gain"][: 1 + (lowest > 0)] if asked == "auto" else [asked]


def _pairs(seen: Brightness) -> Iterator[np.ndarray]:
    """For each axis, the (2, N) flat places of pixels far enough apart for the light to differ."""
    shape, windows = seen.valid.shape, seen.windows
    strides, places = (0, shape[1] * shape[2], shape[2], 1), seen.places.reshape(4, -1)
    starts = np.flatnonzero(seen.valid)
    starts = starts[:: len(starts) * 2 // PAIRS | 1]
    for axis, (length, side) in enumerate(zip(seen.basis.grid, (1, *windows[0].shape), strict=True)):
        if side > 1:
            lag = min(max(length // 20, 4), side // 2) * strides[axis]
        else:  # to the same tile of the next frame or slice that the sample holds
            along = [(window.frame, *window.start)[axis] for window in windows]
            lag = next((i for i, at in enumerate(along) if at != along[0]), 0) * (windows[0].shape[1] + 1) * shape[2]
        pairs = np.array([starts, starts + lag])[:, starts + lag < seen.valid.size]
        steps = places[:, pairs[1]] - places[:, pairs[0]]
        yield pairs[:, seen.valid.ravel()[pairs[1]] & (steps[axis] > 0) & (np.count_nonzero(steps, axis=0) == 1)]


def _inliers(design: np.ndarray, steps: np.ndarray, cut: float) -> tuple[np.ndarray, float]:
    """Tukey's weights, by which the pairs that straddle a boundary drop out; and the spread of the others."""
    residuals, ridge = steps, 1e-4 * (np.mean(design**2) or 1) * len(steps) * np.eye(design.shape[1])
    for _ in range(8):
        scale = np.quantile(np.abs(residuals), 0.4) / 0.52 + 1e-3 * np.abs(steps).mean() + 1e-9
        weights = np.maximum(1 - (residuals / (cut * scale)) ** 2, 0) ** 2
        weighted = design * weights[:, None]
        residuals = steps - design @ np.linalg.solve(weighted.T @ design + ridge, weighted.T @ steps)
    return weights, float(scale)


def from_differences(seen: Brightness, asked: str, tried: bool) -> LightField | None:
    """Needs no classes: within any region, pixels differ only by the light and the noise.

    A field that will be `tried` against even light comes broad and whole. Any other shrinks with the doubt.
    """
    if tried:  # the classes will add the detail, and a supple guess could start them wrong in a corner
        seen = seen._replace(basis=seen.basis.up_to(GUESSED_DEGREE))
    along = list(_pairs(seen))
    pairs = np.concatenate([np.empty((2, 0), int), *along], axis=1)
    if pairs.shape[1] < 10 * len(seen.basis.powers) + 1:
        return None
    ends, places = seen.smooth.ravel()[pairs], seen.places.reshape(4, -1)[:, pairs]
    if not (unit := np.ptp(ends)):
        return None
    ends = ends / unit
    design = seen.basis.at(places[:, 1]) - seen.basis.at(places[:, 0])
    cells = seen.cells[pairs[0]] * len(along) + np.repeat(range(len(along)), [own.shape[1] for own in along])
    options = []
    for kind in kinds_for(asked, np.quantile(ends, 0.01)):
        level = np.maximum(ends, 1e-6) if kind == "gain" else ends
        slope = np.sqrt(level[0] * level[1]) if kind == "gain" else np.ones(len(design))
        steps = slope * np.diff(np.log(level) if kind == "gain" else level, axis=0)[0]
        weights, scale = _inliers(terms := design * slope[:, None], steps, TIGHT_TUKEY if tried else TUKEY)
        counts: np.ndarray = np.bincount(cells, weights)
        means: np.ndarray = np.column_stack(
            [np.bincount(cells, weights * own)[counts > 0.5] for own in (*terms.T, steps)]
        )
        counts = counts[counts > 0.5]
        means = means / counts[:, None]
        options.append((scale, kind, regress(seen.basis, means[:, :-1], means[:, -1], scale**2 / counts, means[:, :0])))
    _, kind, fit = min(options, key=lambda option: option[0])
    trust = trusted(fit, asked)
    if tried:
        trust = float(trust > 0 or (fit.explained > WORTH_TRYING and fit.significance > SIGNIFICANT[1]))
    return seen.field(kind, trust * fit.coefficients * (unit if kind == "offset" else 1)) if trust else None


def from_classes(
    seen: Brightness, labels: np.ndarray, levels: np.ndarray, variance: float, asked: str
) -> tuple[LightField | None, Regression | None]:
    """`levels` is each class's brightness under even light, and `variance` that of one independent pixel about it.

    Returns any field that promises something, and its regression.
    """
    known = np.flatnonzero(labels.ravel() < len(levels))
    known = known[:: len(known) // 60_000 | 1]
    places = seen.places.reshape(4, -1).take(known, axis=1)
    keys = seen.cells[known] * len(levels) + labels.ravel()[known]
    held = np.flatnonzero((counts := np.bincount(keys)) >= 4)
    if len(held) < len(levels) + 2 * len(seen.basis.powers):
        return None, None
    *centres, means = (np.bincount(keys, own)[held] / counts[held] for own in (*places, seen.values.ravel()[known]))
    design, counts, own = seen.basis.at(np.array(centres)), counts[held], levels[held % len(levels)]
    classes, options = np.equal.outer(held % len(levels), np.arange(len(levels))), []
    for kind in kinds_for(asked, min(own.min(), means.min())):
        slope = np.maximum(own, 1e-6 * np.abs(own).max() + 1e-300) if kind == "gain" else np.ones(len(own))
        shifts = np.log(np.maximum(means / slope, 1e-3)) if kind == "gain" else means - own
        fit = regress(seen.basis, design * slope[:, None], shifts * slope, variance / counts, classes * slope[:, None])
        options.append((fit.leftover + USUALLY_GAIN * (kind == "offset"), kind, fit, shifts, counts * slope**2))
    _, kind, fit, shifts, weights = min(options, key=lambda option: option[0])
    level = np.average(shifts - design @ fit.coefficients, weights=weights + 1e-300)
    return (seen.field(kind, fit.coefficients, level), fit) if fit.significance > PROMISING else (None, None)
