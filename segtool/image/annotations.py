"""A user's labels: index maps and painted strokes, turned into classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from segtool.errors import SegtoolError, UsageError
from segtool.image.classes import Class
from segtool.image.paints import BLANK, codes_of
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.settings.text import fold, natural
from segtool.settings.values import MAX_CLASSES, MAX_ID

SMALL_IDS = 32  # an index map whose values all lie below this was not painted with a soft brush
WHITE = 0xFFFFFF
GROUND, OBJECT = "background", "object"


@dataclass
class Annotations:
    """The distinct values of a label image, and which of them name classes. A key is an index or 0xRRGGBB."""

    scene: Scene
    codes: np.ndarray  # every distinct stored value, sorted
    numbers: np.ndarray  # each code's key as an index, or BLANK
    paints: np.ndarray  # and as a colour
    ground: int | None  # the place among the codes of the blank canvas
    painted: bool  # its classes go by colour
    palette: bool  # its indices come with colours
    coarse: bool = False
    indices: np.ndarray | None = None  # each code's class, or the number of classes for none
    name: str = "labels"  # for messages
    classes: int = 0
    frame: int | None = None  # the only one that they lie on
    drawn: bool = False  # every key is a class, even 0
    names: dict[int, str] = field(default_factory=dict)  # if its classes go by name
    tints: dict[int, str] = field(default_factory=dict)  # the colours that shapes were drawn in
    objects: bool = False  # its keys number objects
    white: str = ""  # where white fills most of it, what the image shows that to be: ground, class or unclear
    notes: list[str] = field(default_factory=list)

    @property
    def keys(self) -> np.ndarray:
        return self.paints if self.painted else self.numbers

    @property
    def colours(self) -> dict[int, str]:
        shown = zip(self.keys.tolist(), self.paints.tolist(), strict=True) if self.painted or self.palette else ()
        return {key: f"#{paint:06x}" for key, paint in shown if key != BLANK} | self.tints

    def ignored(self, unlabelled: int | str | None) -> int:
        """The key that means no label."""
        if unlabelled == "none" or self.names or (self.drawn and unlabelled is None):
            return BLANK
        if isinstance(unlabelled, str):
            return int(next(iter(self.keys[self.paints == int(unlabelled[1:], 16)]), BLANK))
        if not self.painted and (unlabelled is not None or self.palette or self.ground is None):
            return unlabelled or 0
        return BLANK if self.ground is None else int(self.keys[self.ground])

    def read(self, window: Window) -> np.ndarray:
        """Each pixel's class index; one past the last where it has none."""
        assert self.indices is not None
        if self.frame not in (None, window.frame):
            return np.full(window.shape, self.classes, self.indices.dtype)
        return self.indices[self.places(window)]

    def places(self, window: Window) -> np.ndarray:
        """Among the codes."""
        return np.searchsorted(self.codes, codes_of(self.scene, self.scene.shared(window), self.coarse))

    def merge_objects(self, unlabelled: int | str | None) -> None:
        """Leave two keys, for the ground and for any object."""
        if self.names:
            return
        keys, ground = self.keys, self.ignored(None)
        skipped = (keys == BLANK) | ((keys == self.ignored(unlabelled)) & (keys != ground))
        clear = (np.arange(len(keys)) == self.ground) & (ground == BLANK) & (self.codes >= 0)
        self.numbers = np.where(clear, 0, np.where(skipped, BLANK, keys != ground))
        self.painted, self.palette, self.tints, self.names = False, False, {}, {0: GROUND, 1: OBJECT}


def label_frame(labels: Scene, image: Scene, asked: int | str | None) -> int | None:
    """The frame that the labels were drawn on, or None for all. Things move, so this is never guessed."""
    if image.frames == 1 or asked == "all" or (asked is None and labels.frames > 1):
        return None
    if not isinstance(asked, int) or asked > image.frames:
        raise SegtoolError(
            f"the image has {image.frames} frames; give --label-frame N, from 1, for the one that the labels "
            "were drawn on, or --label-frame all if nothing moves"
        )
    return asked - 1


def _read_alike(annotations: Sequence[Annotations]) -> None:
    """Go by colour in every file, if any is painted or the palettes hold the same colours in another order."""
    shown = {pair for each in annotations if each.palette for pair in each.colours.items()}
    if any(each.painted for each in annotations) or len(shown) > max(len(dict(shown)), len({c for _, c in shown})):
        for each in annotations:
            if not (each.painted or each.palette) and (0 < each.numbers.max() < SMALL_IDS or each.numbers.max() > 255):
                other = next(other.name for other in annotations if other.painted or other.palette)
                raise SegtoolError(f"{each.name} is an index map but {other} is in colour; save them all one way")
            each.painted = True


def _brightness(key: int) -> tuple[int, int]:
    return 3 * (key >> 16) + 6 * (key >> 8 & 255) + (key & 255), key


def _named_keys(annotations: Sequence[Annotations], unlabelled: int | str | None) -> list[int]:
    keys = {key for each in annotations for key in set(each.keys.tolist()) - {BLANK, each.ignored(unlabelled)}}
    if annotations[0].painted:
        return sorted(keys, key=_brightness)
    if stray := [key for key in keys if not 0 <= key <= MAX_ID - (0 in keys)]:
        name = next(each.name for each in annotations if stray[0] in each.keys)
        raise SegtoolError(f"{name}: it holds {stray[0]}, and ids run from 1 to {MAX_ID}; give --unlabelled {stray[0]}")
    return sorted(keys)


def _assign(
    annotations: Sequence[Annotations], places: dict[int, int], classes: int, unlabelled: int | str | None
) -> None:
    for each in annotations:
        own = places | {each.ignored(unlabelled): classes}
        each.indices, each.classes = np.array([own.get(int(key), classes) for key in each.keys], np.uint16), classes


def _names_in(annotations: Annotations) -> dict[int, str]:
    return {key: annotations.names[key] for key in annotations.keys.tolist() if key != BLANK}


def _assign_by_name(annotations: Sequence[Annotations], classes: list[Class]) -> None:
    places = {fold(entry.name): place for place, entry in enumerate(classes)}
    for each in annotations:
        if unknown := [name for name in _names_in(each).values() if fold(name) not in places]:
            known = ", ".join(entry.name for entry in classes)
            raise SegtoolError(f"{each.name}: it holds {unknown[0]}, which is not a class; use {known}")
        _assign([each], {key: places[fold(name)] for key, name in _names_in(each).items()}, len(classes), None)


def _check_count(count: int, annotations: Annotations) -> None:
    if count < 2:
        ground = "the ground" if annotations.painted or annotations.drawn else 0
        remedy = f"mark at least two, or give --unlabelled none if {ground} is a class"
        raise SegtoolError(f"{annotations.name}: it marks {'a single class' if count else 'no class'}; {remedy}")
    if count > MAX_CLASSES:
        remedy = (
            "paint strokes on a blank layer"
            if annotations.painted
            else "for an id for each object give --label-kind objects"
        )
        raise SegtoolError(f"{annotations.name}: it marks {count} classes, past the limit of {MAX_CLASSES}; {remedy}")


def _learn_by_name(annotations: Sequence[Annotations]) -> list[Class]:
    if plain := [each.name for each in annotations if not each.names and set(each.keys.tolist()) - {BLANK, 0}]:
        other = next(each.name for each in annotations if each.names)
        raise SegtoolError(f"{other} names its classes but {plain[0]} does not; save them all one way")
    named = {
        fold(n): (n, each.tints.get(key, ""))
        for each in annotations
        if each.names
        for key, n in _names_in(each).items()
    }
    _check_count(len(named), annotations[0])
    order = sorted(named, key=lambda name: (name != GROUND, natural(name)))
    classes = [Class(place, *named[name]) for place, name in enumerate(order, 1)]
    _assign_by_name([each for each in annotations if each.names], classes)
    _assign([each for each in annotations if not each.names], {}, len(classes), None)
    return classes


def _settle_white(annotations: Sequence[Annotations]) -> None:
    """The same in every file, when --unlabelled was not given."""
    verdicts = {each.white for each in annotations}
    if "ground" in verdicts:
        for each in annotations:
            if each.ground is None and WHITE in each.paints and not each.palette:  # one that has few strokes or none
                each.ground = int(np.argmax(each.paints == WHITE))
    elif "class" in verdicts:
        for each in annotations:
            each.ground = None if each.white else each.ground
    elif unclear := [each.name for each in annotations if each.white]:
        raise SegtoolError(
            f"{unclear[0]}: it is mostly 255, which could be a class or blank; give --unlabelled 255 if it is blank, "
            "and otherwise --unlabelled 0 or none"
        )


def learn_classes(annotations: Sequence[Annotations], unlabelled: int | str | None, ask: bool = False) -> list[Class]:
    """The classes that the labels name. With `ask`, what 0 means must have been said."""
    if any(each.objects for each in annotations):
        for each in annotations:
            each.merge_objects(unlabelled)
    if any(each.names for each in annotations):
        return _learn_by_name(annotations)
    _read_alike(annotations)
    if unlabelled is None:
        _settle_white(annotations)
    if (
        ask
        and unlabelled is None
        and not annotations[0].painted
        and any(0 in each.keys and not each.drawn for each in annotations)
    ):
        raise UsageError(
            "the labels hold 0; give --unlabelled 0 if it means no label, or --unlabelled none if it is a class"
        )
    keys, painted = _named_keys(annotations, unlabelled), annotations[0].painted
    _check_count(len(keys), annotations[0])
    _assign(annotations, {key: place for place, key in enumerate(keys)}, len(keys), unlabelled)
    colours = {key: colour for each in annotations for key, colour in each.colours.items()}
    if painted:
        return [Class(place, colour=colours[key], source=colours[key]) for place, key in enumerate(keys, 1)]
    shift = int(keys[0] == 0)
    return [Class(key + shift, colour=colours.get(key, ""), source=key if shift else None) for key in keys]


def match_classes(annotations: Annotations, classes: list[Class], unlabelled: int | str | None) -> None:
    """Tie labels to classes that are already fixed."""
    if annotations.objects and len(classes) == 2:
        annotations.merge_objects(unlabelled)
        return _assign([annotations], {0: 0, 1: 1}, 2, None)
    if annotations.names:
        return _assign_by_name([annotations], classes)
    if unlabelled is None:
        _settle_white([annotations])
    if annotations.palette and isinstance(classes[0].source, str):  # the classes were learned from colours
        annotations.painted = True
    keys = _named_keys([annotations], unlabelled)
    if annotations.painted:
        places = {int(entry.colour[1:], 16): place for place, entry in enumerate(classes)}
    else:
        places = {entry.id - (0 in keys): place for place, entry in enumerate(classes)}
        places = {c.source: place for place, c in enumerate(classes) if isinstance(c.source, int)} or places
    if unknown := [key for key in keys if key not in places]:
        show = "#{:06x}".format if annotations.painted else str
        raise SegtoolError(
            f"{annotations.name}: it holds {show(unknown[0])}, which is not a class; use {', '.join(map(show, places))}"
        )
    _assign([annotations], places, len(classes), unlabelled)
