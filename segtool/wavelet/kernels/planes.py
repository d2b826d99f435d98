"""The solver's constants, and small operations on its flat planes."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from segtool.runtime.jit import helper

f32 = np.float32
u64: Any = np.uint64
type Array = np.ndarray


class Tuning(NamedTuple):
    """The solver's constants. A pair runs from tiles of clear evidence to tiles of ambiguous evidence."""

    radius: tuple[float, float] = (0.7, 0.9)  # of the finest level's clipping
    falloff: tuple[float, float] = (0.27, 0.35)  # each level's radius over the one before
    step: float = 2.7
    momentum: float = 0.92
    start: tuple[float, float] = (6.0, 0.0)  # log-odds that a unanimous neighbourhood starts with
    passes: tuple[float, float] = (1.0, 24.0)
    sharpen: tuple[float, float] = (3.0, 9.0)  # mean-field steps
    potts: tuple[float, float] = (2.0, 1.6)
    trust: float = 0.75  # mean field is overconfident, so its log-odds are scaled by this
    halo: tuple[float, float] = (3.0, 8.0)
    settled: float = 0.025  # a pixel whose probabilities move less than this in a pass has settled
    absent: float = 0.5  # a class is dropped from a tile where its odds against the best never reach this


@helper
def between(ends: tuple[float, float], share: float) -> Any:
    return f32(ends[0] + (ends[1] - ends[0]) * share)


@helper
def count_between(ends: tuple[float, float], share: float) -> int:
    return int(between(ends, share) + 0.5)


@intrinsic
def _float_from_bits(_context: Any, _bits: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate


@helper
def fast_exp(x: Any) -> Any:
    """exp to 1e-4 for |x| < 80; the library's does not vectorise."""
    scaled = x * f32(1.44269504)
    whole = np.floor(scaled)
    part = scaled - whole
    power = f32(0.99992522) + part * (f32(0.69583354) + part * (f32(0.22606716) + part * f32(0.07802452)))
    return power * _float_from_bits(np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)))  # type: ignore[call-arg]


@helper
def fill(plane: Array, value: Any, lo: Any, hi: Any) -> None:
    for i in range(lo, hi):
        plane[i] = value
