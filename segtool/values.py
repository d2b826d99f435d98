"""The kinds of value that settings take. Each reads command-line text, YAML and Python objects alike."""

import difflib
import math
import os
import re
import reprlib
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from segtool.errors import UsageError

MAX_CLASSES = 1000
MAX_ID = 65535


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


@dataclass(frozen=True)
class Kind:
    expected: str
    parse: Callable[[Any], Any]  # raises ValueError or TypeError on a bad value
    metavar: str
    words: tuple[str, ...] = ()
    show: Callable[[Any], Any] = plain

    def read(self, name: str, value: Any) -> Any:
        try:
            return self.parse(value)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        except (ValueError, TypeError, OverflowError):
            close = difflib.get_close_matches(canonical(value), self.words, n=1) if isinstance(value, str) else []
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise UsageError(f"{name} must be {self.expected}, not {reprlib.repr(value)}{hint}") from None


def canonical(word: Any) -> str:
    return (
        re.sub(r"[-\s]+", "_", unicodedata.normalize("NFKC", str(word)).strip().lstrip("-").lower())
        .replace("color", "colour")
        .replace("bors", "bours")
    )


def _is(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value.strip().lower() in words


def _require(condition: object, value: Any) -> Any:
    if not condition:
        raise ValueError
    return value


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return [part for part in re.split(r"[,;\s]+", value.strip("[] ")) if part]
    return list(value) if isinstance(value, Sequence) else [value]


def _finite(value: Any) -> float:
    return _require(not isinstance(value, bool) and math.isfinite(float(value)), float(value))


def number(low: float, high: float) -> Kind:
    return Kind(f"a number from {low:g} to {high:g}", lambda v: _require(low <= _finite(v) <= high, float(v)), "X")


def integer(low: int, high: int) -> Kind:
    def parse(value: Any) -> int:
        return _require(_finite(value).is_integer() and low <= float(value) <= high, int(float(value)))

    return Kind(f"a whole number from {low} to {high}", parse, "N")


def choice(*words: str) -> Kind:
    def parse(value: Any) -> str:
        word = {"tiff": "tif", "probabilities": "probs"}.get(canonical(value), canonical(value))
        return _require(word in words, word)

    return Kind(f"one of {', '.join(words)}", parse, "|".join(words), words)


def choices(*words: str) -> Kind:
    def parse(value: Any) -> tuple[str, ...]:
        given = {choice(*words).parse(item) for item in _listed(value)}
        return _require(given, tuple(word for word in words if word in given))

    return Kind(f"a list of {', '.join(words)}", parse, ",".join(words), words)


def or_auto(kind: Kind) -> Kind:
    return replace(
        kind,
        expected=f"auto or {kind.expected}",
        parse=lambda value: None if _is(value, "auto") else kind.parse(value),
        metavar=f"auto|{kind.metavar}",
        words=("auto", *kind.words),
        show=lambda value: "auto" if value is None else kind.show(value),
    )


def _flag(value: Any) -> bool:
    word = str(value).strip().lower()
    return _require(word in ("true", "yes", "on", "1", "false", "no", "off", "0"), word in ("true", "yes", "on", "1"))


def _path(value: Any) -> Path:
    return Path(os.path.expanduser(_require(value != "", str(value) if type(value) in (int, float) else value)))


def _size(value: Any) -> int:
    match = re.fullmatch(r"([\d.]+)\s*([kmgt]?)i?b?", str(value).strip().lower())
    if match is None:
        raise ValueError
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    return _require(size >= 2**20, size)


def _axes(value: Any) -> str:
    axes = str(value).strip().upper().replace("S", "C")
    return _require(set("YX") <= set(axes) <= set("TCZYX") and len(set(axes)) == len(axes), axes)


def _wavelet(value: Any) -> str:
    if _is(value, "haar"):
        return "haar"
    import pywt

    name = str(value).strip().lower()
    return _require(name in pywt.wavelist(kind="discrete") and pywt.Wavelet(name).orthogonal, name)


def _numbers(value: Any, kind: Kind | None = None) -> tuple[float, ...]:
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d+,\d+\s*", value) and kind is None:
        raise ValueError  # one number with a decimal comma, or two numbers?
    listed = _listed(value)
    return _require(listed, tuple((kind.parse if kind else _finite)(item) for item in listed))


def _record(value: Any, kinds: Mapping[str, Kind]) -> dict[str, Any]:
    given = {canonical(key): item for key, item in _require(isinstance(value, Mapping), value).items()}
    for key in given.keys() - kinds.keys():
        raise UsageError(f"unknown key '{key}'; did you mean '{difflib.get_close_matches(key, kinds, 1, 0)[0]}'?")
    return {key: kinds[key].read(key, item) for key, item in given.items() if item is not None}


def _matrix(value: Any) -> tuple[tuple[float, ...], ...]:
    rows = tuple(_numbers(row) for row in _listed(value))
    return _require(rows and all(len(row) == len(rows) for row in rows), rows)


def _known_class(value: Any) -> dict[str, Any]:
    known = _record(value, _CLASS_KEYS)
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
    return {key: item for key, item in known.items() if key not in ("pixels", "area")}


def _classes(value: Any) -> int | tuple[dict[str, Any], ...]:
    if not isinstance(value, list | tuple):
        return integer(1, MAX_CLASSES).parse(value)
    known = tuple(map(_known_class, _require(0 < len(value) <= MAX_CLASSES, value)))
    if len({len(entry["mean"]) for entry in known}) > 1:
        raise UsageError("every mean needs the same number of bands")
    if len({entry.get("id", place) for place, entry in enumerate(known, 1)}) < len(known):
        raise UsageError("two classes have the same id")
    return known


def _colour(value: Any) -> str:
    return _require(re.fullmatch("#[0-9a-fA-F]{6}", value), value.lower())


def _unlabelled(value: Any) -> int | str:
    if _is(value, "none"):
        return "none"
    return _colour(value) if str(value).startswith("#") else integer(-(2**31), 2**32).parse(value)


def _groups(value: Any) -> Any:
    if _is(value, "image", "folder"):
        return value.strip().lower()
    return (
        tuple(map(str, _listed(value))) if isinstance(value, list | tuple) or hasattr(value, "shape") else _path(value)
    )


POSITIVE = Kind("a number above 0", lambda value: _require(_finite(value) > 0, float(value)), "X")
FLAG = Kind("true or false", _flag, "")
PATH = Kind("a path", _path, "PATH")
# From Python, an array or a model may stand where a file would.
SOURCE = replace(
    PATH, parse=lambda value: _path(value) if isinstance(value, str | int | float | os.PathLike) else value
)
ADDRESS = Kind("an address", lambda value: _require(isinstance(value, str) and value, value), "ADDRESS")
SIZE = Kind("a size from 1M up, such as 800M or 2G", _size, "SIZE")
AXES = Kind("letters from TCZYX, once each, with Y and X", _axes, "AXES")
NODATA = Kind("a number", lambda value: None if _is(value, "none") or math.isnan(float(value)) else _finite(value), "X")
WAVELET = Kind("an orthogonal wavelet such as haar, db2, sym4 or coif1", _wavelet, "NAME")
NEIGHBOURS = Kind("4 or 8", lambda value: _require(float(value) in (4, 8), int(float(value))), "4|8")
DELTAS = Kind("numbers from 0 to 100", lambda value: _numbers(value, number(0, 100)), "X,...")
SPACING = Kind("three sizes, z,y,x", lambda v: _require(len(_listed(v)) == 3, _numbers(v, POSITIVE)), "Z,Y,X")
GROUPS = Kind("image, folder or a CSV file", _groups, "image|folder|FILE.csv", ("image", "folder"))
CLASSES = or_auto(Kind(f"a whole number from 1 to {MAX_CLASSES}, or a list of classes", _classes, "N"))
THRESHOLD = Kind(
    "bayesshrink or a number from 0 up",
    lambda value: "bayesshrink" if _is(value, "bayesshrink") else number(0, 1e6).parse(value),
    "bayesshrink|X",
    ("bayesshrink",),
)
UNLABELLED = Kind("a whole number, a colour such as '#9b9b9b', or none", _unlabelled, "N|#RRGGBB|none")
_BANDS = Kind("a number, or a list with one for each band", _numbers, "")
_CLASS_KEYS = {
    "name": Kind("text", lambda value: _require(not isinstance(value, list | Mapping), str(value)), ""),
    "mean": _BANDS,
    "std": Kind("above 0, or a list with one for each band", lambda v: _require(min(_numbers(v)) > 0, _numbers(v)), ""),
    "covariance": Kind("a square matrix", _matrix, ""),
    "weight": POSITIVE,
    "id": integer(1, MAX_ID),
    "colour": Kind("a colour such as '#ff8800'", _colour, ""),
    "source": Kind("a label value", lambda value: _require(isinstance(value, int | str), value), ""),
    # A report's classes hold these too, and must be usable as they stand.
    "pixels": number(0, math.inf),
    "area": number(0, math.inf),
}
_PRIOR_KEYS = {"mean": _BANDS, "strength": POSITIVE, "dof": POSITIVE, "scale": POSITIVE}
PRIOR = Kind("a mapping of mean, strength, dof and scale", lambda value: _record(value, _PRIOR_KEYS), "YAML")
