"""Scores as CSV, and as tables for the terminal."""

from typing import Any

from segtool.io.tables import csv_text
from segtool.review.evaluation import UNPAIRED, Scores

SCORES = ("accuracy", "iou", "dice", "adjusted_rand", "rand", "variation", "covering", "boundary_f", "brier")
OBJECT_SCORES = ("objects", "true_objects", "object_precision", "object_recall", "object_f1", "count_error")
OVERLAPS, ACCURACIES = ("iou", "dice"), ("precision", "recall")
MAX_SHOWN = 24  # classes in a confusion matrix on the terminal


def _rows(scores: Scores) -> list[Scores]:
    return [*scores["images"], {"name": "mean", **scores["mean"]}, {"name": "pooled", **scores["pooled"]}]


def _present(scores: Scores, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key in scores["mean"]]


def _matrix(scores: Scores) -> list[list[Any]]:
    cells = scores["pooled"]["confusion"]
    columns = [*cells, *[UNPAIRED] * any(UNPAIRED in row and UNPAIRED not in cells for row in cells.values())]
    return [["true \\ found", *columns], *([true, *(row.get(c, 0) for c in columns)] for true, row in cells.items())]


def scores_csv(scores: Scores) -> str:
    """A row for each image, and last their mean."""

    def by_class(keys: tuple[str, ...]) -> list[tuple[str, str | None]]:
        return [(key, value) for value in scores["mean"]["classes"] for key in keys]

    columns = [(key, None) for key in _present(scores, SCORES)] + by_class(OVERLAPS)
    columns += [(key, None) for key in (*ACCURACIES, *_present(scores, OBJECT_SCORES), "left_out", "missing")]
    columns += by_class(ACCURACIES)
    heading = ["image", *(key if value is None else f"{key}_{value}" for key, value in columns)]
    body = (
        [row["name"], *((row if value is None else row["classes"].get(value, {})).get(key) for key, value in columns)]
        for row in _rows(scores)[:-1]
    )
    return csv_text([heading, *body])


def confusion_csv(scores: Scores) -> str:
    """The pooled matrix as papers print it: recall at the end of each row, and precision under each column."""
    (heading, *rows), pooled = _matrix(scores), scores["pooled"]
    precisions = [pooled["classes"].get(column, {}).get("precision") for column in heading[1:]]
    body = ([*row, pooled["classes"][row[0]]["recall"]] for row in rows)
    return csv_text([[*heading, "recall"], *body, ["precision", *precisions, pooled["accuracy"]]])


def _text(cell: Any) -> str:
    return f"{cell:.4f}" if isinstance(cell, float) else "".join(c if c.isprintable() else "?" for c in str(cell))


def _aligned(rows: list[list[Any]]) -> str:
    cells = [list(map(_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) + "\n" for row in cells
    )


def _by_image(scores: Scores, keys: list[str]) -> str:
    def cell(row: Scores, key: str) -> Any:
        return f"{row[key]:.10g}" if key.endswith("objects") else row.get(key, "-")

    rows, missing = _rows(scores), scores["mean"]["missing"]
    lines = _aligned([["image", *keys], *([row["name"], *(cell(row, key) for key in keys)] for row in rows)])
    *above, mean, pooled = lines.splitlines(keepends=True)
    return "".join([*above, f"{mean[:-1]}  ({missing} missing)\n" if missing else mean, pooled])


def scores_table(scores: Scores) -> str:
    keys, pooled = (*OVERLAPS, *ACCURACIES), scores["pooled"]
    classes = [
        [value, *map(each.get, keys), *map(pooled["classes"][value].get, keys)]
        for value, each in scores["mean"]["classes"].items()
    ]
    parts = [
        _by_image(scores, _present(scores, SCORES) + ["left_out"] * bool(pooled["left_out"])),
        *([_by_image(scores, objects)] if (objects := _present(scores, OBJECT_SCORES)) else []),
        _aligned([["true class", *keys, *(f"pooled {key}" for key in keys)], *classes]),
        _aligned([[round(c) if isinstance(c, float) else c for c in row] for row in _matrix(scores)])
        if len(classes) <= MAX_SHOWN
        else f"The confusion matrix has {len(classes)} classes; --confusion prints it.\n",
    ]
    if scores["missing"]:
        parts.append(
            "Truths with no result, which are not scored:\n" + "".join(f"{_text(m)}\n" for m in scores["missing"])
        )
    return "\n".join(parts)
