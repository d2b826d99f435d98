"""segtool evaluate: pair label maps with their truth, pair their ids, and score them."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segtool.batch.find import Found, Partners, is_folder, walk
from segtool.errors import SegtoolError, UsageError
from segtool.io import names
from segtool.io.read import open_label_map, open_partner
from segtool.io.stamp import read_stamp
from segtool.judge import metrics
from segtool.judge.metrics import Table
from segtool.scene import Scene
from segtool.tiles import Window

SCORES = ("accuracy", "iou", "dice", "adjusted_rand", "rand", "variation", "covering", "boundary_f", "brier")


@dataclass
class Comparison:
    """One label map against one annotation, gathered block by block."""

    tables: list[Table] = field(default_factory=list)
    hits: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    squares: float = 0.0  # the sum of squared probabilities
    given: dict[tuple[int, int], float] = field(
        default_factory=lambda: defaultdict(float)
    )  # probability, by id and true value


@dataclass
class Entry:
    name: str
    ids: str  # "given", "shared" or "discovered"; or "foreign", from another program
    classes: list[dict[str, Any]]
    comparisons: list[Comparison]


def _values(scene: Scene, window: Window) -> np.ndarray:
    """Whole numbers; a colour becomes 0xRRGGBB."""
    stored = scene.stored(window)[: scene.bands]
    if len(stored) == 3 and stored.dtype == np.uint8:
        red, green, blue = stored.astype(np.int64)
        return np.where((red == green) & (red == blue), red, 1 << 24 | red << 16 | green << 8 | blue)
    if len(stored) > 1 or (stored.dtype.kind == "f" and (stored != np.rint(stored)).any()):
        raise SegtoolError("not a label map: it must hold one whole number, or one colour, for each pixel")
    return stored[0].astype(np.int64)


def _annotations(path: Path, result: Scene) -> list[tuple[Scene, int | None]]:
    """The truth's scene with, for each annotation of a single picture, its page."""
    if result.frames == 1 and result.extent[0] == 1:
        truth = open_label_map(path, None, pages=True)
        if truth.extent != result.extent:
            result.check_partner(truth, f"truth {path}")
        return [(truth, page) for page in range(truth.frames)]
    return [(open_partner(path, result, "truth").scene, None)]


def _results(results: Path) -> list[Found]:
    paths = list(walk(results)) if is_folder(results) else [results]
    root = results if is_folder(results) else results.parent
    labelled = [path for path in paths if names.stem(path).suffix == ".labels"]
    chosen = labelled or [path for path in paths if not path.name.endswith((names.PROBS, names.OVERLAY))]
    if not chosen:
        raise UsageError(f"no label maps in {results}")
    stems = [names.stem(path.relative_to(root)) for path in chosen]
    return [Found(path, stem.with_suffix("") if labelled else stem) for path, stem in zip(chosen, stems, strict=True)]


def _compare(found: Found, truth: Path, unlabelled: int | None, axes: str | None) -> Entry:
    base, stamp = found.path.with_name(found.name.name), read_stamp(found.path)
    beside = {
        ending: path
        for ending in (names.REPORT, names.PROBS)
        if stamp and read_stamp(path := names.result_path(base, ending)) == stamp
    }
    classes = json.loads(beside[names.REPORT].read_bytes())["classes"] if names.REPORT in beside else []
    result = open_label_map(found.path, axes)
    shares = open_partner(beside[names.PROBS], result, "score map").scene if names.PROBS in beside else None
    classes = classes or [{"id": k} for k in (stamp.classes if stamp else ())]
    tolerance, comparisons = metrics.boundary_tolerance(result.extent), []
    for annotation, page in _annotations(truth, result):
        comparison = Comparison()
        for block in (b for frame in result.frame_windows() for b in frame.split((128, 2048, 2048))):
            outer = block.grown(2 * math.ceil(tolerance) + 1, result.extent)
            core = block.within(outer).slices
            ours = _values(result, outer)
            theirs = _values(annotation, annotation.shared(outer) if page is None else outer._replace(frame=page))
            known = theirs != unlabelled
            comparison.hits += metrics.boundary_hits(ours, theirs, known, tolerance, core)
            known, true = known[core], theirs[core][known[core]]
            comparison.tables.append(table := Table.of(ours[core][known], true))
            for k, plane in enumerate(shares.stored(block)[:, known] if shares else ()):
                comparison.squares += float(np.square(plane, dtype=float).sum())
                for value, total in zip(
                    table.true.tolist(), np.bincount(np.searchsorted(table.true, true), plane), strict=True
                ):
                    comparison.given[classes[k]["id"], value] += total
        comparison.tables = [Table.total(comparison.tables)]
        comparisons += [comparison] if comparison.tables[0].counts.any() else []
    if not comparisons:
        raise SegtoolError(f"{truth} has no labelled pixel")
    return Entry(found.name.as_posix(), stamp.ids if stamp else "foreign", classes, comparisons)


def _given_pairing(entry: Entry, table: Table) -> dict[int, int]:
    """Each id stands for itself, or for the value or colour that it had in the user's labels."""
    pairing = {found: found for found in table.found.tolist() if found or entry.ids == "foreign"}
    for each in entry.classes:
        source = each.get("source", each["id"])
        colour = source if isinstance(source, str) else None
        pairing[each["id"]] = (
            (1 << 24 | int(colour[1:], 16) if (table.true >> 24).any() else each["id"]) if colour else source
        )
    return pairing


def _score(comparison: Comparison, pairing: dict[int, int]) -> dict[str, Any]:
    (table,) = comparison.tables
    accuracy, overlaps = metrics.class_scores(table, pairing)
    classes = {
        f"#{v & 0xFFFFFF:06x}" if v >> 24 == 1 else str(v): {"iou": iou, "dice": 2 * iou / (1 + iou)}
        for v, iou in overlaps.items()
    }
    scores: dict[str, Any] = {
        "accuracy": accuracy,
        **_mean(list(classes.values())),
        **metrics.partition_scores(table.counts),
    }
    scores["boundary_f"] = metrics.boundary_f_score(comparison.hits)
    if comparison.given:
        earned = sum(total for (found, value), total in comparison.given.items() if pairing.get(found) == value)
        scores["brier"] = max(float(1 + (comparison.squares - 2 * earned) / table.counts.sum()), 0.0)
    return scores | {"classes": classes}


def _mean(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Key by key, over the rows that have it."""
    columns = {
        key: [row[key] for row in rows if key in row] for key in dict.fromkeys(key for row in rows for key in row)
    }
    return {
        key: _mean(column) if isinstance(column[0], dict) else float(np.mean(column)) for key, column in columns.items()
    }


def evaluate(results: Path, truth: Path, unlabelled: int | None, match: str, axes: str | None = None) -> dict[str, Any]:
    maps, entries, failures = _results(results), [], []
    partners, others = (
        Partners(truth, "truth") if is_folder(truth) else None,
        {names.fold(m.name.as_posix()) for m in maps},
    )
    for found in maps:
        try:
            entries.append(_compare(found, partners.of(found, others) if partners else truth, unlabelled, axes))
        except SegtoolError as error:
            failures.append(str(error) if str(error).startswith(str(found.path)) else f"{found.path}: {error}")
    if not entries:
        raise SegtoolError(failures[0])
    ways = [
        {"given": "none", "shared": "collection"}.get(entry.ids, "image") if match == "auto" else match
        for entry in entries
    ]
    no_label = None if all(entry.ids == "foreign" for entry in entries) else 0
    shared = [
        c.tables[0] for entry, way in zip(entries, ways, strict=True) if way == "collection" for c in entry.comparisons
    ]
    common = Table.total(shared).best_pairing(no_label) if shared else {}

    def pairing(entry: Entry, way: str, table: Table) -> dict[int, int]:
        return (
            common
            if way == "collection"
            else _given_pairing(entry, table)
            if way == "none"
            else table.best_pairing(no_label)
        )

    rows = [
        _mean([_score(c, pairing(entry, way, c.tables[0])) for c in entry.comparisons])
        for entry, way in zip(entries, ways, strict=True)
    ]
    images = [
        {"name": e.name, "match": way, "annotations": len(e.comparisons), **row}
        for e, way, row in zip(entries, ways, rows, strict=True)
    ]
    return {"images": images, "mean": _mean(rows), "failures": failures}
