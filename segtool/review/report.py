"""segtool report: summary.csv and index.html, from a results folder alone."""

import json
import math
import os
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from segtool.batch.find import is_folder, walk
from segtool.errors import UsageError
from segtool.image.classes import Class, palette_of
from segtool.io import endings
from segtool.io.atomic import write_text
from segtool.io.stamp import digest, read_stamp
from segtool.io.tables import csv_text
from segtool.review import thumbnails
from segtool.runtime.workers import Workers, usable_cores

COLUMNS = ("image", "class", "name", "pixels", "share", "area", "area_unit")
GENERATOR = '<meta name="generator" content="segtool">'
SHOWN = (
    "command",
    "sites",
    "features",
    "class_model",
    "group",
    "converged",
    "stopped",
    "seconds",
    "notes",
    "uncertainty",
)
CHARTED = ("k_posterior", "traces", "r_hat")


def _link(path: Path, root: Path) -> str:
    return "./" + quote(os.fsencode(path.relative_to(root).as_posix()))


def _document(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if read_stamp(path) else {}


def _counted(path: Path) -> list[dict[str, Any]]:
    """The classes of a label map that has no report."""
    from segtool.io.partners import open_label_map

    scene, stamp = open_label_map(path).scene, read_stamp(path)
    counts = sum(np.bincount(scene.stored(block).ravel(), minlength=2**16) for block in scene.blocks())
    return [Class(k).described(int(np.take(counts, k)), None) for k in (stamp.classes if stamp else ())]


def _entry(root: Path, base: Path) -> dict[str, Any]:
    path = partial(endings.result_path, base)
    report, failure = _document(path(endings.REPORT)), _document(path(endings.FAILED))
    kinds = {"overlay": [endings.OVERLAY], "labels": endings.LABELS, "uncertainty": endings.PROBS}
    files = {kind: path(ending) for kind, own in kinds.items() for ending in own if read_stamp(path(ending))}
    entry: dict[str, Any] = {"name": base.relative_to(root).as_posix()}
    if failure:
        return entry | {"failure": failure["cause"]}
    if not report and not files:
        return {}
    classes = report.get("classes") or (_counted(files["labels"]) if "labels" in files else [])
    key = digest([entry["name"], [(file.name, file.stat().st_mtime_ns) for file in files.values()]])
    small = thumbnails.thumbnails(
        root, key, files, palette_of([Class(each["id"], colour=each["colour"]) for each in classes])
    )
    source = report.get("input", {})
    size = source.get("pixel_size")
    return (
        entry
        | {key: report[key] for key in (*SHOWN, *CHARTED) if key in report}
        | {
            "classes": [{key: each[key] for key in ("id", "name", "colour", "pixels")} for each in classes],
            "pictures": {kind: _link(file, root) for kind, file in small.items()},
            "files": {kind: _link(file, root) for kind, file in files.items()},
            "pixel": (math.prod(size), f"{source['unit']}^{len(size)}") if size else None,
        }
    )


def _summary(entries: list[dict[str, Any]]) -> str:
    rows: list[Any] = [COLUMNS]
    for entry in entries:
        total, (area, unit) = sum(each["pixels"] for each in entry["classes"]), entry["pixel"] or (None, None)
        for each in entry["classes"]:
            rows.append(
                (
                    entry["name"],
                    each["id"],
                    each["name"],
                    each["pixels"],
                    each["pixels"] / max(total, 1),
                    area and area * each["pixels"],
                    unit,
                )
            )
    return csv_text(rows)


def _page(data: dict[str, Any]) -> str:
    parts = {
        name: resources.files("segtool.review").joinpath(f"page.{name}").read_text("utf-8")
        for name in ("html", "css", "js")
    }
    page = parts["html"].replace("/*STYLE*/", parts["css"]).replace("/*SCRIPT*/", parts["js"])
    # Names reach the page only as JSON that cannot close its element, and from there only as text nodes.
    return page.replace("/*DATA*/", json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def write_report(root: Path, overwrite: bool = False) -> Path:
    if not is_folder(root):
        raise UsageError(f"{root} is a file; give the results folder")
    page, table = root / "index.html", root / "summary.csv"
    for target, mark in ((page, GENERATOR), (table, ",".join(COLUMNS))):
        if target.exists() and not overwrite and mark.encode() not in target.read_bytes()[:400]:
            raise UsageError(f"{target} was made by another program; give --overwrite to replace it")
    paths = list(walk(root, lambda path: True))
    bases = sorted(
        {
            path.with_name(path.name[: -len(end) - 1])
            for path in paths
            for end in endings.RESULTS
            if path.name.endswith(f".{end}")
        }
    )
    entries = list(filter(None, Workers(usable_cores()).map(partial(_entry, root), bases)))
    if not entries:
        raise UsageError(f"no segtool results in {root}")
    images = [entry for entry in entries if "failure" not in entry]
    collections = [
        {"name": path.parent.relative_to(root).as_posix()}
        | {key: document[key] for key in ("classes", "groups", *CHARTED) if key in document}
        for path in paths
        if path.name == endings.COLLECTION and (document := _document(path))
    ]
    write_text(table, _summary(images), "utf-8-sig")  # the mark lets spreadsheets show names in any script
    failures = [entry for entry in entries if "failure" in entry]
    write_text(
        page, _page({"title": root.resolve().name, "images": images, "failures": failures, "collections": collections})
    )
    shown = {link.rpartition("/")[2] for entry in images for link in entry["pictures"].values()}
    for pattern in ("*-overlay.jpg", "*-labels.png", "*-uncertainty.png"):
        for old in (root / thumbnails.FOLDER).glob("[0-9a-f]" * 32 + pattern[1:]):
            if old.name not in shown:
                old.unlink()
    return page
