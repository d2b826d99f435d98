"""What is undone in an image's values before a model reads them: specks, uneven light, and another gain or level."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.polynomial.legendre import legvander

from segtool.image.specks import Specks
from segtool.image.tiles import Window


def legendre(at: np.ndarray, length: int, terms: int) -> np.ndarray:
    """(N, terms): the polynomials at pixels `at` of an axis."""
    return legvander((2 * at + 1) / length - 1, terms - 1)


@lru_cache(64)
def _along(start: int, stop: int, length: int, terms: int) -> np.ndarray:
    return legendre(np.arange(start, stop), length, terms)


@dataclass
class LightField:
    """A polynomial over frames and space: the logarithm of a gain, or an offset."""

    kind: Literal["gain", "offset"]
    coefficients: np.ndarray  # of Legendre polynomials along (t, z, y, x)
    grid: tuple[int, ...]
    loadings: np.ndarray  # how far each band follows it

    def at(self, window: Window) -> np.ndarray:
        starts, stops = (window.frame, *window.start), (window.frame + 1, *window.stop)
        t, z, y, x = map(_along, starts, stops, self.grid, self.coefficients.shape, strict=True)
        planes = np.einsum("t,Zz,tzyx->Zyx", t[0], z, self.coefficients)
        return (y @ planes).astype(np.float32) @ x.T.astype(np.float32)

    def removed(self, values: np.ndarray, window: Window) -> np.ndarray:
        field = self.loadings.astype(np.float32)[:, None, None, None] * self.at(window)
        return values * np.exp(-field) if self.kind == "gain" else values - field


@dataclass
class Correction:
    light: LightField | None = None
    gain: np.ndarray = field(default_factory=lambda: np.empty(0))  # for each band, as is the offset; or empty
    offset: np.ndarray = field(default_factory=lambda: np.empty(0))
    specks: Specks | None = None

    def __bool__(self) -> bool:
        return bool(self.light or self.gain.size or self.specks)

    def applied(self, values: np.ndarray, valid: np.ndarray, window: Window) -> np.ndarray:
        if self.specks:
            values = self.specks.covered(values, valid)
        with np.errstate(over="ignore", invalid="ignore"):  # in pixels that are left out
            if self.light:
                values = self.light.removed(values, window)
            if self.gain.size:
                gain, offset = np.array([self.gain, self.offset], np.result_type(values, np.float32))
                values = values * gain[:, None, None, None] + offset[:, None, None, None]
        return values
