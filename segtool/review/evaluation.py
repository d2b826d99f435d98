"""segtool evaluate: pair label maps with their truth, pair their ids, and score them."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from segtool.batch.find import Found, Partners, is_folder, stems_by_folder, suffix_starts, walk
from segtool.errors import SegtoolError, UsageError
from segtool.io import endings, names
from segtool.io.stamp import read_stamp
from segtool.review import metrics
from segtool.review.comparison import COLOURED, Comparison, Entry, compare
from segtool.review.metrics import Table

SCORES = ("accuracy", "iou", "dice", "adjusted_rand", "rand", "variation", "covering", "boundary_f", "brier")
SAME_COLOUR = 40  # a soft or compressed stroke's paint is known only so well


def _results(results: Path) -> tuple[list[Found], list[str]]:
    """The label maps, and the inputs that failed. A map beside a failure is from an earlier run."""
    root, paths, failed = results.parent, [results], set()
    if is_folder(results):
        root, files = results, list(walk(results, lambda path: True))
        paths = list(filter(names.is_image, files))
        failed = {path for path in files if path.name.endswith(f".{endings.FAILED}") and read_stamp(path)}
    labelled = [path for path in paths if names.stem(path).suffix == ".labels"]
    maps = []
    for path in labelled or [path for path in paths if not path.name.endswith((*endings.PROBS, endings.OVERLAY))]:
        name, stamp = names.stem(path.relative_to(root)), read_stamp(path)
        name = name.with_suffix("") if labelled else name
        if endings.result_path(root / name, endings.FAILED) not in failed:
            maps.append(Found(path, name, path.parent / stamp.source if stamp else None))
    if not maps and not failed:
        raise UsageError(f"no label maps in {results}")
    return maps, [f"{path}: no result, since {json.loads(path.read_bytes())['cause']}" for path in sorted(failed)]


def _truth_of(found: Found, partners: Partners, others: set[str]) -> Path:
    """Other programs add a suffix to the image's name, as in b_pred.png, which is dropped a word at a time."""
    stem = found.name.name
    cuts = [] if found.source else suffix_starts(stem)
    for end in (len(stem), *cuts[::-1]):
        shorter = found._replace(name=found.name.with_name(stem[:end]))
        if partners.candidates(shorter, others) and (end == len(stem) or names.fold(stem[:end]) not in others):
            return partners.of(shorter, others)
    return partners.of(found, others)


def _given_pairing(entry: Entry, comparison: Comparison) -> dict[int, int]:
    """Each id stands for itself, for the value that it had in the user's labels, or for its colour in the truth."""
    pairing = {found: found for found in comparison.table.found.tolist() if found or not entry.stamp}
    sources = {each["id"]: each.get("source", each["id"]) for each in entry.classes}
    pairing |= {class_id: source for class_id, source in sources.items() if isinstance(source, int)}
    painted = any(isinstance(source, str) for source in sources.values())
    if not painted and comparison.table.true.max() < COLOURED:
        return pairing
    alike = {}
    for value, colour in comparison.colours.items():
        gaps = {
            each["id"]: max(
                abs(a - b) for a, b in zip(bytes.fromhex(each["colour"][1:]), colour.to_bytes(3), strict=True)
            )
            for each in entry.classes
            if "colour" in each
        }
        if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] <= SAME_COLOUR:
            alike[value] = gaps[nearest], nearest
    # Near-black values are the indices of a plain map, whatever paint resembles them.
    if any(comparison.colours[value] > 0x202020 or comparison.colours[value] % 0x010101 for value in alike):
        return {
            class_id: value for value, (_, class_id) in sorted(alike.items(), key=lambda pair: pair[1], reverse=True)
        }
    return pairing


def _score(comparison: Comparison, pairing: dict[int, int]) -> dict[str, Any]:
    table = comparison.table
    accuracy, overlaps = metrics.class_scores(table, pairing)
    classes = {
        f"#{v - COLOURED:06x}" if v // COLOURED == 1 else str(v): {"iou": iou, "dice": 2 * iou / (1 + iou)}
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


def _way(entry: Entry, match: str) -> str:
    if match != "auto":
        return match
    return {"given": "none", "shared": "collection"}.get(entry.stamp.ids if entry.stamp else "", "image")


def _pairings(entries: list[Entry], match: str) -> list[list[dict[int, int]]]:
    """From ids to true values, for each entry's each annotation."""
    no_label = 0 if any(entry.stamp for entry in entries) else None
    fits = [entry.stamp.fit if entry.stamp and match == "auto" else "" for entry in entries]
    tables: dict[str, list[Table]] = defaultdict(list)
    for entry, fit in zip(entries, fits, strict=True):
        if _way(entry, match) == "collection":
            tables[fit] += [comparison.table for comparison in entry.comparisons]
    common = {fit: Table.total(own).best_pairing(no_label) for fit, own in tables.items()}

    def pairing(entry: Entry, fit: str, comparison: Comparison) -> dict[int, int]:
        if (way := _way(entry, match)) == "none":
            return _given_pairing(entry, comparison)
        return common[fit] if way == "collection" else comparison.table.best_pairing(no_label)

    return [[pairing(entry, fit, each) for each in entry.comparisons] for entry, fit in zip(entries, fits, strict=True)]


def _notes(entries: list[Entry], accuracy: float, match: str) -> list[str]:
    if match != "auto" or accuracy > 0.5 or any(_way(entry, match) != "none" for entry in entries):
        return []
    table = Table.total([each.table for entry in entries for each in entry.comparisons])
    matched = metrics.class_scores(table, table.best_pairing(0))[0]
    hint = f"if the truth numbers its classes otherwise, --match collection gives {matched:.2f}"
    return [hint] if matched > accuracy + 0.3 else []


def evaluate(
    results: Path, truth: Path, unlabelled: int | str | None, match: str, axes: str | None = None
) -> dict[str, Any]:
    (maps, failures), entries = _results(results), []
    partners, others = Partners(truth, "truth") if is_folder(truth) else None, stems_by_folder(maps)
    for found in maps:
        try:
            own = _truth_of(found, partners, others[found.path.parent]) if partners else truth
            entries.append(compare(found, own, unlabelled, axes))
        except SegtoolError as error:
            failures.append(str(error) if str(error).startswith(str(found.path)) else f"{found.path}: {error}")
    if not entries:
        raise SegtoolError(failures[0])
    rows = [
        _mean(list(map(_score, entry.comparisons, pairings)))
        for entry, pairings in zip(entries, _pairings(entries, match), strict=True)
    ]
    images = [
        {"name": entry.name, "match": _way(entry, match), "annotations": len(entry.comparisons), **row}
        for entry, row in zip(entries, rows, strict=True)
    ]
    mean = _mean(rows)
    return {"images": images, "mean": mean, "failures": failures, "notes": _notes(entries, mean["accuracy"], match)}
