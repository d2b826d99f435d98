"""A truth in any form, read as whole numbers on its result's grid."""

import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from segtool.batch.pairing import Pair
from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io.labels import open_labels, open_shapes_apart
from segtool.io.names import DRAWINGS, extension, fold
from segtool.io.partners import Stack, naming, open_label_map, open_partner
from segtool.io.read import Opened
from segtool.settings import Settings

COLOURED = 1 << 24  # added to 0xRRGGBB, so that no colour is taken for an index
NAMED = 1 << 40  # added to a name's checksum, so that a name has one value in every file
UNKNOWN = -(2**62)


class Reading(NamedTuple):
    unlabelled: int | str | None = None
    axes: str | None = None
    label_field: str | None = None


def named_value(name: str) -> int:
    return NAMED + zlib.crc32(fold(name).strip().encode(errors="replace"))


def whole_numbers(scene: Scene, window: Window) -> np.ndarray:
    """Whole numbers. A grey is its level, any other colour COLOURED + 0xRRGGBB, and NaN is UNKNOWN."""
    stored = scene.stored(window)[: scene.bands]
    if len(stored) == 3 and stored.dtype == np.uint8:
        red, green, blue = stored.astype(np.int64)
        return np.where((red == green) & (red == blue), red, COLOURED | red << 16 | green << 8 | blue)
    if stored.dtype.kind == "f":
        stored = np.where(np.isfinite(stored), stored, UNKNOWN)
    if len(stored) > 1 or (stored.dtype.kind == "f" and (stored != np.rint(stored)).any()):
        raise SegtoolError("it or its truth is not a label map, with one whole number or one colour for each pixel")
    return stored[0].astype(np.int64)


def colours_of(truth: Opened, values: list[int]) -> dict[int, int]:
    if (palette := truth.header.palette) is not None:
        return {value: int.from_bytes(bytes(palette[value, :3].tolist())) for value in values}
    return {v: v - COLOURED if v >= COLOURED else v * 0x010101 for v in values if v >= COLOURED or 0 <= v <= 255}


def _left_out(truth: Opened, unlabelled: int | str | None) -> list[float]:
    if unlabelled == "none":
        return [UNKNOWN]
    # A nodata of 0 is what rasterising a mask leaves on its background, which is a class.
    values: list[float] = [UNKNOWN, *filter(None, truth.scene.nodata)]
    if isinstance(unlabelled, str):
        colour, palette = int(unlabelled[1:], 16), truth.header.palette
        candidates = colours_of(truth, [*range(256), COLOURED + colour] if palette is None else [*range(len(palette))])
        return values + [value for value, own in candidates.items() if own == colour]
    return values if unlabelled is None else [*values, unlabelled]


class Truth(NamedTuple):
    """One annotation."""

    opened: Opened
    ignored: list[float]
    page: int | None = None
    stack: Stack | None = None

    @property
    def names(self) -> dict[int, str]:
        return {named_value(name): name for name in self.opened.header.class_names.values()}

    def read(self, window: Window, ground: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and where they are known. With `ground` they are objects, and what no shape covers is 0."""
        scene, header = self.opened.scene, self.opened.header
        window = scene.shared(window) if self.page is None else window._replace(frame=self.page)
        values = whole_numbers(scene, window)
        if self.stack:  # a slice or frame without a file has no truth
            places = range(window.start[0], window.stop[0]) if self.stack.axis == "Z" else [window.frame] * len(values)
            values[[self.stack.files[place] is None for place in places]] = UNKNOWN
        if header.drawn:
            if ground:
                return np.maximum(values, 0), np.ones(values.shape, bool)
            table = np.full(max(header.class_names, default=0) + 1, UNKNOWN)
            table[list(header.class_names)] = list(map(named_value, header.class_names.values()))
            values = np.where(values < 0, UNKNOWN, table[values] if header.class_names else values)
        return values, np.logical_and.reduce([scene.unmasked(window), *(values != value for value in self.ignored)])


def _open_whole(pair: Pair, result: Opened, reading: Reading, objects: bool) -> Opened:
    settings, first = Settings(label_field=reading.label_field, unlabelled=reading.unlabelled), pair.files[0]
    if pair.stack:
        return open_partner(first, result, "truth", stack=pair.stack)
    if objects and extension(first) in DRAWINGS and not reading.label_field:  # each shape is an object
        return open_shapes_apart(first, result, settings)
    return open_labels(pair.files, result, settings, "truth", pair.classes)


def open_truths(pair: Pair, result: Opened, reading: Reading, objects: bool = False) -> list[Truth]:
    """One for each annotation: the pages of a picture's truth are several people's."""
    first = pair.files[0]
    if pair.files[1:] or pair.classes or extension(first) in DRAWINGS or len(result.scene.shape) > 2:
        truth = _open_whole(pair, result, reading, objects)
        return [Truth(truth, _left_out(truth, reading.unlabelled), stack=pair.stack)]
    truth = naming(first, partial(open_label_map, first, pages_for=result))
    if truth.scene.extent != result.scene.extent:
        result.scene.check_partner(truth.scene, f"truth {first}")
    return [Truth(truth, _left_out(truth, reading.unlabelled), page) for page in range(truth.scene.frames)]
