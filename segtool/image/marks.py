"""A user's labels: index maps and painted strokes, turned into classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segtool.errors import SegtoolError, UsageError
from segtool.image.blends import BLEND, erase_rims, true_paints
from segtool.image.classes import Class
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.settings.values import MAX_CLASSES, MAX_ID

BLANK = -1  # blends and transparent pixels
MAX_DISTINCT = 20_000
SMALL_IDS = 32  # an index map whose values all lie below this was not painted with a soft brush
WHITE_GROUND = 0.75
OFF_WHITE = 20
FEWEST_LOSSY_PIXELS = 8


@dataclass
class Marks:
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

    @property
    def keys(self) -> np.ndarray:
        return self.paints if self.painted else self.numbers

    @property
    def colours(self) -> dict[int, str]:
        shown = zip(self.keys.tolist(), self.paints.tolist(), strict=True) if self.painted or self.palette else ()
        return {key: f"#{paint:06x}" for key, paint in shown if key != BLANK}

    def ignored(self, unlabelled: int | str | None) -> int:
        """The key that means no label."""
        if unlabelled == "none":
            return BLANK
        if isinstance(unlabelled, str):
            return int(next(iter(self.keys[self.paints == int(unlabelled[1:], 16)]), BLANK))
        if not self.painted and (unlabelled is not None or self.palette or self.ground is None):
            return unlabelled or 0
        return BLANK if self.ground is None else int(self.keys[self.ground])

    def read(self, window: Window) -> np.ndarray:
        """Each pixel's class index; one past the last where it has none."""
        assert self.indices is not None
        return self.indices[np.searchsorted(self.codes, _codes(self.scene, self.scene.shared(window), self.coarse))]


def _codes(scene: Scene, window: Window, coarse: bool) -> np.ndarray:
    """One integer for each pixel: its index, or its colour as 0xAARRGGBB with 0 for transparent."""
    stored = scene.stored(window)
    if len(stored) == 1 and not coarse:
        if stored.dtype.kind != "f":
            return stored[0].astype(np.int64)
        values = np.where(np.isfinite(stored[0]), stored[0], BLANK)
        if (values != np.rint(values)).any():
            raise SegtoolError("labels must be whole numbers; for probabilities use --scores")
        return values.astype(np.int64)
    if scene.bands not in (1, 3):
        raise SegtoolError(f"labels have {scene.bands} bands; save an index map or an RGB picture")
    top = float(stored.max()) if stored.dtype.kind == "f" or stored.dtype == bool else 255
    stored = stored >> 8 if stored.dtype == np.uint16 else stored * 255.0 if top <= 1 else stored
    channels = stored.astype(np.int64)
    if coarse:  # JPEG scatters each paint over many near colours
        channels = (channels + 8) // 17 * 17
    red, green, blue = np.broadcast_to(channels[: scene.bands], (3, *window.shape))
    opacity = channels[-1] if scene.alpha else 255
    return np.where(opacity > 0, opacity << 24 | red << 16 | green << 8 | blue, 0)


def _blank(rgba: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which values are the unpainted canvas: transparent, or else white or black."""
    rgb, grey = rgba[:, :3].astype(np.int64), _is_grey(rgba)
    # Paper and dark themes are a little off, where the values are colours and not ids.
    slack = np.where((np.arange(len(rgb)) == counts.argmax()) & (not grey), OFF_WHITE, 0)
    clear, black, white = rgba[:, 3] == 0, *(np.abs(rgb - level).max(axis=1) <= slack for level in (0, 255))
    mostly_white = counts @ white >= WHITE_GROUND * counts.sum() and len(counts) > 2
    return clear if clear.any() else white if mostly_white or (not grey and counts @ white > counts @ black) else black


def _is_grey(rgba: np.ndarray) -> bool:
    return bool((rgba[:, :3] == rgba[:, :1]).all())


def _histogram(scene: Scene, lossy: bool) -> tuple[np.ndarray, np.ndarray]:
    found = [np.unique(_codes(scene, block, lossy), return_counts=True) for block in scene.blocks()]
    codes, place = np.unique(np.concatenate([values for values, _ in found]), return_inverse=True)
    if len(codes) > MAX_DISTINCT:
        raise SegtoolError(f"the labels hold {len(codes):,} distinct values; paint strokes on a blank layer")
    return codes, np.bincount(place, np.concatenate([tally for _, tally in found]))


def _without_blends(
    scene: Scene, codes: np.ndarray, rgba: np.ndarray, ground: int, lossy: bool
) -> tuple[np.ndarray, Scene | None]:
    """The code that each code stands for, or BLEND; and if any is a blend, every pixel's place among the codes."""
    paints = np.column_stack([rgba[:, :3] * rgba[:, 3:].astype(float) / 255, rgba[:, 3]])
    frames = [np.searchsorted(codes, _codes(scene, w, lossy)).astype(np.int16) for w in scene.frame_windows()]
    index = np.concatenate(frames)
    owner = true_paints(index, paints, ground, lossy)
    if (owner != BLEND).all():
        return owner, None
    erase_rims(index, owner, paints, ground, FEWEST_LOSSY_PIXELS if lossy else 1)
    return owner, Scene(index.reshape(scene.grid), "TZYX")


def read_marks(scene: Scene, palette: np.ndarray | None = None, lossy: bool = False) -> Marks:
    """`palette` is (N, 4) RGBA for an image of indices."""
    codes, counts = _histogram(scene, lossy)
    indexed = scene.bands + scene.alpha == 1 and not lossy
    rgba = np.column_stack([codes >> 16 & 255, codes >> 8 & 255, codes & 255, codes >> 24])
    if indexed:
        rgba = np.column_stack([codes] * 3 + [np.full(len(codes), 255)]) if palette is None else palette[codes]
    blank = _blank(rgba, counts)
    ground = int((counts * blank).argmax()) if blank.any() else None
    owner, cleaned = np.arange(len(codes)), None
    exact = indexed and palette is None and not SMALL_IDS <= codes.max() <= 255
    if ground is not None and not exact and len(codes) > 2:
        owner, cleaned = _without_blends(scene, codes, rgba, ground, lossy)

    nothing = (owner == BLEND) | (rgba[:, 3] == 0) | (np.isin(codes, scene.nodata) & indexed)
    numbers = np.where(nothing, BLANK, (rgba[:, 0] if palette is None else codes)[owner])
    paints = np.where(nothing, BLANK, (rgba[:, :3].astype(np.int64) @ [1 << 16, 1 << 8, 1])[owner])
    if palette is None:
        painted = not _is_grey(rgba) or (scene.alpha and not rgba[:, 3].all() and {0, 255} <= set(numbers))
    else:  # a palette's indices are the ids, unless an editor packed painted strokes into it
        painted = bool(cleaned or (not blank[codes == 0].any() and counts @ blank > counts.sum() / 2))
    if cleaned:
        scene, codes, lossy = cleaned, np.arange(len(codes)), False
    return Marks(scene, codes, numbers, paints, ground, painted, palette is not None, lossy)


def _read_alike(marks: Sequence[Marks]) -> None:
    """Go by colour in every file, if any is painted or the palettes hold the same colours in another order."""
    shown = {pair for each in marks if each.palette for pair in each.colours.items()}
    if any(each.painted for each in marks) or len(shown) > max(len(dict(shown)), len({c for _, c in shown})):
        for each in marks:
            if not (each.painted or each.palette) and (0 < each.numbers.max() < SMALL_IDS or each.numbers.max() > 255):
                other = next(other.name for other in marks if other.painted or other.palette)
                raise SegtoolError(f"{each.name} is an index map but {other} is in colour; save them all one way")
            each.painted = True


def _brightness(key: int) -> tuple[int, int]:
    return 3 * (key >> 16) + 6 * (key >> 8 & 255) + (key & 255), key


def _named_keys(marks: Sequence[Marks], unlabelled: int | str | None) -> list[int]:
    keys = {key for each in marks for key in set(each.keys.tolist()) - {BLANK, each.ignored(unlabelled)}}
    if marks[0].painted:
        return sorted(keys, key=_brightness)
    if stray := [key for key in keys if not 0 <= key <= MAX_ID - (0 in keys)]:
        name = next(each.name for each in marks if stray[0] in each.keys)
        raise SegtoolError(f"{name}: it holds {stray[0]}, and ids run from 1 to {MAX_ID}; give --unlabelled {stray[0]}")
    return sorted(keys)


def _assign(marks: Sequence[Marks], places: dict[int, int], classes: int, unlabelled: int | str | None) -> None:
    for each in marks:
        own = places | {each.ignored(unlabelled): classes}
        each.indices = np.array([own.get(int(key), classes) for key in each.keys], np.uint16)


def learn_classes(marks: Sequence[Marks], unlabelled: int | str | None, ask: bool = False) -> list[Class]:
    """The classes that the labels name. With `ask`, what 0 means must have been said."""
    _read_alike(marks)
    painted = marks[0].painted
    if ask and unlabelled is None and not painted and any(0 in each.keys for each in marks):
        raise UsageError(
            "the labels hold 0; give --unlabelled 0 if it means no label, or --unlabelled none if it is a class"
        )
    keys = _named_keys(marks, unlabelled)
    if len(keys) < 2:
        remedy = f"mark at least two, or give --unlabelled none if {'the ground' if painted else 0} is a class"
        raise SegtoolError(f"{marks[0].name}: it marks {'a single class' if keys else 'no class'}; {remedy}")
    if len(keys) > MAX_CLASSES:
        remedy = "paint strokes on a blank layer, not on the picture" if painted else "mark classes, not objects"
        raise SegtoolError(f"{marks[0].name}: it marks {len(keys)} classes, past the limit of {MAX_CLASSES}; {remedy}")
    _assign(marks, {key: place for place, key in enumerate(keys)}, len(keys), unlabelled)
    colours = {key: colour for each in marks for key, colour in each.colours.items()}
    if painted:
        return [Class(place, colour=colours[key], source=colours[key]) for place, key in enumerate(keys, 1)]
    shift = int(keys[0] == 0)
    return [Class(key + shift, colour=colours.get(key, ""), source=key if shift else None) for key in keys]


def match_classes(marks: Marks, classes: list[Class], unlabelled: int | str | None) -> None:
    """Tie labels to classes that are already fixed."""
    if marks.palette and isinstance(classes[0].source, str):  # the classes were learned from colours
        marks.painted = True
    keys = _named_keys([marks], unlabelled)
    if marks.painted:
        places = {int(entry.colour[1:], 16): place for place, entry in enumerate(classes)}
    else:
        places = {entry.id - (0 in keys): place for place, entry in enumerate(classes)}
        places = {c.source: place for place, c in enumerate(classes) if isinstance(c.source, int)} or places
    if unknown := [key for key in keys if key not in places]:
        show = "#{:06x}".format if marks.painted else str
        raise SegtoolError(
            f"{marks.name}: it holds {show(unknown[0])}, which is not a class; use {', '.join(map(show, places))}"
        )
    _assign([marks], places, len(classes), unlabelled)
