"""What a reader learns from a file before it touches the pixels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segtool.image.scene import Scaling


@dataclass
class Geometry:
    """Where the pixels lie in the world; outputs carry it over."""

    size: tuple[float, ...] | None = None  # of a pixel along z, y, x
    unit: str = ""
    dpi: tuple[float, ...] | None = None  # x, y
    nifti: Any = None  # the input's header
    ome: bool = False
    crs: str = ""  # WKT
    transform: np.ndarray | None = None  # 2 x 3, from a pixel corner's (column, row, 1) to map coordinates
    control: dict[str, Any] = field(default_factory=dict)  # rasterio's `gcps` and `rpcs`, for unrectified scenes

    @property
    def georeferenced(self) -> bool:
        return self.transform is not None or bool(self.crs or self.control)

    @property
    def affine(self) -> Any:
        from rasterio import Affine

        return Affine.identity() if self.transform is None else Affine(*self.transform.ravel().tolist())


@dataclass
class Header:
    format: str
    array: Any
    axes: str | None  # None where the file does not say
    windowed: Any = None  # the same pixels, read by window, if the format allows
    alpha: bool = False  # the last band is tagged as opacity
    colour: bool = False  # its bands are known to be red, green and blue
    nodata: tuple[float, ...] = ()
    mask: Any = None  # a (y, x) array stored beside the image
    palette: np.ndarray | None = None  # (N, 4), where the array holds indices
    lossy: bool = False
    geometry: Geometry = field(default_factory=Geometry)
    notes: list[str] = field(default_factory=list)
    band_names: tuple[str, ...] = ()
    scaling: Scaling | None = None  # from stored values to the units that the file declares
    format_1_scaling: Scaling | None = None  # and to those that format-1 models were fitted in
    alpha_by_default: bool = False  # its writer tags any fourth band as opacity
    series: int = 1  # how many separate images the file holds
    files: tuple[Path, ...] = ()  # the other files that hold its pixels
    class_names: dict[int, str] = field(default_factory=dict)  # of labels, by value
    class_colours: dict[int, str] = field(default_factory=dict)
    drawn: bool = False  # labels whose every value is a class, since what is not drawn is nodata


def upright(pixels: np.ndarray, orientation: int, y: int) -> np.ndarray:
    """Apply an EXIF orientation. Axis `y` is followed by x."""
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(y, y + 1)
    flips = {2: (y + 1,), 3: (y, y + 1), 4: (y,), 6: (y + 1,), 7: (y, y + 1), 8: (y,)}
    return np.flip(pixels, flips.get(orientation, ()))


def upright_shape(shape: tuple[int, ...], orientation: int, y: int) -> tuple[int, ...]:
    return (*shape[:y], shape[y + 1], shape[y], *shape[y + 2 :]) if 5 <= orientation <= 8 else shape


_ROLES = {
    "T": "t time",
    "C": "c channel channels band bands wavelength",
    "Z": "z depth lev level",
    "Y": "y lat latitude row",
    "X": "x lon longitude column col",
}


def named_axes(names: Any) -> str | None:
    """Scene axes from dimensions' names, if all of them are known."""
    roles = {name: role for role, known in _ROLES.items() for name in known.split()}
    axes = "".join(roles.get(str(name).lower(), "?") for name in names or "?")
    return None if "?" in axes else axes
