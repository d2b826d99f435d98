"""Separable filters over the last three axes (z, y, x), with mirrored edges.

scipy.ndimage computes the same, but importing it costs more than a small image's whole run.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from segtool.image.tiles import Window
from segtool.runtime.jit import floats, helper, kernel

u64: Any = np.uint64
UNFILTERED = np.ones(1, np.float32)


@helper
def _mirror(i: int, n: int) -> int:
    i %= 2 * n
    return i if i < n else 2 * n - 1 - i


@helper
def _weighted_sum(source: np.ndarray, starts: np.ndarray, taps: np.ndarray, out: np.ndarray, at: Any, n: Any) -> None:
    """out[at:][:n] is the sum of each tap times source[start:][:n]. Taps come in fours, to spare loads and stores."""
    for t in range(0, len(taps), 4):
        a, b, c, d = starts[t], starts[t + 1], starts[t + 2], starts[t + 3]
        p, q, r, s = taps[t], taps[t + 1], taps[t + 2], taps[t + 3]
        if t == 0:
            for i in range(n):
                out[at + i] = p * source[a + i] + q * source[b + i] + r * source[c + i] + s * source[d + i]
        else:
            for i in range(n):
                out[at + i] += p * source[a + i] + q * source[b + i] + r * source[c + i] + s * source[d + i]


@helper
def _in_fours(taps: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(taps) + 3) // 4 * 4, np.float32)
    for t in range(len(taps)):
        padded[t] = taps[t]
    return padded


@kernel
def _separable(source: np.ndarray, down: np.ndarray, across: np.ndarray, target: np.ndarray) -> None:
    """Filter both of the last two axes of three, a row at a time."""
    count, height, width = source.shape
    flat, out, n, reach = source.reshape(-1), target.reshape(-1), u64(width), len(across) // 2
    vertical, horizontal, unfiltered = _in_fours(down), _in_fours(across), not reach and across[0] == 1
    rows, columns = np.empty(len(vertical), np.uint64), np.empty(len(horizontal), np.uint64)
    line, ends = np.empty(width + 2 * reach, np.float32), np.empty((2, reach), np.int64)
    for t in range(len(columns)):
        columns[t] = min(t, 2 * reach)
    for i in range(reach):
        ends[0, i], ends[1, i] = reach + _mirror(i - reach, width), reach + _mirror(width + i, width)
    for plane in range(count):
        for y in range(height):
            for t in range(len(rows)):
                row = y + min(t, len(down) - 1) - len(down) // 2
                rows[t] = (plane * height + (row if 0 <= row < height else _mirror(row, height))) * width
            at = u64((plane * height + y) * width)
            if unfiltered:
                _weighted_sum(flat, rows, vertical, out, at, n)
                continue
            _weighted_sum(flat, rows, vertical, line, u64(reach), n)
            for i in range(reach):
                line[i], line[width + reach + i] = line[ends[0, i]], line[ends[1, i]]
            _weighted_sum(line, columns, horizontal, out, at, n)


def _filtered(planes: np.ndarray, shape: tuple[int, ...], down: np.ndarray, across: np.ndarray) -> np.ndarray:
    target = np.empty(planes.shape, np.float32)
    _separable(floats(planes).reshape(-1, *shape), floats(down), floats(across), target.reshape(-1, *shape))
    return target


def correlate(planes: np.ndarray, taps: np.ndarray, axis: int) -> np.ndarray:
    """Correlate along a negative `axis` with an odd number of taps."""
    if axis == -1:
        return _filtered(planes, planes.shape[-2:], UNFILTERED, taps)
    return _filtered(planes, (planes.shape[axis], math.prod(planes.shape[axis + 1 :])), taps, UNFILTERED)


@lru_cache
def gaussian_taps(sigma: float) -> np.ndarray:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def blur(planes: np.ndarray, sigma: float, depth_sigma: float = 0) -> np.ndarray:
    if depth_sigma > 0.2 and planes.shape[-3] > 1:
        planes = correlate(planes, gaussian_taps(depth_sigma), -3)
    if sigma > 0.2:
        down, across = (gaussian_taps(sigma) if n > 1 else UNFILTERED for n in planes.shape[-2:])
        planes = _filtered(planes, planes.shape[-2:], down, across)
    return planes


def gradients(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    taps = np.array([-0.5, 0, 0.5])
    return correlate(planes, taps, -2), correlate(planes, taps, -1)


@kernel
def _derivatives(down: np.ndarray, across: np.ndarray, scale: np.float32, out: np.ndarray) -> None:
    count, height, width = down.shape
    xx, yx, half = np.empty(width, np.float32), np.empty(width, np.float32), np.float32(0.5)
    for plane in range(count):
        for y in range(height):
            dy, dx = down[plane, y], across[plane, y]
            above, below = down[plane, max(y - 1, 0)], down[plane, min(y + 1, height - 1)]
            for x in range(u64(max(width - 2, 0))):
                xx[x + u64(1)], yx[x + u64(1)] = dx[x + u64(2)] - dx[x], dy[x + u64(2)] - dy[x]
            for edge in (0, width - 1):
                left, right = max(edge - 1, 0), min(edge + 1, width - 1)
                xx[edge], yx[edge] = dx[right] - dx[left], dy[right] - dy[left]
            steep, larger, smaller = out[0, plane, y], out[1, plane, y], out[2, plane, y]
            for x in range(u64(width)):
                steep[x] = scale * np.sqrt(dy[x] * dy[x] + dx[x] * dx[x])
            for x in range(u64(width)):
                yy = below[x] - above[x]
                mean, apart = half * (yy + xx[x]), half * (yy - xx[x])
                gap = np.sqrt(apart * apart + yx[x] * yx[x])
                larger[x], smaller[x] = half * scale * scale * (mean + gap), half * scale * scale * (mean - gap)


def derivatives(planes: np.ndarray, scale: float) -> np.ndarray:
    """(3, ...): the gradient's length and the Hessian's two eigenvalues, larger first, per `scale` pixels."""
    down, across = (part.reshape(-1, *planes.shape[-2:]) for part in gradients(planes))
    out = np.empty((3, *down.shape), np.float32)
    _derivatives(down, across, np.float32(scale), out)
    return out.reshape(3, *planes.shape)


def halve(planes: np.ndarray) -> np.ndarray:
    """Means of 2 x 2 pixels; an odd edge repeats."""
    height, width = planes.shape[-2:]
    if height % 2 or width % 2:
        planes = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(0, height % 2), (0, width % 2)], mode="edge")
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) * np.float32(0.25)


@kernel
def _enlarge(source: np.ndarray, factor: int, target: np.ndarray) -> None:
    count, height, width = source.shape
    wide = np.empty((height, target.shape[2]), np.float32)
    left, right = np.empty(target.shape[2], np.uint32), np.empty(target.shape[2], np.uint32)
    share = np.empty(target.shape[2], np.float32)
    for x in range(target.shape[2]):
        at = max((x + 0.5) / factor - 0.5, 0.0)
        left[x], right[x], share[x] = min(int(at), width - 1), min(int(at) + 1, width - 1), at - int(at)
    for plane in range(count):
        for y in range(height):
            row, out = source[plane, y], wide[y]
            for x in range(len(out)):
                out[x] = row[left[x]] + share[x] * (row[right[x]] - row[left[x]])
        for y in range(target.shape[1]):
            at = max((y + 0.5) / factor - 0.5, 0.0)
            upper, lower = wide[min(int(at), height - 1)], wide[min(int(at) + 1, height - 1)]
            out, part = target[plane, y], np.float32(at - int(at))
            for x in range(len(out)):
                out[x] = upper[x] + part * (lower[x] - upper[x])


def enlarge(planes: np.ndarray, factor: int, size: tuple[int, ...]) -> np.ndarray:
    """Undo a reduction by `factor`, bilinearly, to the (y, x) `size`."""
    if factor == 1:
        return planes
    target = np.empty((*planes.shape[:-2], *size), np.float32)
    _enlarge(floats(planes).reshape(-1, *planes.shape[-2:]), factor, target.reshape(-1, *size))
    return target


def wide_blurs(planes: np.ndarray, sigmas: Iterable[float]) -> Iterator[np.ndarray]:
    """Blurs in rising order, whose cost does not grow with their width: wide ones are made on a reduced copy."""
    small, factor = planes, 1
    for sigma in sigmas:
        while sigma / factor >= 3:
            small, factor = halve(small), 2 * factor
        yield enlarge(blur(small, sigma / factor), factor, planes.shape[-2:])


def wide_blur(planes: np.ndarray, sigma: float) -> np.ndarray:
    return next(wide_blurs(planes, [sigma]))


def masked_blur(planes: np.ndarray, valid: np.ndarray, sigma: float, depth_sigma: float = 0) -> np.ndarray:
    """Local means of the valid pixels alone."""
    weight = valid[None].astype(np.float32)
    stack = wide_blur(blur(np.concatenate([planes * weight, weight]), 0, depth_sigma), sigma)
    return stack[:-1] / np.maximum(stack[-1], 1e-6)


def shrink(planes: np.ndarray, factor: int) -> np.ndarray:
    """Reduce by a power of two."""
    return planes if factor == 1 else shrink(halve(planes), factor // 2)


def enlarge_window(small: np.ndarray, factor: int, window: Window) -> np.ndarray:
    """A full-size window of planes that are kept reduced by `factor`."""
    top, left = (max(at // factor - 1, 0) for at in window.start[1:])
    crop = small[..., window.slices[0], top : window.stop[1] // factor + 2, left : window.stop[2] // factor + 2]
    large = enlarge(crop, factor, (window.stop[1] - top * factor, window.stop[2] - left * factor))
    return large[..., window.start[1] - top * factor :, window.start[2] - left * factor :]
