"""What a reader learns from a file before it touches the pixels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Geometry:
    """Where the pixels lie in the world; outputs carry it over."""

    size: tuple[float, ...] | None = None  # of a pixel along z, y, x
    unit: str = ""
    dpi: tuple[float, ...] | None = None  # x, y
    geotags: list[tuple[Any, ...]] = field(default_factory=list)
    nifti: Any = None  # the input's header
    ome: bool = False
    transform: np.ndarray | None = None  # 2 x 3, from a pixel corner's (column, row, 1) to map coordinates


@dataclass
class Header:
    format: str
    array: Any
    axes: str | None  # None where the file does not say
    windowed: Any = None  # the same pixels, read by window, if the format allows
    alpha: bool = False
    colour: bool = False  # its bands are known to be red, green and blue
    nodata: tuple[float, ...] = ()
    mask: Any = None  # a (y, x) array stored beside the image
    palette: np.ndarray | None = None  # (256, 4), when indices were asked for
    lossy: bool = False
    geometry: Geometry = field(default_factory=Geometry)
    notes: list[str] = field(default_factory=list)


def upright(pixels: np.ndarray, orientation: int, y: int) -> np.ndarray:
    """Apply an EXIF orientation. Axis `y` is followed by x."""
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(y, y + 1)
    flips = {2: (y + 1,), 3: (y, y + 1), 4: (y,), 6: (y + 1,), 7: (y, y + 1), 8: (y,)}
    return np.flip(pixels, flips.get(orientation, ()))


def upright_shape(shape: tuple[int, ...], orientation: int, y: int) -> tuple[int, ...]:
    return (*shape[:y], shape[y + 1], shape[y], *shape[y + 2 :]) if 5 <= orientation <= 8 else shape
