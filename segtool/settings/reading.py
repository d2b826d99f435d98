"""Settings for how images and labels are read."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from segtool.settings.declare import Kind, Needs, group, is_word, kind_of, listed, number, setting, within
from segtool.settings.values import COLOUR, SOME, AboveZero, Finite, Source, numbers


def _unlabelled(value: Any) -> int | str:
    if is_word(value, "none"):
        return "none"
    return (COLOUR if str(value).startswith("#") else kind_of(Annotated[int, within(-(2**31), 2**32)])).parse(value)


def _with_ranges(value: Any) -> list[Any]:
    """Whole numbers, with 2-4 spelt out; anything else stays text."""
    items: list[Any] = []
    for item in listed(value):
        if (span := re.fullmatch(r"(\d{1,5})-(\d{1,5})", str(item))) and int(span[1]) <= int(span[2]):
            items += range(int(span[1]), int(span[2]) + 1)
        else:
            items.append(int(item) if re.fullmatch(r"-?\d+", str(item)) else item)
    return items


def _bands(value: Any) -> list[Any]:
    """Names may hold spaces."""
    parts = [part.strip() for part in value.strip("[] ").split(",")] if isinstance(value, str) else listed(value)
    bands = [
        band for part in parts for band in (_with_ranges(part) if re.fullmatch(r"[-\d\s;]+", str(part)) else [part])
    ]
    if len(set(bands)) < len(bands) or "" in bands:
        raise ValueError
    return bands


def _frame(value: Any) -> int | str:
    return "all" if is_word(value, "all") else kind_of(Annotated[int, within(1, 2**31)]).parse(value)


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
BANDS = Kind(
    Annotated[tuple[Annotated[int, Meta(ge=1)] | str, ...], SOME], "numbers from 1 or names, once each", "LIST", _bands
)
VALUES = Kind(Annotated[tuple[int, ...], SOME], "whole numbers, such as 4-6,11", "LIST", _with_ranges)
BITS = Kind(Annotated[tuple[Annotated[int, within(0, 62)], ...], SOME], "bits counted from 0", "LIST", _with_ranges)
STACK = kind_of(Literal["bands", "depth", "time"])
FIELD = Kind(Annotated[str, SOME], "a name", "NAME", str)
FRAME = Kind(Any, "a frame's number from 1, or all", "N|all", _frame)
MASKED = Needs("--mask", lambda settings: settings.mask is not None)
LABELLED = Needs("--labels", lambda settings: settings.labels is not None)


@group
class Reading:
    axes: Annotated[str, AXES] | None = setting(None, "Override the file's axes: YXC, CYX, ZYX, TYX...")
    spacing: Annotated[Sequence[float], SPACING] | None = setting(None, "Override the file's voxel size, as z,y,x.")
    bands: Annotated[Sequence[int | str], BANDS] | None = setting(
        None, "The bands to use, by number from 1 or by name."
    )
    stack: Annotated[str | None, STACK] = setting(None, "Join files whose names differ only in their last token.")
    mask: Source = setting(None, "Leave out pixels where this is 0: a file or a folder.", shapes_result=False)
    mask_values: Annotated[Sequence[int] | None, VALUES] = setting(
        None, "Keep only pixels where the mask has one of these values.", needs=MASKED
    )
    mask_bits: Annotated[Sequence[int] | None, BITS] = setting(
        None, "Leave out pixels where the mask has any of these bits set.", needs=MASKED
    )
    nodata: Annotated[float | None, NODATA] = setting(None, "Leave out pixels of this stored value.")


@group
class Labelling:
    labels: Source = setting(
        None, "Strokes, an index map or shapes: a file, or a folder of partners.", shapes_result=False
    )
    unlabelled: Annotated[int | str | None, UNLABELLED] = setting(
        None, "The value or colour that means no label; `none` makes 0 a class.", needs=LABELLED
    )
    label_field: Annotated[str | None, FIELD] = setting(
        None, "The field that gives each shape's class.", needs=LABELLED
    )
    label_frame: Annotated[int | str | None, FRAME] = setting(
        None, "The frame of a series that the labels were drawn on, or `all` if nothing moves.", needs=LABELLED
    )
    label_kind: Literal["classes", "objects"] | None = setting(
        None, "Whether the labels' values are classes, or an id for each object.", needs=LABELLED
    )
