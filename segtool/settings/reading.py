"""Settings for how images and labels are read."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from segtool.settings.declare import Kind, group, is_word, kind_of, number, setting, within
from segtool.settings.values import COLOUR, AboveZero, Finite, Source, numbers


def _unlabelled(value: Any) -> int | str:
    if is_word(value, "none"):
        return "none"
    return (COLOUR if str(value).startswith("#") else kind_of(Annotated[int, within(-(2**31), 2**32)])).parse(value)


AXES = Kind(
    Annotated[str, Meta(pattern=r"^(?!.*(.).*\1)(?=.*Y)(?=.*X)[TCZYX]+\Z")],
    "letters from TCZYX, once each, with Y and X",
    "AXES",
    lambda value: str(value).strip().upper().replace("S", "C"),
)
SPACING = Kind(tuple[AboveZero, AboveZero, AboveZero], "three sizes, z,y,x", "Z,Y,X", numbers)
NODATA = Kind(
    Finite | None, "a number", "X", lambda v: None if is_word(v, "none") or math.isnan(float(v)) else number(v)
)
UNLABELLED = Kind(Any, "a whole number, a colour such as '#9b9b9b', or none", "N|#RRGGBB|none", _unlabelled)


@group
class Reading:
    axes: Annotated[str, AXES] | None = setting(None, "Override the file's axes: YXC, CYX, ZYX, TYX...")
    spacing: Annotated[Sequence[float], SPACING] | None = setting(None, "Override the file's voxel size, as z,y,x.")
    mask: Source = setting(None, "Leave out pixels where this is 0: a file or a folder.", shapes_result=False)
    nodata: Annotated[float | None, NODATA] = setting(None, "Leave out pixels of this value.")


@group
class Labelling:
    labels: Source = setting(None, "Strokes or an index map: a file, or a folder of partners.", shapes_result=False)
    unlabelled: Annotated[int | str | None, UNLABELLED] = setting(
        None, "The value or colour that means no label; `none` makes 0 a class."
    )
