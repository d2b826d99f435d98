"""Units of length as files spell them, and pixel sizes in one unit."""

import math
from collections.abc import Mapping

from segtool.io.header import Geometry

MICRONS = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "dm": 1e5, "m": 1e6, "km": 1e9}
MICRONS |= {"inch": 25400.0, "ft": 304800.0}
_SPELLINGS = {
    "pm": "picometer",
    "Å": "å angstrom ångström \\u00c5 \\u212b",
    "nm": "nanometer",
    "µm": "um \u03bcm \\u00b5m \\u03bcm micron micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "dm": "decimeter",
    "m": "meter",
    "km": "kilometer",
    "inch": "in inche",
    "ft": "foot feet",
}
_SYMBOLS = {word: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())}
SCAN_DPI = 1000  # a resolution below this is a setting for printers, not a measurement
PRINTERS = (72, 96, 120, 144, 150, 180, 240, 300, 600)


def symbol(name: object) -> str:
    return _SYMBOLS.get(str(name).strip().lower().removesuffix("s").replace("metre", "meter"), str(name))


def sized(lengths: Mapping[str, tuple[float, object]], unit: str = "") -> Geometry:
    """From a (length, unit) for any of X, Y and Z, in `unit` or else in that of X. A missing side is like X."""
    given = {axis: (abs(float(size)), symbol(name)) for axis, (size, name) in lengths.items() if size}
    if "X" not in given:
        return Geometry()
    unit = unit if unit and given["X"][1] in MICRONS else given["X"][1]
    sizes = {
        axis: size * (MICRONS[own] / MICRONS[unit]) if {own, unit} <= MICRONS.keys() else size
        for axis, (size, own) in given.items()
    }
    return Geometry(tuple(sizes.get(axis, sizes["X"]) for axis in "ZYX"), unit)


def dots_an_inch(geometry: Geometry) -> tuple[float, ...] | None:
    """Along x and y."""
    if geometry.size and geometry.unit in MICRONS and not geometry.georeferenced:
        return tuple(MICRONS["inch"] / MICRONS[geometry.unit] / size for size in geometry.size[:0:-1])
    return geometry.dpi


def is_for_printing(geometry: Geometry) -> bool:
    """ImageJ and Bio-Formats turn a picture's dpi into a pixel size, which they then save as if it were measured."""
    if not (dpi := dots_an_inch(geometry)) or not math.isclose(*dpi) or dpi[0] >= SCAN_DPI:
        return False
    return geometry.unit == "inch" or any(math.isclose(dpi[0], usual, rel_tol=5e-4) for usual in PRINTERS)
