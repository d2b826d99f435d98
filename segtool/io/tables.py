"""CSV that a spreadsheet shows as it was written."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

CELLS = 2**18  # turned into text at a time


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r"))
        else cell
    )


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def plain_columns(table: Mapping[str, np.ndarray]) -> list[list[Any]]:
    """Python values, with None for a figure that is missing."""
    return [
        (np.where(np.isfinite(column), column, None) if column.dtype.kind == "f" else column).tolist()  # type: ignore[call-overload]
        for column in table.values()
    ]


def save_table(path: Path, table: Mapping[str, np.ndarray]) -> None:
    """With the byte-order mark, without which Excel garbles units and names."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(csv_text([list(table)]))
        for first in range(0, len(table["id"]), rows := CELLS // len(table) + 1):
            part = {name: column[first : first + rows] for name, column in table.items()}
            cells = zip(plain_columns(part), part.values(), strict=True)
            columns = (map(_inert, values) if column.dtype == object else values for values, column in cells)
            csv.writer(file).writerows(zip(*columns, strict=True))
