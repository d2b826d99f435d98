"""segtool evaluate: score each label map against its truth, and then all of them together."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import NoLabels, SegtoolError
from segtool.review import metrics
from segtool.review.comparison import Comparison, Entry, compare, truths_have_ids
from segtool.review.instances import Matches
from segtool.review.metrics import Confusion, Table
from segtool.review.pairing import pairings, way_of
from segtool.review.pairs import find_pairs
from segtool.review.truth import COLOURED, Reading

UNPAIRED = "other"  # the column of ids that stand for no true class
type Scores = dict[str, Any]


def _mean(rows: list[Scores]) -> Scores:
    """Key by key, over the rows that have it."""
    columns = defaultdict(list)
    for row in rows:
        for key, value in row.items():
            columns[key].append(value)
    return {
        key: _mean(column) if isinstance(column[0], dict) else float(np.mean(column)) for key, column in columns.items()
    }


def _title(value: int, names: dict[int, str]) -> str:
    return names.get(value) or (f"#{value - COLOURED:06x}" if value // COLOURED == 1 else str(value))


def _class_scores(cells: Confusion, names: dict[int, str]) -> tuple[Scores, Scores]:
    accuracy, classes = metrics.class_scores(cells)
    by_title = {_title(value, names): scores for value, scores in classes.items()}
    return {"accuracy": accuracy, **_mean(list(classes.values()))}, {"classes": by_title}


def _score(comparison: Comparison, pairing: dict[int, int]) -> Scores:
    table = comparison.table
    scores, classes = _class_scores(metrics.confusion(table, pairing), comparison.names)
    scores |= metrics.partition_scores(table.counts) | {"boundary_f": metrics.boundary_f_score(comparison.hits)}
    if comparison.given:
        earned = sum(total for (found, value), total in comparison.given.items() if pairing.get(found) == value)
        scores["brier"] = max(float(1 + (comparison.squares - 2 * earned) / table.counts.sum()), 0.0)
    return scores | (comparison.objects.scores() if comparison.objects else {}) | classes


def _whole(count: float) -> float:
    return int(count) if count == int(count) else count


def _pooled(entries: list[Entry], paired: list[list[dict[int, int]]]) -> Scores:
    """Every pixel, and every object, weighs the same. An image's annotations share its weight."""
    cells: Confusion = defaultdict(float)
    names, objects = dict[int, str](), []
    for entry, own in zip(entries, paired, strict=True):
        for comparison, pairing in zip(entry.comparisons, own, strict=True):
            names |= comparison.names
            objects += [np.divide(comparison.objects, len(own))] if comparison.objects else []
            for cell, count in metrics.confusion(comparison.table, pairing).items():
                cells[cell] += count / len(own)
    scores, classes = _class_scores(cells, names)
    if objects:
        scores |= Matches(*np.sum(objects, axis=0).tolist()).scores()
    true, matrix = {value for value, _ in cells}, defaultdict[str, dict[str, float]](dict)
    for (value, given), count in sorted(
        cells.items(), key=lambda cell: (cell[0][0], cell[0][1] not in true, cell[0][1] or 0)
    ):
        row, column = matrix[_title(value, names)], _title(given, names) if given in true else UNPAIRED
        row[column] = _whole(row.get(column, 0) + count)
    return scores | classes | {"confusion": dict(matrix)}


def _hints(entries: list[Entry], accuracy: float, match: str) -> list[str]:
    if match != "auto" or accuracy > 0.5 or any(each.binary or way_of(each, match) != "none" for each in entries):
        return []
    table = Table.total([each.table for entry in entries for each in entry.comparisons])
    matched = metrics.class_scores(metrics.confusion(table, table.best_pairing(0)))[0]
    hint = f"if the truth numbers its classes otherwise, --match collection gives {matched:.2f}"
    return [hint] if matched > accuracy + 0.3 else []


def evaluate(results: Path, truth: Path, reading: Reading, match: str, objects: bool | None = None) -> Scores:
    """`objects` says whether the truth has an id for each object; by default that is read from the truth."""
    (truths, failures, missing), everything, notes, elsewhere = find_pairs(results, truth), [], [], []
    if objects is None and (objects := truths_have_ids(truths, reading)) is False:
        notes.append("objects are not scored, since the truth does not seem to have an id for each; see --objects")
    for found, own in truths.items():
        try:
            everything.append(compare(found, own, reading, bool(objects)))
        except NoLabels:
            elsewhere.append(f"{found.name.as_posix()}: its truth lies elsewhere, so it is not scored")
        except SegtoolError as error:
            failures.append(str(error) if str(error).startswith(str(found.path)) else f"{found.path}: {error}")
    blank = [
        f"{each.name}: all of its truth lies on pixels that were left out"
        for each in everything
        if not each.comparisons
    ]
    if not (entries := [entry for entry in everything if entry.comparisons]):
        raise SegtoolError([*failures, *elsewhere, *blank][0])
    paired = pairings(entries, match)
    rows = [
        _mean(list(map(_score, entry.comparisons, own, strict=True)))
        for entry, own in zip(entries, paired, strict=True)
    ]
    images = [
        {"name": e.name, "match": way_of(e, match), "annotations": len(e.comparisons), "left_out": e.left_out, **row}
        for e, row in zip(entries, rows, strict=True)
    ]
    mean, left_out = _mean(rows), sum(entry.left_out for entry in everything)
    return {
        "images": images,
        "mean": mean | {"missing": len(missing)},
        "pooled": {"left_out": left_out} | _pooled(entries, paired),
        "missing": missing,
        "failures": failures,
        "notes": [*_hints(entries, mean["accuracy"], match), *notes, *elsewhere, *blank],
    }
