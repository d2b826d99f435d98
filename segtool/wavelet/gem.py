"""Figueiredo's generalised EM, on PyWavelets' transforms or, for pictures in the undecimated Haar frame, on kernels.

docs/models.md lists the corrections to the paper.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pywt

from segtool.image.tiles import Window, whole
from segtool.models.class_model import softmax
from segtool.runtime.jit import floats
from segtool.wavelet.fast import Solution
from segtool.wavelet.kernels import published

XI = 0.5  # bounds the curvature of the multinomial logistic log-likelihood


@dataclass(frozen=True)
class Frame:
    """A tight wavelet frame over `axes`. Coefficients are a list: the coarse band, then details, coarsest first."""

    wavelet: str
    levels: int
    decimated: bool
    axes: tuple[int, ...]

    @property
    def _orientations(self) -> list[str]:
        return [
            format(i, f"0{len(self.axes)}b").replace("0", "a").replace("1", "d") for i in range(1, 2 ** len(self.axes))
        ]

    def analyse(self, fields: np.ndarray) -> list[np.ndarray]:
        if self.decimated:
            coarse, details = fields, list[dict[str, np.ndarray]]()
            for _ in range(self.levels):
                details.insert(0, pywt.dwtn(coarse, self.wavelet, "periodization", self.axes))
                coarse = details[0]["a" * len(self.axes)]
        else:
            coarse, *details = pywt.swtn(fields, self.wavelet, self.levels, axes=self.axes, trim_approx=True, norm=True)
        return [coarse, *(level[key] for level in details for key in self._orientations)]

    def synthesise(self, bands: list[np.ndarray]) -> np.ndarray:
        keys, coarse = self._orientations, bands[0]
        details = [dict(zip(keys, bands[1 + i * len(keys) :], strict=False)) for i in range(self.levels)]
        if self.decimated:
            return pywt.waverecn([coarse, *details], self.wavelet, "periodization", self.axes)
        return pywt.iswtn([coarse, *details], self.wavelet, axes=self.axes, norm=True)

    def noise_gains(self) -> list[float]:
        """The variance of unit white noise in each detail band."""
        gain = 1.0 if self.decimated else 0.5 ** len(self.axes)
        return [gain**level for level in range(self.levels, 0, -1) for _ in self._orientations]


@dataclass(frozen=True)
class GemSolver:
    wavelet: str = "haar"
    levels: int = 1
    decimated: bool = False
    threshold: float | str = "bayesshrink"
    inner: int = 4
    epsilon: float = 0.001
    iterations: int = 50
    smoothness: float = 1.0

    @property
    def halo(self) -> int:
        return max(32, 2 * self._reach)

    @property
    def _reach(self) -> int:
        return pywt.Wavelet(self.wavelet).dec_len << self.levels

    def _limit(self, band: np.ndarray, gain: float) -> np.ndarray | float:
        if not isinstance(self.threshold, str):
            return self.smoothness * self.threshold / XI
        return self._bayes_limit((band * band).mean(axis=tuple(range(1, band.ndim)), keepdims=True), gain)

    def _bayes_limit(self, mean_square: np.ndarray, gain: np.ndarray | float) -> np.ndarray:
        # The noise is that of the surrogate, 1 / XI; the finest band would put it near zero.
        noise = gain / XI
        return self.smoothness * noise / np.sqrt(np.maximum(mean_square - noise, 1e-12))

    def ascend(self, evidence: np.ndarray, frame: Frame) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """The coefficients and the prior probabilities after each E-step and its `inner` passes."""
        fields = np.zeros_like(evidence)
        theta, prior = frame.analyse(fields), softmax(fields)
        for _ in range(self.iterations):
            posterior = softmax(evidence + fields)
            for _ in range(self.inner):
                step = (posterior - prior) / XI
                if isinstance(self.threshold, str):
                    # BayesShrink reads the signal's variance from the coefficients, so it needs the field's own.
                    theta = frame.analyse(fields + step)
                else:
                    theta = [old + change for old, change in zip(theta, frame.analyse(step), strict=True)]
                for band, gain in zip(theta[1:], frame.noise_gains(), strict=True):
                    limit = self._limit(band, gain)
                    band -= np.clip(band, -limit, limit)
                fields = frame.synthesise(theta)
                prior = softmax(fields)
            yield theta, prior

    def _shrinker(self, plane: tuple[int, ...], classes: int, frame: Frame) -> Callable[..., None]:
        """A function from a class and its step to its new field."""
        means, spare = np.empty((self.levels, *plane), np.float32), np.empty(plane, np.float32)
        if not isinstance(self.threshold, str):
            coarse, details = (np.zeros((classes, *bands, *plane), np.float32) for bands in ((), (self.levels, 3)))
            limit = self._limit(coarse, 1.0)
            return lambda k, step, field: published.accumulate(step, coarse[k], details[k], limit, means, spare, field)
        squares, gains = np.empty((self.levels, 3)), np.reshape(frame.noise_gains()[::-1], (-1, 3))

        def shrink(_: int, stepped: np.ndarray, field: np.ndarray) -> None:
            published.analyse(stepped, means, squares)
            published.shrink(stepped, means, self._bayes_limit(squares, gains), spare, field)

        return shrink

    def _ascend_in_kernels(self, evidence: np.ndarray, frame: Frame) -> Iterator[np.ndarray]:
        """The priors of `ascend`, for a picture in the undecimated Haar frame."""
        plane, flat = evidence.shape[2:], floats(evidence).reshape(len(evidence), -1)
        fields, stepped, posterior = (np.zeros_like(flat) for _ in range(3))
        shrink, kept = self._shrinker(plane, len(flat), frame), float(isinstance(self.threshold, str))
        for _ in range(self.iterations):
            published.softmax(np.add(flat, fields, out=stepped), posterior)
            for _ in range(self.inner):
                published.step(fields, posterior, kept, 1 / XI, stepped)
                for k in range(len(flat)):
                    shrink(k, stepped[k].reshape(plane), fields[k].reshape(plane))
            published.softmax(fields, prior := np.empty_like(flat))
            yield prior.reshape(evidence.shape)

    def priors(self, evidence: np.ndarray, frame: Frame) -> Iterator[np.ndarray]:
        if frame == Frame("haar", self.levels, False, (2, 3)):
            return self._ascend_in_kernels(evidence, frame)
        return (prior for _, prior in self.ascend(evidence, frame))

    def solve(
        self,
        evidence: np.ndarray,
        conductance: np.ndarray | None = None,
        core: Window | None = None,
        probabilities: bool = True,
    ) -> Solution:
        """As FastSolver.solve. The paper's prior does not heed edges, so `conductance` is unused."""
        extent = evidence.shape[1:]
        axes = (1, 2, 3) if extent[0] > 1 else (2, 3)
        # The transforms wrap around, so a mirrored border keeps opposite edges apart.
        reach = self._reach
        border = [
            (reach, reach + -n % 2**self.levels) if axis in axes else (0, 0) for axis, n in enumerate(evidence.shape)
        ]
        padded = np.pad(evidence - evidence.max(axis=0), border, mode="symmetric")
        prior, converged = np.zeros_like(padded), False
        for now in self.priors(padded, Frame(self.wavelet, self.levels, self.decimated, axes)):
            change = np.subtract(prior, now, out=prior)
            prior, converged = now, bool(np.abs(change, out=change).mean() < self.epsilon)
            if converged:
                break
        kept = (slice(None), *(slice(before, before + n) for (before, _), n in zip(border[1:], extent, strict=True)))
        # The answer is the prior, as in the paper, less the classes that a pixel's label or value rules out.
        shares = np.where(padded[kept] < -1e5, 0, prior[kept])[:, *(core or whole(extent)).slices]
        shares /= shares.sum(axis=0)
        return Solution(shares.argmax(axis=0).astype(np.uint16), shares if probabilities else None, converged)
