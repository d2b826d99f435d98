"""One result against its truth: the counts that every score is made from."""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segtool.batch.find import Found
from segtool.batch.pairing import Pair
from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io import endings, names
from segtool.io.partners import open_label_map, open_partner
from segtool.io.read import Opened
from segtool.io.stamp import Stamp, read_stamp
from segtool.review import metrics
from segtool.review.instances import Matches, Overlaps, has_ids
from segtool.review.metrics import Table
from segtool.review.truth import Reading, Truth, colours_of, open_truths, whole_numbers

PICTURE_BLOCK, VOLUME_BLOCK = (1, 2048, 2048), (96, 192, 192)


class Maps(NamedTuple):
    """What is scored."""

    scored: Scene
    binary: bool  # it holds objects, and its pixels are scored as object or ground
    labels: Scene | None  # segtool's, whose 0 is a pixel left out
    shares: Scene | None
    ids: list[int]


class Comparison(NamedTuple):
    """Against one annotation."""

    table: Table
    hits: np.ndarray
    squares: float  # the sum of squared probabilities
    given: dict[tuple[int, int], float]  # the sum of probabilities, by id and true value
    colours: dict[int, int]  # of the true values
    names: dict[int, str]  # of the true values
    objects: Matches | None
    left_out: int


class Entry(NamedTuple):
    name: str
    stamp: Stamp | None  # None for another program's map
    classes: list[dict[str, Any]]
    comparisons: list[Comparison]
    binary: bool
    left_out: int  # pixels that have a truth, but that the run left out


def _blocks(scene: Scene) -> Iterator[Window]:
    shape = VOLUME_BLOCK if scene.extent[0] > 1 else PICTURE_BLOCK
    return (block for frame in scene.frame_windows() for block in frame.split(shape))


def _gather(maps: Maps, truth: Truth, objects: bool) -> Comparison:
    extent, tables, hits, squares, left_out = maps.scored.extent, [], np.zeros((2, 2)), 0.0, 0
    tolerance, overlaps = metrics.boundary_tolerance(extent), Overlaps()
    given: dict[tuple[int, int], float] = defaultdict(float)
    for block in _blocks(maps.scored):
        outer = block.grown(2 * math.ceil(tolerance) + 1, extent)
        core, ours = block.within(outer).slices, whole_numbers(maps.scored, outer)
        theirs, known = truth.read(outer, ground=maps.binary)
        labelled = maps.labels.stored(outer)[0] != 0 if maps.labels else np.ones(outer.shape, bool)
        hits += metrics.boundary_hits(ours, theirs, known, labelled, tolerance, core)
        left_out += int(np.count_nonzero((known & ~labelled)[core]))
        known = (known & labelled)[core]
        found, true = ours[core][known], theirs[core][known]
        if objects:
            overlaps.add(block.frame, found, true)
        if maps.binary:
            found, true = (found != 0).astype(int), (true != 0).astype(int)
        tables.append(table := Table.of(found, true))
        if maps.shares:
            places = np.searchsorted(table.true, true)
            for class_id, plane in zip(maps.ids, maps.shares.stored(block)[:, known], strict=True):
                squares += float(np.square(plane, dtype=float).sum())
                for value, total in zip(table.true.tolist(), np.bincount(places, plane), strict=True):
                    given[class_id, value] += total
    table = Table.total(tables)
    colours, matches = colours_of(truth.opened, table.true.tolist()), overlaps.matches() if objects else None
    return Comparison(table, hits, squares, given, colours, truth.names, matches, left_out)


def _beside(found: Found, stamp: Stamp | None, *own: str) -> Path | None:
    """The file of this kind from the same run."""
    paths = (endings.result_path(found.path.with_name(found.name.name), ending) for ending in own)
    return next((path for path in paths if stamp and path.exists() and stamp.same_run(read_stamp(path))), None)


def truths_have_ids(truths: dict[Found, Pair], reading: Reading) -> bool | None:
    """Judged on all of them at once, since a mask of one cell looks like both. None if no result has objects."""
    stamps = {found: stamp for found in truths if _beside(found, stamp := read_stamp(found.path), *endings.OBJECTS)}

    def blocks() -> Iterator[np.ndarray]:
        for found in stamps:
            with contextlib.suppress(SegtoolError):  # it is listed when it is compared
                result = open_label_map(found.path, reading.axes)
                truth = open_truths(truths[found], result, reading)[0]
                yield from (np.multiply(*truth.read(block, ground=True)) for block in _blocks(result.scene))

    return has_ids(blocks(), max(len(stamp.classes) for stamp in stamps.values() if stamp)) if stamps else None


def _maps(found: Found, result: Opened, stamp: Stamp | None, ids: list[int], axes: str | None, objects: bool) -> Maps:
    if not stamp:
        return Maps(result.scene, objects, None, None, ids)
    if names.stem(found.path).suffix == ".objects":
        labels = _beside(found, stamp, *endings.LABELS)
        return Maps(result.scene, True, open_label_map(labels, axes).scene if labels else None, None, ids)
    if objects:
        if not (cut := _beside(found, stamp, *endings.OBJECTS)):
            raise SegtoolError("it has no object map; segment with --objects, or evaluate with --no-objects")
        return Maps(open_label_map(cut, axes).scene, True, result.scene, None, ids)
    shares = _beside(found, stamp, *endings.PROBS)
    return Maps(
        result.scene, False, result.scene, open_partner(shares, result, "score map").scene if shares else None, ids
    )


def compare(found: Found, pair: Pair, reading: Reading, objects: bool) -> Entry:
    """With `objects` the truth has an id for each, and so has another program's map."""
    stamp, result = read_stamp(found.path), open_label_map(found.path, reading.axes)
    classes: list[dict[str, Any]] = [{"id": k} for k in stamp.classes] if stamp else []
    if report := _beside(found, stamp, endings.REPORT):
        classes = json.loads(report.read_bytes())["classes"]
    maps = _maps(found, result, stamp, [each["id"] for each in classes], reading.axes, objects)
    comparisons = [_gather(maps, truth, objects) for truth in open_truths(pair, result, reading, objects)]
    left_out = max(each.left_out for each in comparisons)
    if not (comparisons := [each for each in comparisons if each.table.counts.any()]) and not left_out:
        raise SegtoolError(f"{pair.files[0]} has no labelled pixel")
    return Entry(found.name.as_posix(), stamp, classes, comparisons, maps.binary, left_out)
