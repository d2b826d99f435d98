"""From labels to numbered and measured objects: cut each tile, join the pieces, choose by size, then measure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.objects.cutter import PIXEL_BYTES, Cutter, Labelled, cutter_for
from segtool.objects.measure import MARGIN, Intensities, Shapes, Table
from segtool.objects.pieces import Joiner, Pieces
from segtool.objects.ruler import Ruler
from segtool.objects.spool import Spool
from segtool.runtime.machine import memory_budget
from segtool.runtime.workers import Workers
from segtool.settings import Settings


@dataclass
class Objects:
    cutter: Cutter
    found: Pieces
    dropped: dict[str, int]
    numbers: Spool  # of the pieces
    ids: np.ndarray  # for each of those numbers
    table: Table = field(default_factory=dict)

    def read(self, window: Window) -> np.ndarray:
        return self.ids[self.numbers.read(window)]

    def tiles(self) -> Iterator[tuple[Window, np.ndarray]]:
        return ((tile, self.read(tile)) for tile in self.cutter.source.tiles)

    def describe(self, report: dict[str, Any]) -> None:
        """Add the counts to a report."""
        frames = self.cutter.source.scene.frames
        report["objects"] = {"count": len(self.found.kind), **self.cutter.description(), "dropped": self.dropped}
        if not self.cutter.kinds.any():
            report["notes"].append("the image has no class to cut into objects")
        elif self.cutter.blank:
            report["notes"].append("no objects stand out from the noise; --outline labels would cut it anyway")
        for entry in report["classes"]:
            if self.cutter.kinds[entry["id"]]:
                counts = np.bincount(self.found.first[self.table["class"] == entry["id"], 0], minlength=frames)
                entry |= {"objects": int(counts.sum())} | ({"frame_objects": counts.tolist()} if frames > 1 else {})


def find_objects(source: Labelled, settings: Settings, ruler: Ruler, workers: Workers, file: IO[bytes]) -> Objects:
    """The objects that `settings` ask for, or else the regions of each class. `file` is scratch space."""
    cutter, joiner, tiles = cutter_for(source, settings), Joiner(Spool(source.tile, file)), source.tiles
    working_bytes = PIXEL_BYTES * max(cutter.around(tile).size for tile in tiles)
    threads = min(workers.local.count, max(memory_budget(settings.memory) // (2 * working_bytes), 1))
    for cut in Workers(threads, progress=workers.progress).map(cutter.cut, tiles):
        joiner.take(*cut)
    found, owners = joiner.objects()

    kept, dropped = np.ones(len(found.kind), bool), {}
    for why, unwanted in (
        ("small", found.pixels < settings.min_size),
        ("large", found.pixels > (settings.max_size or np.inf)),
        ("border", found.on_border & settings.drop_border),
    ):
        dropped[why], kept = int(np.count_nonzero(kept & unwanted)), kept & ~unwanted
    ids = np.concatenate([[0], (np.cumsum(kept) * kept)[owners]]).astype(np.uint32)
    objects = Objects(cutter, found.pick(kept), dropped, joiner.spool, ids)
    objects.table = _measured(objects, ruler)
    return objects


def _text(name: str) -> str:
    """A name taken from a file's name may hold bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def _band_names(names: tuple[str, ...], bands: int) -> list[str]:
    """Numbers serve where names would not tell the columns apart."""
    names = tuple(" ".join(_text(name).split()) for name in names)
    return (
        list(names) if len({name.casefold() for name in names} - {""}) == bands else [str(n + 1) for n in range(bands)]
    )


def _readings(scene: Scene, window: Window, pixels: np.ndarray) -> np.ndarray:
    """(bands, n) values. A band that the fit left out may lack some of them, and has NaN there."""
    values, valid = scene.read(window)
    readings = values.reshape(scene.bands, -1).take(pixels, axis=1).astype(float)
    if (lacking := ~valid.ravel()[pixels]).any():
        for band, row in enumerate(readings):
            row[lacking & ~scene.pick([band]).read(window).valid.ravel()[pixels]] = np.nan
    return readings


def _measured(objects: Objects, ruler: Ruler) -> Table:
    source, kinds, found = objects.cutter.source, objects.cutter.kinds, objects.found
    scene, ids, count = source.scene.with_all_bands(), np.array([entry.id for entry in source.classes]), len(found.kind)
    shapes, bands, extras = Shapes(found, ruler), Intensities(scene.bands, count), Intensities(2, count)
    shades = np.flatnonzero((kinds > 0) & (np.bincount(kinds)[kinds] > 1))  # classes that share a kind
    votes = np.zeros((count, len(shades)), np.int64)
    for tile in source.tiles:
        outer = tile.grown(MARGIN, scene.extent)
        numbers = objects.read(outer)
        shapes.take(numbers, tile, outer)
        for part in tile.split(source.labels.chunk):
            own = numbers[part.within(outer).slices].ravel()
            if not len(inside := np.flatnonzero(own)):
                continue
            owners = own[inside].astype(np.int64) - 1
            bands.take(owners, _readings(scene, part, inside))
            shares = source.probabilities.read(part).reshape(len(ids), -1).take(inside, axis=1)
            chance = shares.sum(axis=0, where=kinds[ids, None] == found.kind[owners]) / 65535
            extras.take(owners, np.stack([np.broadcast_to(ruler.areas(part), part.shape).ravel()[inside], chance]))
            if len(shades):
                pixel, shade = np.nonzero(source.labels.read(part).ravel()[inside, None] == shades)
                np.add.at(votes, (owners[pixel], shade), 1)

    classes = found.kind.astype(np.int32)
    if len(shades):
        classes = np.where(votes.any(axis=1), shades[votes.argmax(axis=1)], classes).astype(np.int32)
    names, extra, figures = np.empty(len(kinds), object), extras.figures(), bands.figures()
    names[ids] = [_text(entry.name) for entry in source.classes]
    table = {
        "id": np.arange(1, count + 1),
        "class": classes,
        "pixels": found.pixels,
        "area": extra["sum"][0],
        "area_unit": np.full(count, ruler.area_unit, object),
        "class_name": names[classes],
    }
    table |= ({"frame": found.first[:, 0]} if scene.frames > 1 else {}) | shapes.columns()
    for band, name in enumerate(_band_names(scene.band_names, scene.bands)):
        table |= {f"{figure}_{name}": values[band] for figure, values in figures.items()}
    return table | {"probability": extra["mean"][1]}
