"""The light field under which an image's histogram is sharpest. It needs no classes, and only a few pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from segtool.fitting.field_regression import DECAY
from segtool.fitting.light import GUESSED_DEGREE, Brightness, kinds_for
from segtool.image.correction import LightField

POINTS = 4000
STEPS = 6
STRONGEST = 3.0  # the logarithm of a gain; a few pixels can be drawn together by any
NOISE = 0.04  # of the range of the values: as much as leaves classes their own peaks
BLURRING = 0.05  # nats of entropy that a true field may add, where the light happened to lay one class on another
DISTINCT = 0.1  # of the spread of the values, by which two fields must differ for both to be tried
BINS, BANDWIDTH = 256, 2.0  # over twice the usual range of the values; in bins
_OFFSETS = np.arange(-4 * BANDWIDTH, 4 * BANDWIDTH + 1)
_KERNEL = np.exp(-0.5 * (_OFFSETS / BANDWIDTH) ** 2)


class Candidate(NamedTuple):
    entropy: float
    kind: str
    coefficients: np.ndarray
    evened: np.ndarray


def _log_density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For values in bins: the logarithm of their own smoothed histogram at each, and its slope."""
    at = np.clip(values + 0.5, 0, BINS - 1).astype(np.intp)
    curve = np.log(np.convolve(np.bincount(at, minlength=BINS), _KERNEL, "same") + 1)
    return curve[at], np.gradient(curve)[at]


@dataclass
class Histogram:
    """Of a few pixels' brightness, in bins."""

    seen: Brightness
    values: np.ndarray
    design: np.ndarray  # the basis at those pixels, less its `centre`, so that no gain narrows them by dimming
    centre: np.ndarray
    unit: float
    first: float  # the value of bin 0

    @classmethod
    def of(cls, seen: Brightness) -> Histogram:
        chosen = np.flatnonzero(seen.valid)
        chosen = chosen[:: len(chosen) // POINTS | 1]
        smooth, design = seen.smooth.ravel()[chosen], seen.basis.at(seen.places.reshape(4, -1)[:, chosen])
        (low, high), rough = np.quantile(smooth, [0.01, 0.99]), seen.values.ravel()[chosen] - smooth
        # Blur mixes thin classes into their neighbours, so there is only as much as the noise calls for.
        values = smooth + rough * min(NOISE * (high - low) / (1.48 * np.median(np.abs(rough)) or 1), 1)
        unit = 2 * (high - low) / BINS or 1.0
        centre = design.mean(axis=0)
        return cls(seen, values / unit, design - centre, centre, unit, low / unit - BINS / 4)

    def _evened(self, kind: str, coefficients: np.ndarray) -> np.ndarray:
        field = self.design @ coefficients
        return self.values * np.exp(-field) if kind == "gain" else self.values - field

    def _sharpened(self, kind: str, coefficients: np.ndarray, degree: float) -> Candidate:
        """Fisher scoring on the entropy, over the terms up to `degree` in space."""
        degrees = self.seen.basis.powers[:, 1:].sum(axis=1)
        free, coefficients = degrees <= degree, coefficients.copy()
        for _ in range(STEPS):
            even = self._evened(kind, coefficients)
            slope, terms = _log_density(even - self.first)[1], self.design[:, free]
            terms = terms * even[:, None] if kind == "gain" else terms
            information = terms.T @ terms * (np.mean(slope**2) + 1e-9)
            ridge = 1e-5 * information.diagonal().mean() * DECAY ** degrees[free] + 1e-9
            pull = terms.T @ slope + ridge * coefficients[free]
            coefficients[free] -= np.linalg.solve(information + np.diag(ridge), pull)
            if kind == "gain":
                coefficients /= max(np.abs(self.design @ coefficients).max() / STRONGEST, 1)
        return self._candidate(kind, coefficients)

    def _candidate(self, kind: str, coefficients: np.ndarray) -> Candidate:
        even = self._evened(kind, coefficients)
        return Candidate(-_log_density(even - self.first)[0].mean(), kind, coefficients, even)

    def _from_guess(self, guess: LightField) -> Candidate:
        powers = self.seen.basis.powers
        room = powers.max(axis=0) + 1 - guess.coefficients.shape
        own = np.pad(guess.coefficients, [(0, more) for more in room])[*powers.T]
        return self._candidate(guess.kind, own / (1 if guess.kind == "gain" else self.unit))

    def is_blurred_by(self, guess: LightField) -> bool:
        return self._from_guess(guess).entropy > self._candidate("offset", 0 * self.centre).entropy + BLURRING

    def _field(self, found: Candidate) -> LightField:
        coefficients = found.coefficients * (1 if found.kind == "gain" else self.unit)
        return self.seen.field(found.kind, coefficients, -self.centre @ coefficients)

    def fields(self, guesses: Sequence[LightField], asked: str) -> tuple[list[LightField], list[LightField]]:
        """The sharpest broad field from even light, with the sharpest supple one if there are guesses; and those.

        Any that is much like an earlier one is left out.
        """
        even, entropy = np.zeros(len(self.centre)), attrgetter("entropy")
        kinds, given = kinds_for(asked, np.quantile(self.values, 0.01)), list(map(self._from_guess, guesses))
        kept = [min((self._sharpened(kind, even, GUESSED_DEGREE) for kind in kinds), key=entropy)]
        supple = [self._sharpened(start.kind, start.coefficients, np.inf) for start in (*kept, *given) if given]

        def is_new(found: Candidate) -> bool:
            if new := all(np.std(found.evened - other.evened) > DISTINCT * other.evened.std() for other in kept):
                kept.append(found)
            return new

        sharpest = [kept[0], *filter(is_new, sorted(supple, key=entropy)[:1])]
        return list(map(self._field, sharpest)), list(map(self._field, filter(is_new, given)))
