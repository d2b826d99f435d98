"""What the viewer shows of one result: its maps and its original, read as upright slices."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.display import shown_bands, stretch_limits
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io import names
from segtool.io.orientation import Stance, directions, stance
from segtool.io.partners import open_label_map, open_partner
from segtool.io.read import Opened, reopen
from segtool.review.stored import Stored

READ_VALUES = 2**24  # at most so many at once, however far a scene is thinned
SAMPLE_SIDE, SAMPLE_WINDOWS, SAMPLE_PIXELS = 512, 32, 10_000  # to set an original's contrast from
type Slice = tuple[int, int]  # frame and depth
type Planes = dict[str, np.ndarray]


@dataclass
class Layers:
    reference: Opened  # gives the grid
    ids: np.ndarray
    maps: dict[str, Scene] = field(default_factory=dict)  # labels, probs, objects
    picture: Scene | None = None
    backdrop: str = ""  # what the picture is: "original" or "overlay"

    @cached_property
    def stance(self) -> Stance:
        return stance(directions(self.reference), 0)

    @cached_property
    def places(self) -> tuple[np.ndarray, ...]:
        """The stored row and column of each pixel of an upright slice. These are views, and take no memory."""
        height, width = self.reference.scene.extent[1:]
        return tuple(map(self.stance.apply, np.broadcast_arrays(np.arange(height)[:, None], np.arange(width))))

    def _read(self, read: Callable[[Window], np.ndarray], bands: int, at: Slice, area: tuple[slice, ...]) -> np.ndarray:
        (top, bottom), (left, right) = (sorted(map(int, (p[area][0, 0], p[area][-1, -1]))) for p in self.places)
        window, step = Window(at[0], (at[1], top, left), (at[1] + 1, bottom + 1, right + 1)), area[0].step
        rows = max(READ_VALUES // (bands * window.shape[2] * step), 1) * step
        strips = [read(part)[:, 0, ::step, ::step].copy() for part in window.split((1, rows, window.shape[2]))]
        return self.stance.apply(np.concatenate(strips, axis=1) if strips[1:] else strips[0])

    def read(self, at: Slice, area: tuple[slice, ...]) -> Planes:
        """Each layer as (planes, y, x). Probabilities are in 255ths."""
        planes = {kind: self._read(scene.stored, scene.stored_bands, at, area) for kind, scene in self.maps.items()}
        if (shares := planes.get("probs")) is not None:
            if "labels" not in planes:
                planes["labels"] = (self.ids[shares.argmax(axis=0)] * shares.any(axis=0))[None]
            planes["probs"] = (shares * np.float32(255) + np.float32(0.5)).astype(np.uint8)
        if self.picture:
            planes["picture"] = self._read(self._stretched, self.picture.stored_bands, at, area)
        return planes

    def _samples(self, scene: Scene) -> Iterator[np.ndarray]:
        sides = (1, SAMPLE_SIDE, SAMPLE_SIDE)
        grid = (scene.frames, *(-(-n // side) for n, side in zip(scene.extent, sides, strict=True)))
        count = int(np.prod(grid))
        for index in np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE_WINDOWS), replace=False)):
            frame, *place = map(int, np.unravel_index(index, grid))
            start, stop = (tuple((i + end) * side for i, side in zip(place, sides, strict=True)) for end in (0, 1))
            patch = scene.read(Window(frame, start, stop).grown(0, scene.extent))
            stride = int(np.sqrt(patch.valid.size / SAMPLE_PIXELS)) + 1
            values = patch.values[:, 0, ::stride, ::stride][shown_bands(scene.bands)]
            yield values[:, patch.valid[0, ::stride, ::stride]]

    @cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.picture
        values = np.concatenate(list(self._samples(self.picture)), axis=1)
        low, high = stretch_limits(values)
        if values.dtype == np.uint8 and self.picture.bands == 3:  # a photograph keeps its colours
            return np.zeros(3), np.full(3, high.max())
        return low, high

    def _stretched(self, window: Window) -> np.ndarray:
        assert self.picture
        if self.backdrop == "overlay":
            return self.picture.stored(window)
        (values, valid), bands = self.picture.read(window), shown_bands(self.picture.bands)
        shown, exact = np.empty((len(bands), *window.shape), np.uint8), np.result_type(values.dtype, np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            for plane, band, low, high in zip(shown, bands, *self._limits, strict=True):
                scaled = np.subtract(values[band], low, dtype=exact)
                scaled *= exact.type(255 / (high - low or 1))
                plane[:] = np.clip(scaled, 0, 255, out=scaled)
        return shown * valid

    def release(self) -> None:
        for scene in filter(None, itertools.chain(self.maps.values(), [self.picture])):
            scene.release()


def _open_probabilities(stored: Stored) -> Opened:
    """Without a map beside them, the file's own axes must tell which holds the classes."""
    opened = open_label_map(stored.files["probs"])
    if opened.scene.bands != len(stored.stamp.classes):  # NIfTI has them last
        opened.scene = replace(opened.scene, axes=opened.scene.axes[:-1].replace("C", "T") + "C")
    return opened


def _guessed(stored: Stored) -> dict[str, Any]:
    """Without a report, only a result's name tells which series of its file it is."""
    series = re.fullmatch(rf"{re.escape(names.stem(stored.source).name)}\.s(\d+)", stored.base.name)
    return {"input": {"series": int(series[1])}} if series else {}


def _open_original(stored: Stored, reference: Opened) -> Scene:
    if not stored.source.exists():
        raise SegtoolError(f"it is no longer at {stored.stamp.source}, as seen from the result")
    try:
        scene = reopen(stored.source, stored.report or _guessed(stored)).scene
    except SegtoolError:
        if stored.report:
            raise
        scene = open_partner(stored.source, reference, "image").scene  # the run was given --axes
    if scene.grid != reference.scene.grid:
        unknown = "" if stored.report else ", and no report says how it was read"
        raise SegtoolError(f"its size is not that of the result{unknown}")
    return scene


def open_layers(stored: Stored, original: bool = True) -> tuple[Layers | None, str]:
    """The layers, if the result has any, and why the original is not among them."""
    files, ids, absence = stored.files, np.array(stored.stamp.classes, np.uint16), ""
    opened: dict[str, Opened] = {kind: open_label_map(files[kind]) for kind in ("labels", "objects") if kind in files}
    if "probs" in files:
        beside = next(iter(opened.values()), None)
        opened["probs"] = open_partner(files["probs"], beside, "score map") if beside else _open_probabilities(stored)
    if not opened:
        overlay = open_label_map(files["overlay"]) if "overlay" in files else None
        return Layers(overlay, ids, {}, overlay.scene, "overlay") if overlay else None, ""
    layers = Layers(next(iter(opened.values())), ids, {kind: each.scene for kind, each in opened.items()})
    if original:
        try:
            return replace(layers, picture=_open_original(stored, layers.reference), backdrop="original"), ""
        except SegtoolError as error:
            absence = str(error)
    if "overlay" in files and not layers.stance.sides:
        overlay = open_label_map(files["overlay"])
        if overlay.scene.grid == layers.reference.scene.grid:
            return replace(layers, picture=overlay.scene, backdrop="overlay"), absence
    return layers, absence
