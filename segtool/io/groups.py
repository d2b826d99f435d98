"""The table that gives each file of a collection its category."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from segtool.errors import UsageError
from segtool.io import names

MAX_BYTES = 64 * 2**20
GROUP_HEADINGS = ("group", "category", "class", "folder", "condition", "label", "type")


def _tails(path: Path) -> list[str]:
    """Every way that a row might name the file: its last few folders, with or without its extension."""
    return [
        names.fold("/".join(form.parts[-depth:]))
        for form in (path, names.stem(path))
        for depth in range(1, len(path.parts))
    ]


def _key(cell: str) -> str:
    return names.fold("/".join(part for part in cell.replace("\\", "/").split("/") if part not in ("", ".", "..")))


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [cell.strip().strip("\0") for cell in row]) for row in reader]


def _group_column(path: Path, rows: list[list[str]], above: list[list[str]], column: int) -> int:
    others = sorted({i for row in rows for i, cell in enumerate(row) if cell} - {column})
    headings = [
        (word, i)
        for word in GROUP_HEADINGS
        for row in above
        for i in others
        if i < len(row) and names.fold(row[i]).startswith(word)
    ]
    if headings or len(others) == 1:
        return headings[0][1] if headings else others[0]
    if not others:
        raise UsageError(f"{path}: no row has a category; write rows of `file,group`")
    raise UsageError(f"{path}: cannot tell which column is the category; head it `group`")


def read_groups(path: Path, files: Sequence[Path]) -> list[str]:
    """Each file's category. The columns are found by what they hold, so titles, headers and order do not matter."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{path}: larger than the {MAX_BYTES >> 20} MiB that a table of groups may be")
        text = str(from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
        tables = [_rows(text, delimiter) for delimiter in ",;\t| "]
    except (OSError, csv.Error) as error:
        raise UsageError(
            f"{path}: {getattr(error, 'strerror', error)}; --groups takes image, folder or a CSV file"
        ) from None
    owners = defaultdict(list)
    for number, source in enumerate(files):
        for tail in _tails(source.absolute()):
            owners[tail].append(number)

    def named(table: list[tuple[int, list[str]]], column: int) -> list[tuple[int, list[str]]]:
        return [(line, row) for line, row in table if len(row) > max(column, 1) and _key(row[column]) in owners]

    options = [
        (table, column) for table in tables for column in range(max((len(row) for _, row in table[:200]), default=0))
    ]
    table, column = max(
        options, key=lambda option: len({_key(row[option[1]]) for _, row in named(*option)}), default=([], 0)
    )
    rows = named(table, column)
    if not rows:
        raise UsageError(f"{path}: no row names an input; write rows of `file,group`, such as `{files[0].name},forest`")
    at = _group_column(path, [row for _, row in rows], [row for line, row in table if line < rows[0][0]], column)
    found: dict[int, str] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        matches = owners[_key(row[column])]
        if len(matches) > 1:
            matches = [
                m
                for m in matches
                if Path(row[column].replace("\\", "/")).name in (files[m].name, names.stem(files[m]).name)
            ] or matches
        if len(matches) > 1:
            raise UsageError(
                f"{path}, line {line}: '{row[column]}' could be {files[matches[0]]} or {files[matches[1]]}; "
                "give its folder too"
            )
        if at >= len(row) or not row[at]:
            raise UsageError(f"{path}, line {line}: '{row[column]}' has no category; fill it in")
        group = spellings.setdefault(names.fold(unicodedata.normalize("NFKC", row[at])).rstrip("."), row[at])
        if found.setdefault(matches[0], group) != group:
            raise UsageError(
                f"{path}, line {line}: '{row[column]}' is in both {found[matches[0]]} and {group}; keep one"
            )
    if missing := [source for number, source in enumerate(files) if number not in found]:
        raise UsageError(
            f"{path}: no row for {missing[0]}{f' and {len(missing) - 1} more' if missing[1:] else ''}; "
            f"add `{missing[0].name},GROUP`"
        )
    return [found[number] for number in range(len(files))]
