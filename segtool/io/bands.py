"""Which bands of an image are used, in what order, and in what units."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.io.names import natural

if TYPE_CHECKING:
    from segtool.models.model import Model


class Expected(NamedTuple):
    """What a model, or the other images of a joint fit, ask of an image."""

    band_names: tuple[str, ...] = ()
    stored_units: bool = False

    @classmethod
    def of(cls, model: Model | None) -> Expected:
        return cls(tuple(model.band_names), model.stored_units) if model else cls()


def _key(name: str) -> tuple[str | int, ...]:
    """B2 and b02 are one band."""
    return tuple(natural(name.strip()))


def usable(names: Sequence[str], count: int) -> tuple[str, ...]:
    """Names tell bands apart only if each has its own."""
    return tuple(names) if len({_key(name) for name in names if name.strip()}) == len(names) == count else ()


def band_index(band: int | str, names: Sequence[str], count: int) -> int:
    keys = list(map(_key, names))
    if isinstance(band, int) and 1 <= band <= count:
        return band - 1
    if _key(str(band)) in keys:
        return keys.index(_key(str(band)))
    known = f"; they are {', '.join(names[:20])}" if names else ", without names"
    raise SegtoolError(f"--bands asks for {band}, but it has {count} band(s){known}")


def _in_order(scene: Scene, wanted: Sequence[str], chosen: bool, notes: list[str]) -> Scene:
    own, theirs = list(map(_key, scene.band_names)), list(map(_key, wanted))
    if not own or not theirs or own == theirs:
        return scene
    if set(theirs) <= set(own):
        notes.append(f"its bands were taken by name: {', '.join(wanted)}")
        return scene.pick([own.index(key) for key in theirs])
    both = f"its bands are {', '.join(scene.band_names)} but the classes describe {', '.join(wanted)}"
    moved = any(key in own and own.index(key) != place for place, key in enumerate(theirs))
    if len(own) != len(theirs) or (moved and not chosen):
        raise SegtoolError(f"{both}; choose and order them with --bands")
    notes.append(f"{both}; they were taken by position")
    return scene


def _numbers(names: Sequence[str], scene: Scene) -> list[int]:
    """The bands that a model's --bands chose from files without names, if this image has as many."""
    numbers = [int(found[1]) for name in names if (found := re.fullmatch(r"band ([1-9]\d{0,8})", name))]
    return numbers if len(numbers) == len(names) and max(numbers, default=0) <= scene.bands else []


def chosen_bands(scene: Scene, bands: Sequence[int | str] | None, expected: Expected, notes: list[str]) -> Scene:
    bands = bands or (() if scene.band_names else _numbers(expected.band_names, scene))
    if bands:
        scene = scene.pick([band_index(band, scene.band_names, scene.bands) for band in bands])
    if bands and not scene.band_names:  # so that a model remembers the choice
        return replace(scene, band_names=tuple(f"band {band + 1}" for band in scene.picked))
    return _in_order(scene, expected.band_names, bool(bands), notes)
