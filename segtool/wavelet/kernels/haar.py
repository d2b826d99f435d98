"""Shrinkage in the undecimated Haar frame."""

from typing import Any

import numpy as np

from segtool.runtime.jit import helper, kernel
from segtool.wavelet.kernels.planes import Array, Tuning, between, f32, u64


@helper
def square_mean(x: Array, i: Any, a: Any, b: Any) -> Any:
    return f32(0.25) * ((x[i] + x[i + a]) + (x[i + b] + x[i + a + b]))


@helper
def _square_spread(x: Array, i: Any, a: Any, b: Any, mean: Any) -> Any:
    p, q, r, s = x[i] - mean, x[i + a] - mean, x[i + b] - mean, x[i + a + b] - mean
    return f32(0.25) * (p * p + q * q + r * r + s * s)


@helper
def _analyse(x: Array, radius: Array, mean: Array, clipped: Array, lo: Any, hi: Any, shifts: Array) -> None:
    """One Haar level: each cell's mean, and the share of its details that lies within the radius.

    On the normalised frame a cell's detail coefficients have the length of its standard deviation.
    """
    c, b, a = u64(shifts[0]), u64(shifts[1]), u64(shifts[2])
    if c == 0:
        for i in range(lo, hi):
            m = square_mean(x, i, a, b)
            clipped[i] = min(f32(1), radius[i] / np.sqrt(_square_spread(x, i, a, b, m) + f32(1e-12)))
            mean[i] = m
    else:
        for i in range(lo, hi):
            m = f32(0.5) * (square_mean(x, i, a, b) + square_mean(x, i + c, a, b))
            spread = f32(0.5) * (_square_spread(x, i, a, b, m) + _square_spread(x, i + c, a, b, m))
            clipped[i] = min(f32(1), radius[i] / np.sqrt(spread + f32(1e-12)))
            mean[i] = m


@helper
def _synthesise(x: Array, clipped: Array, carried: Array, out: Array, lo: Any, hi: Any, shifts: Array) -> None:
    """The adjoint of one level: what clipping removes from x, with the coarser levels' part carried in."""
    c, b, a = u64(shifts[0]), u64(shifts[1]), u64(shifts[2])
    back = a + b + c
    if c == 0:
        for i in range(lo, hi):
            out[i] = x[i] * square_mean(clipped, i - back, a, b) + square_mean(carried, i - back, a, b)
    else:
        for i in range(lo, hi):
            j = i - back
            share = square_mean(clipped, j, a, b) + square_mean(clipped, j + c, a, b)
            out[i] = f32(0.5) * (x[i] * share + square_mean(carried, j, a, b) + square_mean(carried, j + c, a, b))


@kernel
def clipped_details(v: Array, radii: Array, shifts: Array, work: Array, out: Array, lo: Any, hi: Any) -> None:
    """out = Wt clip(W v) in the undecimated Haar frame. `work` holds 2 * levels + 1 planes with zero margins."""
    levels = len(shifts)
    for level in range(levels):
        source = v if level == 0 else work[level - 1]
        _analyse(source, radii[level], work[level], work[levels + level], lo, hi, shifts[level])
    carried = work[2 * levels]
    for level in range(levels - 1, -1, -1):
        mean, clipped = work[level], work[levels + level]
        if level == levels - 1:
            for i in range(lo, hi):
                carried[i] = -clipped[i] * mean[i]
        else:
            for i in range(lo, hi):
                carried[i] = out[i] - clipped[i] * mean[i]
        _synthesise(v if level == 0 else work[level - 1], clipped, carried, out, lo, hi, shifts[level])


@helper
def set_radii(
    conductance: Array, tuning: Tuning, ambiguity: float, shifts: Array, radii: Array, lo: Any, hi: Any
) -> None:
    """A cell is smoothed as strongly as its least conductive pixel allows."""
    for level in range(len(shifts)):
        x, out = conductance if level == 0 else radii[level - 1], radii[level]
        scale = between(tuning.falloff if level else tuning.radius, ambiguity)
        c, b, a = u64(shifts[level, 0]), u64(shifts[level, 1]), u64(shifts[level, 2])
        for i in range(lo, hi):
            out[i] = scale * min(min(x[i], x[i + a]), min(x[i + b], x[i + a + b]))
        if c:
            for i in range(lo, hi):
                j = i + c
                out[i] = min(out[i], scale * min(min(x[j], x[j + a]), min(x[j + b], x[j + a + b])))
