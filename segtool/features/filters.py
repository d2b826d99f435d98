"""Separable filters over the last three axes (z, y, x), with mirrored edges.

scipy.ndimage computes the same, but importing it costs more than a small image's whole run.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from segtool.image.tiles import Window
from segtool.runtime.jit import floats, helper, kernel

u64: Any = np.uint64


@helper
def _mirror(i: int, n: int) -> int:
    i %= 2 * n
    return i if i < n else 2 * n - 1 - i


@kernel
def _correlate(source: np.ndarray, taps: np.ndarray, target: np.ndarray) -> None:
    """Filter the middle axis of (outer, n, inner)."""
    outer, n, inner = source.shape
    reach = len(taps) // 2
    if inner == 1:
        rows, outs, padded = source.reshape(outer, n), target.reshape(outer, n), np.empty(n + 2 * reach, np.float32)
        for o in range(outer):
            row, out = rows[o], outs[o]
            for i in range(reach):
                padded[i], padded[n + reach + i] = row[_mirror(i - reach, n)], row[_mirror(n + i, n)]
            for i in range(u64(n)):
                padded[i + u64(reach)], out[i] = row[i], 0
            for t in range(u64(len(taps))):
                tap = taps[t]
                for i in range(u64(n)):
                    out[i] += tap * padded[i + t]
        return
    for o in range(outer):
        for j in range(n):
            out = target[o, j]
            for i in range(inner):
                out[i] = 0
            for t in range(len(taps)):
                row, tap = source[o, _mirror(j + t - reach, n)], taps[t]
                for i in range(inner):
                    out[i] += tap * row[i]


def correlate(planes: np.ndarray, taps: np.ndarray, axis: int) -> np.ndarray:
    """Correlate along a negative `axis` with an odd number of taps."""
    source = floats(planes)
    source = source.reshape(-1, planes.shape[axis], int(np.prod(planes.shape[axis:][1:])))
    target = np.empty_like(source)
    _correlate(source, taps.astype(np.float32), target)
    return target.reshape(planes.shape)


@lru_cache
def gaussian_taps(sigma: float) -> np.ndarray:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return taps / taps.sum()


def blur(planes: np.ndarray, sigma: float, depth_sigma: float = 0) -> np.ndarray:
    for axis, width in ((-3, depth_sigma), (-2, sigma), (-1, sigma)):
        if width > 0.2 and planes.shape[axis] > 1:
            planes = correlate(planes, gaussian_taps(width), axis)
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


def wide_blur(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A blur whose cost does not grow with `sigma`: wide ones are made on a reduced copy."""
    small, factor = planes, 1
    while sigma / factor >= 3:
        small, factor = halve(small), 2 * factor
    return enlarge(blur(small, sigma / factor), factor, planes.shape[-2:])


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
