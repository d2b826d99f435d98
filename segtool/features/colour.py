"""CIE Lab from sRGB, and the strength of an image's edges."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from segtool.features import filters
from segtool.runtime.jit import floats, helper, kernel

f32 = np.float32
u64: Any = np.uint64

_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_RELATIVE_XYZ = (_TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)
_STEPS = 4095
_RAMP = np.linspace(0, 1, _STEPS + 1)
_LINEAR = np.where(_RAMP > 0.04045, ((_RAMP + 0.055) / 1.055) ** 2.4, _RAMP / 12.92).astype(np.float32)


@helper
def _lab_curve(t: Any) -> Any:
    """The cube root is concave and meets its tangent at the knee, so the smaller of the two is Lab's curve."""
    x = max(t, f32(0.008856))
    root = np.sqrt(np.sqrt(x * np.sqrt(np.sqrt(x))))  # the power 5/16, from which Halley's steps reach a third
    for _ in range(2):
        cube = root * root * root
        root *= (cube + x + x) / (cube + cube + x)
    return min(root, f32(7.787) * t + f32(16 / 116))


@kernel
def _lab(rgb: np.ndarray, linear: np.ndarray, to_xyz: np.ndarray, out: np.ndarray) -> None:
    steps, chunk = f32(len(linear) - 1), 1024
    light, curved = np.empty((3, chunk), np.float32), np.empty((3, chunk), np.float32)
    for start in range(u64(0), u64(rgb.shape[1]), u64(chunk)):
        n = min(u64(chunk), u64(rgb.shape[1]) - start)
        for band in range(3):
            for i in range(n):
                light[band, i] = linear[np.uint32(min(max(rgb[band, start + i] * steps + f32(0.5), f32(0)), steps))]
        for axis in range(3):
            red, green, blue = to_xyz[axis, 0], to_xyz[axis, 1], to_xyz[axis, 2]
            for i in range(n):
                curved[axis, i] = _lab_curve(red * light[0, i] + green * light[1, i] + blue * light[2, i])
        for i in range(n):
            out[0, start + i] = f32(1.16) * curved[1, i] - f32(0.16)
        for i in range(n):
            out[1, start + i] = f32(5) * (curved[0, i] - curved[1, i])
        for i in range(n):
            out[2, start + i] = f32(2) * (curved[1, i] - curved[2, i])


def lab(rgb: np.ndarray) -> np.ndarray:
    """(3, ...) finite sRGB in [0, 1] as Lab / 100."""
    out = np.empty(rgb.shape, np.float32)
    _lab(floats(rgb).reshape(3, -1), _LINEAR, _TO_RELATIVE_XYZ, out.reshape(3, -1))
    return out


def edge_energy(planes: np.ndarray, sigma: float = 0.8) -> np.ndarray:
    """The squared gradient, summed over the first axis."""
    down, across = filters.gradients(filters.blur(planes, sigma))
    return (down * down + across * across).sum(axis=0)


def detail_energy(planes: np.ndarray) -> np.ndarray:
    """The squared difference from a slight blur, which a sharp step has and smooth noise lacks."""
    detail = planes - filters.blur(planes, 0.8)
    return (detail * detail).sum(axis=0)


type EdgeCue = Literal["none", "gradient", "detail"]
EDGE_CUES: dict[EdgeCue, Callable[[np.ndarray], np.ndarray]] = {"gradient": edge_energy, "detail": detail_energy}
