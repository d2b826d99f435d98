"""The `classes` setting: a count, or a list of Gaussian classes in the image's units."""

from collections.abc import Mapping
from typing import Annotated, Any

from segtool.errors import UsageError
from segtool.settings.declare import Kind, kind_of, listed, record, within
from segtool.settings.values import COLOUR, EACH_BAND, MAX_CLASSES, MAX_ID, POSITIVE, SOME, AboveZero, band_values


def _matrix(value: Any) -> tuple[tuple[float, ...], ...]:
    rows = tuple(map(EACH_BAND.parse, listed(value)))
    if not rows or any(len(row) != len(rows) for row in rows):
        raise ValueError
    return rows


# A report's classes hold these too, and must be usable as they stand.
_MEASURED = ("pixels", "area", "objects", "frame_pixels", "frame_areas", "frame_objects")
_KEYS = {
    "name": Kind(str, "text", "", lambda value: value if isinstance(value, list | Mapping) else str(value)),
    "mean": EACH_BAND,
    "std": Kind(Annotated[tuple[AboveZero, ...], SOME], "above 0, or a list with one for each band", "", band_values),
    "covariance": Kind(Any, "a square matrix", "", _matrix),
    "weight": POSITIVE,
    "id": kind_of(Annotated[int, within(1, MAX_ID)]),
    "colour": COLOUR,
    "source": Kind(int | str, "a label value", ""),
} | dict.fromkeys(_MEASURED, Kind(Any, "", ""))


def _known_class(value: Any) -> dict[str, Any]:
    known = record(value, _KEYS)
    if "mean" not in known or ("std" in known) == ("covariance" in known):
        raise UsageError("each class needs a mean, and either a std or a covariance")
    bands = len(known["mean"])
    if len(known.get("std", [0])) not in (1, bands) or len(known.get("covariance", known["mean"])) != bands:
        raise UsageError(f"a mean of {bands} bands needs a std or covariance of the same size")
    if "covariance" in known:
        import numpy as np

        matrix = np.array(known["covariance"])
        slack = 1e-6 * np.abs(matrix).max()
        if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
            raise UsageError("a covariance must be symmetric and positive semi-definite")
    return {key: item for key, item in known.items() if key not in _MEASURED}


def _classes(value: Any) -> int | tuple[dict[str, Any], ...]:
    count = kind_of(Annotated[int, within(1, MAX_CLASSES)])
    if not isinstance(value, list | tuple):
        return count.parse(value)
    count.parse(len(value))
    known = tuple(map(_known_class, value))
    if len({len(entry["mean"]) for entry in known}) > 1:
        raise UsageError("every mean needs the same number of bands")
    if len({entry.get("id", place) for place, entry in enumerate(known, 1)}) < len(known):
        raise UsageError("two classes have the same id")
    return known


CLASSES = Kind(Any, f"a whole number from 1 to {MAX_CLASSES}, or a list of classes", "N", _classes).or_auto()
