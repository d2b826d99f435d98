"""CIE Lab from sRGB, and the strength of an image's edges."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from segtool.features import filters

_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_RELATIVE_XYZ = (_TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)
_TO_LAB = np.array([[0, 1.16, 0], [5, -5, 0], [0, 2, -2]], np.float32)
_STEPS = 4095
_RAMP = np.linspace(0, 1, _STEPS + 1)
_LINEAR = np.where(_RAMP > 0.04045, ((_RAMP + 0.055) / 1.055) ** 2.4, _RAMP / 12.92).astype(np.float32)


def lab(rgb: np.ndarray) -> np.ndarray:
    """(3, ...) sRGB in [0, 1] as Lab / 100."""
    linear = _LINEAR.take((rgb.reshape(3, -1) * _STEPS + 0.5).astype(np.int32), mode="clip")
    xyz = _TO_RELATIVE_XYZ @ linear
    # The cube root is concave and meets its tangent at the knee, so the smaller of the two is Lab's curve.
    root = np.exp(np.log(np.maximum(xyz, np.float32(0.008856))) / 3)
    planes = _TO_LAB @ np.minimum(root, np.float32(7.787) * xyz + np.float32(16 / 116))
    planes[0] -= 0.16
    return planes.reshape(rgb.shape)


def edge_energy(planes: np.ndarray, sigma: float = 0.8) -> np.ndarray:
    """The squared gradient, summed over the first axis."""
    down, across = filters.gradients(filters.blur(planes, sigma))
    return (down * down + across * across).sum(axis=0)


def detail_energy(planes: np.ndarray) -> np.ndarray:
    """The squared difference from a slight blur, which a sharp step has and smooth noise lacks."""
    detail = planes - filters.blur(planes, 0.8)
    return (detail * detail).sum(axis=0)


EdgeCue = Literal["none", "gradient", "detail"]
EDGE_CUES: dict[EdgeCue, Callable[[np.ndarray], np.ndarray]] = {"gradient": edge_energy, "detail": detail_energy}
