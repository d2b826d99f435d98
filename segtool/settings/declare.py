"""How a setting is declared: a dataclass field whose annotation gives its type and range, which msgspec checks."""

import difflib
import re
import reprlib
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Union, dataclass_transform, get_args, get_origin

import msgspec

from segtool.errors import UsageError

SPELLINGS = {"tiff": "tif", "probabilities": "probs", "yes": "true", "on": "true", "no": "false", "off": "false"}
LARGEST = sys.float_info.max


class Needs(NamedTuple):
    """What else must be set for a setting to have any effect."""

    text: str
    met: Callable[[Any], object]


class Declaration(NamedTuple):
    help: str
    short: str = ""
    shapes_result: bool = True  # false for what only steers the run, and for files, whose content counts instead
    needs: Needs | None = None


def setting(default: Any, help: str, short: str = "", shapes_result: bool = True, needs: Needs | None = None) -> Any:
    return field(default=default, metadata={"declaration": Declaration(help, short, shapes_result, needs)})


@dataclass_transform(kw_only_default=True, frozen_default=True)
def group(cls: Any) -> Any:
    """Settings that the same commands take."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # dataclass is slow to make one up, and this runs at every start
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


def plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=lambda item: str(item) if isinstance(item, Path) else repr(item))


def canonical(word: Any) -> str:
    text = unicodedata.normalize("NFKC", str(word)).strip().lstrip("-").lower()
    return re.sub(r"[-\s]+", "_", text).replace("color", "colour").replace("bors", "bours")


def is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value.strip().lower() in words


def listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return [part for part in re.split(r"[,;\s]+", value.strip("[] ")) if part]
    return list(value) if isinstance(value, Sequence) else [value]


def number(value: Any) -> Any:
    """Text such as 05 or .5, and numpy's scalars, as the numbers that msgspec takes."""
    return value if isinstance(value, bool) else float(value)


@dataclass(frozen=True)
class Kind:
    """A schema, with the words for it and the forms in which people type it."""

    schema: Any
    expected: str
    metavar: str
    tidy: Callable[[Any], Any] = lambda value: value  # may raise ValueError or TypeError
    words: tuple[str, ...] = ()
    auto: bool = False

    def parse(self, value: Any) -> Any:
        if self.auto and is_word(value, "auto"):
            return None
        return msgspec.convert(self.tidy(value), self.schema, strict=False)

    def read(self, name: str, value: Any) -> Any:
        try:
            return self.parse(value)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        except ValueError, TypeError, OverflowError, msgspec.ValidationError:
            close = difflib.get_close_matches(canonical(value), self.words, n=1) if isinstance(value, str) else []
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise UsageError(f"{name} must be {self.expected}, not {reprlib.repr(value)}{hint}") from None

    def show(self, value: Any) -> Any:
        return "auto" if self.auto and value is None else plain(value)

    def or_auto(self) -> Kind:
        words = ("auto", *self.words)
        return replace(
            self, expected=f"auto or {self.expected}", metavar=f"auto|{self.metavar}", words=words, auto=True
        )


def _spelling(value: Any) -> str:
    return SPELLINGS.get(canonical(value), canonical(value))


FLAG = Kind(bool, "true or false", "", _spelling)


def within(low: float, high: float) -> msgspec.Meta:
    return msgspec.Meta(ge=low, le=high)


def some_of(*words: str) -> Kind:
    """One or more of `words`, kept in that order."""
    schema: Any = Annotated[tuple[Literal[words], ...], msgspec.Meta(min_length=1)]  # type: ignore[valid-type]

    def tidy(value: Any) -> list[str]:
        return sorted(set(map(_spelling, listed(value))), key=words.index)

    return Kind(schema, f"a list of {', '.join(words)}", ",".join(words), tidy, words)


def kind_of(annotation: Any) -> Kind:
    """For bool, a Literal, a number `within` a range, or a type annotated with its Kind. `| None` allows auto."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        return kind_of(arguments[0]).or_auto()
    if origin is Literal:
        return Kind(annotation, f"one of {', '.join(arguments)}", "|".join(arguments), _spelling, arguments)
    if origin is not Annotated:
        return FLAG
    base, detail = arguments
    if isinstance(detail, Kind):
        return detail
    if base is int:
        return Kind(annotation, f"a whole number from {detail.ge} to {detail.le}", "N", number)
    return Kind(annotation, f"a number from {detail.ge:g} to {detail.le:g}", "X", number)


def record(value: Any, kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """A mapping whose keys are among those of `kinds`."""
    given = {canonical(key): item for key, item in msgspec.convert(value, dict).items()}
    for key in given.keys() - kinds.keys():
        raise UsageError(f"unknown key '{key}'; did you mean '{difflib.get_close_matches(key, kinds, 1, 0)[0]}'?")
    return {key: kinds[key].read(key, item) for key, item in given.items() if item is not None}
