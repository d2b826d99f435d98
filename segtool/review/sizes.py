"""The size of each class of a stored result, frame by frame: from its report, or else counted from its files."""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from segtool.image.classes import Class
from segtool.io.header import Geometry
from segtool.io.partners import open_label_map
from segtool.io.read import Opened
from segtool.io.rulers import ruler_of
from segtool.io.units import is_for_printing, symbol
from segtool.review.stored import Stored

type Frames = list[list[dict[str, Any]]]  # pixels, area and objects, by frame and class


def _reported(classes: list[dict[str, Any]]) -> Frames:
    def by_frame(each: dict[str, Any]) -> list[dict[str, Any]]:
        if "frame_pixels" not in each:
            return [{key: each.get(key) for key in ("pixels", "area", "objects")}]
        unknown = [None] * len(each["frame_pixels"])
        columns = (each.get(key) or unknown for key in ("frame_pixels", "frame_areas", "frame_objects"))
        return [{"pixels": n, "area": area, "objects": objects} for n, area, objects in zip(*columns, strict=True)]

    return [list(frame) for frame in zip(*map(by_frame, classes), strict=True)]


def _released_geometry(report: dict[str, Any]) -> Geometry:
    """Release 0.1 took a printer's resolution, and the units of any map, for a pixel's size."""
    said = report["input"]
    if not (size := said.get("pixel_size")) or said.get("georeferenced"):
        return Geometry()
    geometry = Geometry((size[-1], *size)[-3:], symbol(said["unit"]))
    return Geometry() if is_for_printing(geometry) else geometry


def _measured(stored: Stored) -> Opened:
    opened = open_label_map(stored.files["labels"])
    if stored.report and not opened.geometry.georeferenced:
        return replace(opened, header=replace(opened.header, geometry=_released_geometry(stored.report)))
    return opened


def _counted(opened: Opened, ids: list[int]) -> tuple[Frames, str | None]:
    scene, ruler, length = opened.scene, ruler_of(opened), max(ids) + 1
    pixels, areas = np.zeros((scene.frames, length), int), np.zeros((scene.frames, length))
    for block in scene.blocks():
        labels, each = scene.stored(block).ravel(), ruler.areas(block)
        pixels[block.frame] += (counts := np.bincount(labels, minlength=length))
        areas[block.frame] += (
            np.bincount(labels, each.ravel(), length) if isinstance(each, np.ndarray) else each * counts
        )
    return [
        [{"pixels": int(row[k]), "area": float(area[k]) if ruler.is_real else None} for k in ids]
        for row, area in zip(pixels, areas, strict=True)
    ], ruler.area_unit


def _released(report: dict[str, Any]) -> tuple[Frames, str | None]:
    """From such a report alone, whose frames are added together."""
    geometry, dimensions = _released_geometry(report), len(report["input"].get("pixel_size") or ())
    pixel = geometry.size and float(np.prod(geometry.size[-dimensions:]))
    sizes = [{"pixels": each["pixels"], "area": pixel and pixel * each["pixels"]} for each in report["classes"]]
    return [sizes], f"{geometry.unit}^{dimensions}"


def _with_objects(frames: Frames, ids: list[int], table: Path) -> Frames:
    with table.open(encoding="utf-8-sig", newline="") as file:
        counts = Counter((int(row.get("frame", 0)), int(row["class"])) for row in csv.DictReader(file))
    cut = {k for _, k in counts} or set(ids)
    frames = frames or [[{"pixels": None, "area": None} for _ in ids]] * (max(counts, default=(0,))[0] + 1)
    return [
        [size | {"objects": counts[frame, k] if k in cut else None} for k, size in zip(ids, sizes, strict=True)]
        for frame, sizes in enumerate(frames)
    ]


def class_sizes(stored: Stored) -> dict[str, Any]:
    report, files = stored.report, stored.files
    classes = report.get("classes") or [Class(k).described(0, None) for k in stored.stamp.classes]
    ids = [each["id"] for each in classes]
    if "area_unit" in report:
        frames, unit = _reported(classes), report["area_unit"]
    elif "labels" in files:
        frames, unit = _counted(_measured(stored), ids)
    else:
        frames, unit = _released(report) if report else ([], None)
    if "table" in files and not report:
        frames = _with_objects(frames, ids, files["table"])
    listed = [{key: each[key] for key in ("id", "name", "colour")} for each in classes]
    for each, sizes in zip(listed, zip(*frames, strict=True), strict=False):
        each |= {
            key: sum(size[key] for size in sizes) for key in ("pixels", "objects") if sizes[0].get(key) is not None
        }
    return {"classes": listed, "frames": frames, "area_unit": unit}
