"""Kinds of value that several groups of settings take."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from segtool.settings.declare import LARGEST, Kind, listed, number

MAX_CLASSES = 1000
MAX_ID = 65535

Finite = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
AboveZero = Annotated[float, Meta(gt=0, le=LARGEST)]
SOME = Meta(min_length=1)


def numbers(value: Any) -> list[Any]:
    return list(map(number, listed(value)))


def band_values(value: Any) -> list[Any]:
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d+,\d+\s*", value):
        raise ValueError  # one number with a decimal comma, or two numbers?
    return numbers(value)


def path(value: Any) -> Path:
    name = os.fsencode(str(value) if type(value) in (int, float) else value)
    if not name or b"\0" in name:
        raise ValueError
    return Path(os.path.expanduser(os.fsdecode(name)))


def _source(value: Any) -> Any:
    """From Python, an array or a model may stand where a file would."""
    return path(value) if isinstance(value, str | int | float | os.PathLike) else value


POSITIVE = Kind(AboveZero, "a number above 0", "X", number)
EACH_BAND = Kind(Annotated[tuple[Finite, ...], SOME], "a number, or a list with one for each band", "", band_values)
COLOUR = Kind(Annotated[str, Meta(pattern=r"^#[0-9a-f]{6}\Z")], "a colour such as '#ff8800'", "", str.lower)

Positive = Annotated[float, POSITIVE]
File = Annotated[Any, Kind(Any, "a path", "PATH", path)]
Source = Annotated[Any, Kind(Any, "a path", "PATH", _source)]
