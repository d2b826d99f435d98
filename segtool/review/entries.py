"""One result's entry for the page and the tables, kept beside its tiles so that it is made only once."""

import contextlib
import csv
import itertools
import json
import os
import shutil
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from segtool import __version__
from segtool.errors import SegtoolError, explain
from segtool.io import endings
from segtool.io.atomic import write_text
from segtool.io.stamp import digest
from segtool.review.layers import open_layers
from segtool.review.pyramid import Pyramid, write_script
from segtool.review.sizes import class_sizes
from segtool.review.stored import Stored, gather
from segtool.settings import declarations

GALLERY = ".gallery"  # hidden, so that no later search takes its files for inputs
LAYOUT = 1  # of what is kept there
OBJECTS_PER_SCRIPT = 2000
COPYING_SECONDS = 60  # files that were copied together have times this close, in any order
LISTED = ("command", "converged", "seconds", "uncertainty")
PARTNER_SETTINGS = ("labels", "mask", "scores", "model", "priors")  # their content shapes a result, not their path
type Entry = dict[str, Any]


def readable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def folder_of(root: Path, base: Path) -> Path:
    return root / GALLERY / digest(base.relative_to(root).as_posix())


def _state(path: Path) -> list[int] | None:
    with contextlib.suppress(OSError):
        return [(status := path.stat()).st_size, status.st_mtime_ns]
    return None


def _states(base: Path, present: list[str]) -> str:
    return digest([__version__, LAYOUT, [(end, _state(endings.result_path(base, end))) for end in sorted(present)]])


def _kept(folder: Path) -> Entry:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder / "entry.json").read_bytes())
    return {}


def current_entry(root: Path, base: Path, present: list[str]) -> Entry | None:
    """The kept entry, unless a file has changed or a missing original has come back."""
    entry = _kept(folder_of(root, base))
    if entry.get("states") != _states(base, present) or entry.get("problem"):
        return None
    return None if entry.get("absence") and _state(base.parent / entry["path"]) != entry["original"] else entry


def _model(stored: Stored) -> str:
    """The same for results whose classes are the same: those of one hdp fit, one model, or one list."""
    settings = stored.report.get("settings", {})
    listed = isinstance(settings.get("classes"), list) and settings["classes"]
    return stored.stamp.fit or (
        digest([given, stored.stamp.classes]) if (given := settings.get("model") or listed) else ""
    )


def _write_objects(table: Path, folder: Path) -> None:
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        heading = next(rows)
        numbered = ((int(row[heading.index("id")]), row) for row in rows if row)
        for part, some in itertools.groupby(numbered, lambda pair: pair[0] // OBJECTS_PER_SCRIPT):
            write_script(folder / f"objects-{part}.js", {"columns": heading, "rows": dict(some)})


def _view(stored: Stored, folder: Path, original: bool = True) -> Entry:
    layers, absence = open_layers(stored, original)
    if not layers:
        return {}
    try:
        view = Pyramid(layers, folder).write(examples=bool(_model(stored)))
    except SegtoolError as error:
        if layers.backdrop != "original":
            raise
        return _view(stored, folder, original=False) | {"absence": str(error)}
    finally:
        layers.release()
    written = max(path.stat().st_mtime for path in stored.files.values())
    newer = layers.backdrop == "original" and stored.source.stat().st_mtime > written + COPYING_SECONDS
    return {"view": view, "absence": absence, "newer": newer}


def _about(root: Path, stored: Stored) -> Entry:
    """What the page loads only when the result is opened."""
    known = declarations()
    settings = {key: value for key, value in stored.report.get("settings", {}).items() if key in known}
    files = {path.name: "./" + quote(os.fsencode(path.relative_to(root).as_posix())) for path in stored.files.values()}
    about = {key: value for key, value in stored.report.items() if key not in ("classes", "stamp")}
    shaping = {key: value for key, value in settings.items() if known[key].shapes_result or key in PARTNER_SETTINGS}
    return about | {"settings": shaping, "files": {readable(name): link for name, link in files.items()}}


def _described(root: Path, stored: Stored, folder: Path) -> Entry:
    report = stored.report
    entry = {key: report[key] for key in LISTED if key in report} | class_sizes(stored)
    entry |= {
        "notes": [*report.get("input", {}).get("notes", []), *report.get("notes", [])],
        "held_out": (report.get("validation") or {}).get("accuracy"),
        "model": _model(stored),
        "fingerprint": stored.stamp.fingerprint,
        "discovered": stored.stamp.ids == "shared",
        "model_file": Path(report.get("settings", {}).get("model") or "").name,
    }
    write_script(folder / "about.js", _about(root, stored))
    return entry


def _remade(root: Path, stored: Stored, folder: Path) -> Entry:
    """A result that cannot be shown keeps its rows in the tables, and one that cannot be read costs only itself."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if stored.failure:
        return {"failure": stored.failure}
    entry: Entry = {}
    try:
        entry |= _described(root, stored, folder)
        if "table" in stored.files:
            _write_objects(stored.files["table"], folder)
            entry["table"] = OBJECTS_PER_SCRIPT
        entry |= _view(stored, folder)
    except Exception as error:
        cause = (
            explain(error)
            if isinstance(error, SegtoolError | OSError | MemoryError)
            else f"a file is damaged ({error!r:.120})"
        )
        problem = f"the result cannot be shown: {cause}"
        entry = (entry or {"failure": problem}) | {"problem": problem}
    return entry


def make_entry(root: Path, found: tuple[Path, list[str]]) -> Entry | None:
    """None if the files are another program's."""
    (base, present), folder = found, folder_of(root, found[0])
    entry: Entry = {"name": readable(base.relative_to(root).as_posix()), "states": _states(base, present)}
    if not (stored := gather(base, present)):
        return None
    kept, source = _kept(folder), stored.source
    sizes = {kind: path.stat().st_size for kind, path in stored.files.items()}
    entry |= {"run": digest([LAYOUT, stored.stamp, sizes]), "path": stored.stamp.source, "original": _state(source)}
    entry["source"] = readable(PurePosixPath(str(stored.report.get("source") or source.name)).name)
    # A copied folder has new times, and may have left its originals behind; then its views are all there is of them.
    if kept.get("run") == entry["run"] and kept.get("view", {}).get("backdrop") == "original" and not source.exists():
        entry = kept | entry
    else:
        entry |= _remade(root, stored, folder)
    write_text(folder / "entry.json", json.dumps(entry))
    return entry
