"""The paper's own pass, in the undecimated Haar frame of a picture, wrapping around.

A level's cell has its corners `shift` pixels apart. Under BayesShrink details are never stored: they are computed once
for their variance and again to be shrunk, which is cheaper than moving them through memory.
"""

from typing import Any

import numpy as np

from segtool.runtime.jit import helper, kernel
from segtool.wavelet.kernels.planes import Array, f32, u64

RUN = 1024  # pixels at a time, so that every class's run stays in the cache
LEAST_LOG_ODDS = -60  # clear of float32's slow denormals


@helper
def _exp(x: Any) -> Any:
    """To float32's precision, where `fast_exp` would move the pass at which the probabilities settle."""
    whole = np.floor(x * f32(1.44269504) + f32(0.5))
    r = x - whole * f32(0.69314718)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power = np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * power


@helper
def _odds(logits: Array, start: Any, count: Any, odds: Array, top: Array, scale: Array) -> None:
    """A run's softmax, as odds[k] * scale."""
    for i in range(count):
        top[i], scale[i] = logits[0, start + i], f32(0)
    for k in range(1, len(logits)):
        for i in range(count):
            top[i] = max(top[i], logits[k, start + i])
    for k in range(len(logits)):
        for i in range(count):
            odds[k, i] = _exp(max(logits[k, start + i] - top[i], f32(LEAST_LOG_ODDS)))
            scale[i] += odds[k, i]
    for i in range(count):
        scale[i] = f32(1) / scale[i]


@helper
def _buffers(classes: int) -> tuple[Array, ...]:
    return np.empty((classes, RUN), f32), np.empty(RUN, f32), np.empty(RUN, f32)


@kernel
def softmax(logits: Array, out: Array) -> None:
    """Both are (classes, pixels)."""
    odds, top, scale = _buffers(len(logits))
    for first in range(0, logits.shape[1], RUN):
        start, count = u64(first), u64(min(RUN, logits.shape[1] - first))
        _odds(logits, start, count, odds, top, scale)
        for k in range(len(logits)):
            for i in range(count):
                out[k, start + i] = odds[k, i] * scale[i]


@kernel
def step(fields: Array, posterior: Array, kept: float, length: float, out: Array) -> None:
    """out = kept * fields + length * (posterior - softmax(fields))."""
    odds, top, scale = _buffers(len(fields))
    for first in range(0, fields.shape[1], RUN):
        start, count = u64(first), u64(min(RUN, fields.shape[1] - first))
        _odds(fields, start, count, odds, top, scale)
        for k in range(len(fields)):
            for i in range(count):
                gradient = posterior[k, start + i] - odds[k, i] * scale[i]
                out[k, start + i] = f32(kept) * fields[k, start + i] + f32(length) * gradient


@helper
def _cell(x: Array, y: Any, below: Any, i: Any, right: Any) -> tuple[Any, ...]:
    """Four times its mean and its three details."""
    upper, lower = x[y, i] + x[y, right], x[below, i] + x[below, right]
    across, under = x[y, i] - x[y, right], x[below, i] - x[below, right]
    return upper + lower, across + under, upper - lower, across - under


@helper
def _spans(width: int, shift: int) -> tuple[tuple[Any, ...], ...]:
    """The columns whose neighbour lies `shift` to the right, and those whose neighbour has wrapped; with its offset."""
    return (u64(0), u64(width - shift), u64(shift)), (u64(width - shift), u64(width), u64(shift - width))


@helper
def _analyse(x: Array, shift: int, means: Array, squares: Array) -> None:
    """One level's means, and the mean square of each of its details."""
    height, width = x.shape
    squares[:] = 0
    for row in range(height):
        y, below = u64(row), u64((row + shift) % height)
        first = second = third = f32(0)
        for lo, hi, offset in _spans(width, shift):
            for i in range(lo, hi):
                mean, h, v, d = _cell(x, y, below, i, i + offset)
                means[y, i] = f32(0.25) * mean
                first, second, third = first + h * h, second + v * v, third + d * d
        squares[0], squares[1], squares[2] = squares[0] + first, squares[1] + second, squares[2] + third
    for band in range(3):
        squares[band] /= 16 * x.size


@helper
def _soft(value: Any, limit: Any) -> Any:
    return value - min(max(value, -limit), limit)


@helper
def _accumulate(x: Array, shift: int, means: Array, details: Array, limit: Any) -> None:
    """One level's means; its details are added to `details`, which are kept at four times their size, and shrunk."""
    height, width = x.shape
    for row in range(height):
        y, below = u64(row), u64((row + shift) % height)
        for lo, hi, offset in _spans(width, shift):
            for i in range(lo, hi):
                mean, h, v, d = _cell(x, y, below, i, i + offset)
                means[y, i] = f32(0.25) * mean
                details[0, y, i] = _soft(details[0, y, i] + h, limit)
                details[1, y, i] = _soft(details[1, y, i] + v, limit)
                details[2, y, i] = _soft(details[2, y, i] + d, limit)


@helper
def _details(x: Array, y: Any, below: Any, i: Any, right: Any) -> tuple[Any, ...]:
    """From a plane, or from its three stored bands."""
    if x.ndim == 3:
        return x[0, y, i], x[1, y, i], x[2, y, i]
    else:  # numba drops the branch that does not fit
        return _cell(x, y, below, i, right)[1:]


@helper
def _synthesise(x: Array, shift: int, means: Array, limits: Array, out: Array, rows: Array) -> None:
    """One level back, from `means` and the shrunk details of `x`. `rows` holds what cells give their corners."""
    height, width = out.shape
    first, second, third = f32(4 * limits[0]), f32(4 * limits[1]), f32(4 * limits[2])
    for start in range(shift):
        for turn in range(height // shift + 1):  # from the last row, whose lower corners have wrapped to the first
            row = start + (turn - 1) * shift
            y, below, now, before = u64(row % height), u64((row + shift) % height), 2 + turn % 2 * 2, 4 - turn % 2 * 2
            for lo, hi, offset in _spans(width, shift):
                for i in range(lo, hi):
                    h, v, d = _details(x, y, below, i, i + offset)
                    mean, h, v, d = f32(4) * means[y, i], _soft(h, first), _soft(v, second), _soft(d, third)
                    rows[0, i], rows[1, i + offset] = (mean + v) + (h + d), (mean + v) - (h + d)
                    rows[now, i], rows[now + 1, i + offset] = (mean - v) + (h - d), (mean - v) - (h - d)
            for i in range(u64(width if turn else 0)):
                out[y, i] = f32(1 / 16) * ((rows[0, i] + rows[1, i]) + (rows[before, i] + rows[before + 1, i]))


@kernel
def analyse(x: Array, means: Array, squares: Array) -> None:
    """Fills means (levels, y, x) and squares (levels, 3), finest first. Each side must divide by 2 ** levels."""
    for level in range(len(means)):
        _analyse(means[level - 1] if level else x, 1 << level, means[level], squares[level])


@kernel
def shrink(x: Array, means: Array, limits: Array, spare: Array, out: Array) -> None:
    """out = Wt soft(W x, limits), with `means` from `analyse`. The levels take turns in `out` and `spare`."""
    rows, coarser = np.empty((6, x.shape[1]), f32), means[-1]
    for level in range(len(means) - 1, -1, -1):
        finer = spare if level % 2 else out
        _synthesise(means[level - 1] if level else x, 1 << level, coarser, limits[level], finer, rows)
        coarser = finer


@kernel
def accumulate(x: Array, coarse: Array, details: Array, limit: float, means: Array, spare: Array, out: Array) -> None:
    """theta = soft(theta + W x, limit) and out = Wt theta, where theta is `coarse` and (levels, 3, y, x) `details`."""
    for level in range(len(means)):
        _accumulate(means[level - 1] if level else x, 1 << level, means[level], details[level], f32(4 * limit))
    for y in range(coarse.shape[0]):
        for i in range(coarse.shape[1]):
            coarse[y, i] += means[len(means) - 1, y, i]
    rows, coarser, no_limits = np.empty((6, x.shape[1]), f32), coarse, np.zeros(3)
    for level in range(len(means) - 1, -1, -1):
        finer = spare if level % 2 else out
        _synthesise(details[level], 1 << level, coarser, no_limits, finer, rows)
        coarser = finer
