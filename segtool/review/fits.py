"""Sets of results that share their classes. Class 1 of one fit has nothing to do with class 1 of another."""

import json
import os
import posixpath
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from segtool.image.classes import default_colour
from segtool.io.stamp import read_stamp
from segtool.review.entries import Entry


def _name(members: list[Entry], root: Path) -> str:
    """The model's file, or else the folder that holds its results."""
    folder = posixpath.commonpath([posixpath.dirname(entry["name"]) for entry in members])
    return members[0]["model_file"] or folder or Path(os.path.abspath(root)).name


def _recolour(members: list[Entry], taken: int) -> None:
    """Discovered classes carry on through the palette from where the last fit's ended."""
    for each in (each for entry in members for each in entry["classes"]):
        if each["colour"] == default_colour(each["id"]):
            each["colour"] = default_colour(each["id"] + taken)


def shared_fits(root: Path, entries: list[Entry], collections: list[Path]) -> list[dict[str, Any]]:
    """Each fit, with what its collection.json adds. Its entries are given its name, as `fit`, and its colours."""
    documents = {stamp.fingerprint[:32]: path for path in collections if (stamp := read_stamp(path))}
    by_model: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.get("model"):
            by_model[entry["model"]].append(entry)
    fits, names, taken = [], Counter[str](), 0
    for model, members in by_model.items():
        names[name := _name(members, root)] += 1
        fit: dict[str, Any] = {"name": name if names[name] == 1 else f"{name} ({names[name]})"}
        for entry in members:
            entry["fit"] = fit["name"]
        if members[0]["discovered"]:
            _recolour(members, taken)
            taken += max((each["id"] for each in members[0]["classes"]), default=0)
        if path := documents.get(model) or documents.get(members[0]["fingerprint"]):
            document = json.loads(path.read_bytes())
            fit |= {key: document[key] for key in ("groups", "k_posterior", "k_occupied", "traces") if key in document}
        fits.append(fit)
    return fits
