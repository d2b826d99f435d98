"""Which files an input will become, and how its blocks become them."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.classes import palette_of
from segtool.io import endings
from segtool.io.atomic import Drafts
from segtool.io.read import IN_MEMORY, Opened
from segtool.io.rulers import ruler_of
from segtool.io.stamp import Stamp, content_digest
from segtool.io.strips import ProbabilityWriter
from segtool.io.tables import save_table
from segtool.io.write import MapWriter, labels_ending, map_ending, probs_ending
from segtool.methods.result import Segmentation, Tally, Wanted
from segtool.objects.ruler import Ruler
from segtool.runtime.machine import memory_budget
from segtool.runtime.workers import Workers
from segtool.settings import Settings

if TYPE_CHECKING:
    from segtool.objects.find import Objects

GEOPACKAGE, GEOJSON = endings.POLYGONS
GEOPACKAGE_BANDS = 650  # three columns each, and SQLite allows 2,000


def _polygons_ending(image: Opened) -> str:
    if image.geometry.transform is None:
        return GEOJSON
    if (bands := image.scene.with_all_bands().bands) > GEOPACKAGE_BANDS:
        raise SegtoolError(f"a GeoPackage has columns for {GEOPACKAGE_BANDS} bands, not {bands}; use --write objects")
    return GEOPACKAGE


def result_endings(image: Opened, settings: Settings) -> tuple[str, ...]:
    choices: dict[str, Callable[[], list[str]]] = {
        "labels": lambda: [labels_ending(image, settings.labels_format)],
        "probs": lambda: [probs_ending(image)],
        "overlay": lambda: [endings.OVERLAY],
        "report": lambda: [endings.REPORT],
        "objects": lambda: [map_ending(image, "objects"), endings.OBJECT_TABLE],
        "polygons": lambda: [_polygons_ending(image)],
    }
    return tuple(ending for kind in settings.write for ending in choices[kind]())


class Products:
    """One input's files, but for its report. Temporary files are closed with `scratch`."""

    def __init__(
        self, image: Opened, fitted: Segmentation, settings: Settings, base: Path, pending: Drafts, scratch: ExitStack
    ) -> None:
        self.image, self.fitted, self.settings, self.base = image, fitted, settings, base
        self.draft, self.scratch = cache(pending.of), scratch
        self.room, wanted = min(IN_MEMORY, memory_budget(settings.memory) // 4), settings.write
        # A map's true areas take time to work out, and most outputs have no use for them.
        self.tally = Tally(fitted, ruler_of(image) if settings.cuts or "report" in wanted else Ruler(2))
        self.maps: dict[str, MapWriter] = {}
        self.objects: Objects | None = None
        self.overlay = None
        if "overlay" in wanted:
            from segtool.io.overlay import Overlay

            self.overlay = Overlay(image)

    def _path(self, ending: str) -> Path:
        return endings.result_path(self.base, ending)

    def _temporary(self) -> IO[bytes]:
        self.base.parent.mkdir(parents=True, exist_ok=True)
        return self.scratch.enter_context(tempfile.SpooledTemporaryFile(self.room // 4, dir=str(self.base.parent)))

    def _open_maps(self, stamp: Callable[[], Stamp]) -> None:
        """Each is named as the part of a block that it takes."""
        image, fitted, side = self.image, self.fitted, self.fitted.block.shape[-1]
        if "labels" in self.settings.write:
            target = self._path(labels_ending(image, self.settings.labels_format))
            self.maps["labels"] = MapWriter(target, image, fitted.ids.dtype, tile=side)
        if "probs" in self.settings.write:
            writer = ProbabilityWriter(
                self._path(probs_ending(image)), image, np.float32, len(fitted.ids), self.room, side
            )
            if not image.streamed:  # a huge file's stamp is worked out while it is labelled
                writer.begin(self.draft(writer.target), stamp())
            self.maps["probabilities"] = writer

    def gather(self, stamp: Callable[[], Stamp], workers: Workers, statistics: bool) -> dict[str, Any]:
        """Label the scene, and find its objects. Returns the report's figures, or only its notes."""
        settings, keeper = self.settings, None
        self._open_maps(stamp)
        if settings.cuts:
            from segtool.methods.objects import Keeper

            keeper = Keeper(self.tally, settings, self._temporary)
        statistics = statistics or settings.cuts or "report" in settings.write
        wanted = Wanted(settings.cuts or "probs" in settings.write, statistics, bool(self.overlay))
        for block in self.fitted.blocks(wanted, workers):
            for name, writer in self.maps.items():
                writer.store.put(block.window, getattr(block, name))
            if self.overlay and block.view is not None:
                self.overlay.take(block.window, block.view, block.labels)
            if keeper:
                keeper.take(block)
            self.tally.take(block)
        report = self.tally.report() if statistics else {"notes": list(self.fitted.details.get("notes", []))}
        self.objects = keeper.find(workers) if keeper else None
        if self.objects and settings.objects != "none":
            self.objects.describe(report)
            self._take_objects(self.objects)
        return report

    def _take_objects(self, objects: Objects) -> None:
        if "objects" in self.settings.write:
            target, side = self._path(map_ending(self.image, "objects")), objects.cutter.source.tile[-1]
            self.maps["objects"] = MapWriter(target, self.image, np.uint32, tile=side)
        for tile, ids in objects.tiles():
            if "objects" in self.maps:
                self.maps["objects"].store.put(tile, ids)
            if self.overlay:
                self.overlay.take_objects(tile, ids, objects.table["class"], objects.cutter.ground)

    def save(self, stamp: Stamp, workers: Workers) -> None:
        """Files are compressed and written side by side."""
        palette, tasks = palette_of(self.fitted.classes), list[Callable[[], None]]()
        if self.overlay:
            tasks.append(partial(self.overlay.save, self.draft(self._path(endings.OVERLAY)), palette, stamp.text))
        for name, writer in self.maps.items():
            path = self.draft(writer.target)
            if name == "objects":
                tasks.append(partial(self._save_objects, path, self.draft(self._path(endings.OBJECT_TABLE)), stamp))
            else:
                tasks.append(partial(writer.save, path, stamp, palette))
        list(workers.local.map(lambda task: task(), tasks))
        if "polygons" in self.settings.write:
            self._save_polygons(self.draft(self._path(_polygons_ending(self.image))), stamp, palette)

    def _save_objects(self, path: Path, table: Path, stamp: Stamp) -> None:
        assert self.objects
        save_table(table, self.objects.table)
        self.maps["objects"].save(path, stamp._replace(table=content_digest(table)))

    def _save_polygons(self, path: Path, stamp: Stamp, palette: np.ndarray) -> None:
        from segtool.io.polygons import save_geojson, save_geopackage
        from segtool.objects.outlines import outlines

        assert self.objects
        layer = "regions" if self.settings.objects == "none" else "objects"
        if _polygons_ending(self.image) == GEOPACKAGE:
            save_geopackage(path, layer, outlines(self.objects), self.image.geometry, stamp)
        else:
            save_geojson(path, layer, outlines(self.objects), palette, stamp)
