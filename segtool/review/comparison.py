"""One label map against its truth: the counts that every score is made from."""

import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segtool.batch.find import Found
from segtool.errors import SegtoolError
from segtool.image.scene import Scene
from segtool.image.tiles import Window
from segtool.io import endings
from segtool.io.partners import open_label_map, open_partner
from segtool.io.read import Opened
from segtool.io.stamp import Stamp, read_stamp
from segtool.review import metrics
from segtool.review.metrics import Table

COLOURED = 1 << 24  # added to 0xRRGGBB, so that no colour is taken for an index
UNKNOWN = -(2**62)
BLOCK = (128, 2048, 2048)


class Comparison(NamedTuple):
    """Against one annotation."""

    table: Table
    hits: np.ndarray
    squares: float  # the sum of squared probabilities
    given: dict[tuple[int, int], float]  # the sum of probabilities, by id and true value
    colours: dict[int, int]  # of the true values


class Entry(NamedTuple):
    name: str
    stamp: Stamp | None  # None for another program's map
    classes: list[dict[str, Any]]
    comparisons: list[Comparison]


def _values(scene: Scene, window: Window) -> np.ndarray:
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


def _colours(truth: Opened, values: list[int]) -> dict[int, int]:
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
        candidates = _colours(truth, [*range(256), COLOURED + colour] if palette is None else [*range(len(palette))])
        return values + [value for value, own in candidates.items() if own == colour]
    return values if unlabelled is None else [*values, unlabelled]


def _gather(
    result: Scene, shares: Scene | None, ids: list[int], truth: Opened, page: int | None, ignored: list[float]
) -> Comparison:
    tolerance, tables, hits, squares = metrics.boundary_tolerance(result.extent), [], np.zeros((2, 2)), 0.0
    given: dict[tuple[int, int], float] = defaultdict(float)
    for block in (block for frame in result.frame_windows() for block in frame.split(BLOCK)):
        outer = block.grown(2 * math.ceil(tolerance) + 1, result.extent)
        core, ours = block.within(outer).slices, _values(result, outer)
        theirs = _values(truth.scene, truth.scene.shared(outer) if page is None else outer._replace(frame=page))
        known = np.logical_and.reduce([theirs != value for value in ignored])
        hits += metrics.boundary_hits(ours, theirs, known, tolerance, core)
        known, true = known[core], theirs[core][known[core]]
        tables.append(table := Table.of(ours[core][known], true))
        if shares:
            places = np.searchsorted(table.true, true)
            for class_id, plane in zip(ids, shares.stored(block)[:, known], strict=True):
                squares += float(np.square(plane, dtype=float).sum())
                for value, total in zip(table.true.tolist(), np.bincount(places, plane), strict=True):
                    given[class_id, value] += total
    table = Table.total(tables)
    return Comparison(table, hits, squares, given, _colours(truth, table.true.tolist()))


def compare(found: Found, truth_path: Path, unlabelled: int | str | None, axes: str | None) -> Entry:
    base, stamp = found.path.with_name(found.name.name), read_stamp(found.path)
    report, probabilities = (
        path if stamp and read_stamp(path := endings.result_path(base, ending)) == stamp else None
        for ending in (endings.REPORT, endings.PROBS[0])
    )
    classes = (
        json.loads(report.read_bytes())["classes"] if report else [{"id": k} for k in stamp.classes] if stamp else []
    )
    result = open_label_map(found.path, axes)
    shares = open_partner(probabilities, result, "score map").scene if probabilities else None
    pages: Any = [None]
    if len(result.scene.shape) > 2:
        truth = open_partner(truth_path, result, "truth")
    else:
        try:
            truth = open_label_map(truth_path, pages_for=result)
        except SegtoolError as error:
            raise SegtoolError(f"{truth_path}: {error}") from None
        pages = range(truth.scene.frames)
        if truth.scene.extent != result.scene.extent:
            result.scene.check_partner(truth.scene, f"truth {truth_path}")
    ids, ignored = [each["id"] for each in classes], _left_out(truth, unlabelled)
    comparisons = [_gather(result.scene, shares, ids, truth, page, ignored) for page in pages]
    if not (comparisons := [each for each in comparisons if each.table.counts.any()]):
        raise SegtoolError(f"{truth_path} has no labelled pixel")
    return Entry(found.name.as_posix(), stamp, classes, comparisons)
