"""Scores and class sizes as CSV, and as a table for the terminal."""

from typing import Any

from segtool.io.tables import csv_text
from segtool.review.evaluation import SCORES


def _rows(scores: dict[str, Any]) -> tuple[list[str], list[dict[str, Any]]]:
    return [key for key in SCORES if key in scores["mean"]], [*scores["images"], {"name": "mean", **scores["mean"]}]


def scores_csv(scores: dict[str, Any]) -> str:
    keys, rows = _rows(scores)
    by_class = [(key, value) for value in scores["mean"]["classes"] for key in ("iou", "dice")]
    heading = ["image", *keys, *(f"{key}_{value}" for key, value in by_class)]
    body = (
        [row["name"], *map(row.get, keys), *(row["classes"].get(value, {}).get(key) for key, value in by_class)]
        for row in rows
    )
    return csv_text([heading, *body])


def _aligned(rows: list[list[Any]]) -> str:
    cells = [
        [
            f"{cell:.4f}" if isinstance(cell, float) else "".join(c if c.isprintable() else "?" for c in cell)
            for cell in row
        ]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + "\n" for row in cells)


def scores_table(scores: dict[str, Any]) -> str:
    keys, rows = _rows(scores)
    images = _aligned([["image", *keys], *([row["name"], *(row.get(key, "-") for key in keys)] for row in rows)])
    classes = [[value, each["iou"], each["dice"]] for value, each in scores["mean"]["classes"].items()]
    return f"{images}\n{_aligned([['true class', 'iou', 'dice'], *classes])}"
