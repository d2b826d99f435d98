"""The table that gives each file of a collection its category."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from segtool.errors import UsageError
from segtool.io import names

MAX_BYTES = 64 * 2**20
GROUP_HEADINGS = ("group", "category", "class", "folder", "condition", "label", "type")
FILE_HEADINGS = ("file", "image", "path", "name")
type Table = list[tuple[int, list[str]]]  # each row with its line number


def _fold(text: str) -> str:
    """Also blind to no-break spaces and full-width letters, which pasting brings in."""
    return names.fold(unicodedata.normalize("NFKC", text))


def _tails(path: Path) -> list[str]:
    """Every way that a row might name the file: its last few folders, with or without its extension."""
    return [
        _fold("/".join(form.parts[-depth:])) for form in (path, names.stem(path)) for depth in range(1, len(path.parts))
    ]


def _key(cell: str) -> str:
    return _fold("/".join(part for part in cell.replace("\\", "/").split("/") if part not in ("", ".", "..")))


def _shortened(cell: str) -> list[str]:
    """The cell, and if it is a full path, perhaps of another machine, the same with ever fewer of its folders."""
    parts = _key(cell).split("/")
    absolute = cell.startswith(("/", "\\", "~")) or parts[0].endswith(":")
    return ["/".join(parts[start:]) for start in range(len(parts) if absolute else 1)]


def _rows(text: str, delimiter: str) -> Table:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [cell.strip().strip("\0") for cell in row]) for row in reader]


def _headed(above: list[list[str]], columns: Sequence[int], headings: Sequence[str]) -> int | None:
    """The column under the first of `headings`; failing that, under one that begins or ends with such a word."""
    cells = [(i, _fold(row[i]).strip("#: ")) for row in above for i in columns if i < len(row)]
    for pattern in ("{}s?([ _-]?(name|id))?", r"{}(?![ _-]?(size|count|path|file)).*|.*[ _-]{}"):
        for word in headings:
            for i, cell in cells:
                if re.fullmatch(pattern.format(word, word), cell):
                    return i
    return None


def _group_column(path: Path, rows: list[list[str]], above: list[list[str]], column: int) -> int:
    others = sorted({i for row in rows for i, cell in enumerate(row) if cell} - {column})
    if (headed := _headed(above, others, GROUP_HEADINGS)) is not None or len(others) == 1:
        return others[0] if headed is None else headed
    if not others:
        raise UsageError(f"{path}: no row has a category; write rows of `file,group`")
    raise UsageError(f"{path}: cannot tell which column is the category; head it `group`")


def _readings(path: Path) -> Iterator[Table]:
    """The file's rows under each separator."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{path}: larger than the {MAX_BYTES >> 20} MiB that a table of groups may be")
        text = str(from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "")
        yield from (_rows(text, delimiter) for delimiter in ",;\t| " if delimiter in text)
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"{path}: {cause}; --groups takes image, folder or a CSV file") from None


def read_groups(path: Path, files: Sequence[Path]) -> list[str]:
    """Each file's category. The columns are found by what they hold, so titles, headers and order do not matter."""
    owners = defaultdict(list)
    for number, source in enumerate(files):
        for tail in _tails(source.absolute()):
            owners[tail].append(number)

    def owned(cell: str) -> list[int]:
        return next((owners[key] for key in _shortened(cell) if key in owners), [])

    def split(table: Table, column: int) -> tuple[Table, list[list[str]]]:
        """The rows that name an input in this column, and those above them."""
        named = [(line, row) for line, row in table if len(row) > max(column, 1) and owned(row[column])]
        return named, [row for line, row in table if named and line < named[0][0]]

    def merit(option: tuple[Table, int]) -> tuple[int, bool, bool]:
        """Row numbers can match numbered files too, so a heading or an extension breaks a tie."""
        (named, above), column = split(*option), option[1]
        cells = {_key(row[column]) for _, row in named}
        return len(cells), _headed(above, [column], FILE_HEADINGS) is not None, any("." in cell for cell in cells)

    def likely_columns(table: Table) -> list[int]:
        hits = Counter(i for _, row in table for i, cell in enumerate(row) if cell and owned(cell))
        return sorted(i for i, _ in hits.most_common(8))

    options = ((table, i) for table in _readings(path) for i in likely_columns(table))
    table, column = max(options, key=merit, default=([], 0))
    rows, above = split(table, column)
    if not rows:
        raise UsageError(f"{path}: no row names an input; write rows such as `{files[0].name},forest`, in UTF-8")
    at = _group_column(path, [row for _, row in rows], above, column)
    found: dict[int, str] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        matches = owned(row[column])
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
        group = spellings.setdefault(_fold(row[at]).rstrip("."), row[at])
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
