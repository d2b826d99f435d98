"""The tables of a results folder: the size of each class, and all of the objects."""

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from segtool.io.atomic import drafts
from segtool.io.tables import csv_text
from segtool.review.entries import Entry

SIZES = ("image", "class", "name", "pixels", "share", "area", "area_unit")
COLUMNS = (*SIZES, "source", "frame", "fit", "objects", "error")
OBJECT_COLUMNS = ("image", "source", "fit", "id", "class")
ENCODING = "utf-8-sig"  # the mark lets spreadsheets show names in any script


def _rows(entry: Entry) -> Iterator[dict[str, Any]]:
    common = {"image": entry["name"], "source": entry["source"], "fit": entry.get("fit"), "error": entry.get("failure")}
    if not entry.get("frames"):
        yield common
    for frame, sizes in enumerate(frames := entry.get("frames", [])):
        total = max(sum(size["pixels"] or 0 for size in sizes), 1)
        for each, size in zip(entry["classes"], sizes, strict=True):
            yield (
                common
                | size
                | {
                    "class": each["id"],
                    "name": each["name"],
                    "share": size["pixels"] and size["pixels"] / total,
                    "area_unit": None if size["area"] is None else entry["area_unit"],
                    "frame": frame if len(frames) > 1 else None,
                }
            )


def summary_text(entries: list[Entry]) -> str:
    return csv_text([COLUMNS, *([*map(row.get, COLUMNS)] for entry in entries for row in _rows(entry))])


def _heading(table: Path) -> list[str]:
    with table.open(encoding=ENCODING, newline="") as file:
        return next(csv.reader(file))


def gather_objects(target: Path, tables: list[tuple[Entry, Path]]) -> None:
    """One table with every column of any. The cells are copied as they stand, having been made inert once."""
    columns = dict.fromkeys(itertools.chain(OBJECT_COLUMNS, *(_heading(table) for _, table in tables)))
    with drafts() as pending, pending.of(target).open("w", encoding=ENCODING, newline="") as gathered:
        gathered.write(csv_text([[*columns]]))
        writer = csv.DictWriter(gathered, columns, extrasaction="ignore")
        for entry, table in tables:
            (names,) = csv.reader([csv_text([[entry["name"], entry["source"], entry.get("fit")]])])
            common = dict(zip(OBJECT_COLUMNS, names, strict=False))
            with table.open(encoding=ENCODING, newline="") as file:
                writer.writerows(row | common for row in csv.DictReader(file))
