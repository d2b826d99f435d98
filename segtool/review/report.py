"""segtool report: the page and the tables of a results folder."""

import contextlib
import json
import os
import re
import shutil
from concurrent.futures import BrokenExecutor
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from segtool.batch.find import is_folder, walk
from segtool.batch.pool import processes
from segtool.errors import SegtoolError, UsageError
from segtool.io import endings
from segtool.io.atomic import write_text
from segtool.io.stamp import digest
from segtool.review import summary
from segtool.review.entries import GALLERY, LISTED, Entry, current_entry, folder_of, make_entry, readable
from segtool.review.fits import shared_fits
from segtool.review.stored import by_base
from segtool.runtime.machine import memory_budget
from segtool.runtime.workers import Progress, usable_cores
from segtool.settings import Settings, declarations

PAGE, SUMMARY, OBJECTS = "index.html", "summary.csv", "objects.csv"
MARKS = {
    PAGE: '<meta name="generator" content="segtool">',
    SUMMARY: ",".join(summary.SIZES),
    OBJECTS: ",".join(summary.OBJECT_COLUMNS),
}
WORKER_BYTES = 2**30  # for a result that is just too small to be read by window
STYLES = ("leaflet/leaflet.css", "page.css")
SCRIPTS = ("elements.js", "tiles.js", "paint.js", "facts.js", "gallery.js", "classes.js", "stage.js", "viewer.js")
SHOWN = (
    *LISTED,
    *[
        "name",
        "source",
        "key",
        "failure",
        "problem",
        "absence",
        "newer",
        "classes",
        "fit",
        "view",
        "table",
        "notes",
        "held_out",
    ],
)
KEPT = re.compile(r"[0-9a-f]{32}(-(overlay\.jpg|labels\.png|uncertainty\.png))?")  # the endings are release 0.1's


def _is_ours(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return MARKS[path.name].encode() in file.read(400)
    return False


def _check_replaceable(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite and not _is_ours(target):
        raise UsageError(f"{target} was made by another program; give --overwrite to replace it")


def _entries(
    root: Path, found: dict[Path, list[str]], jobs: int | None, progress: Progress | None
) -> dict[Path, Entry]:
    entries = {base: current_entry(root, base, present) for base, present in found.items()}
    stale = [(base, found[base]) for base, entry in entries.items() if not entry]
    work, count = (
        partial(make_entry, root),
        min(jobs or usable_cores(), len(stale), memory_budget(None) // WORKER_BYTES),
    )
    with processes(count) if count > 1 else contextlib.nullcontext() as pool:
        made = pool.map(work, stale, chunksize=len(stale) // (32 * count) + 1) if pool else map(work, stale)
        for done, ((base, _), entry) in enumerate(zip(stale, made, strict=True), 1):
            entries[base] = entry
            if progress:
                progress(done, len(stale))
    return {base: entry | {"key": folder_of(root, base).name} for base, entry in entries.items() if entry}


def _page(data: dict[str, Any]) -> str:
    def text(*names: str) -> str:
        return "\n".join(
            resources.files("segtool.review").joinpath(f"page/{name}").read_text("utf-8") for name in names
        )

    parts = {
        "STYLE": text(*STYLES),
        "LICENCE": text("leaflet/LICENSE"),
        "LEAFLET": text("leaflet/leaflet.js").partition("//# sourceMappingURL")[0],
        "SCRIPT": text(*SCRIPTS, "main.js"),
        # Names reach the page only as JSON that cannot close its element, and from there only as text nodes.
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"/\*([A-Z]+)\*/", lambda match: parts[match[1]], text("page.html"))


def _shown(base: Path, entry: Entry) -> Entry:
    """Results are of one image if they come from one file, and from the same series in it."""
    image = digest([os.path.normpath(base.parent.resolve() / entry["path"]), base.name])[:16]
    return {key: entry[key] for key in SHOWN if entry.get(key) is not None} | {
        "image": image,
        "version": entry["states"][:8],
    }


def _write_objects(root: Path, entries: dict[Path, Entry], overwrite: bool) -> bool:
    target, record = root / OBJECTS, root / GALLERY / "objects.txt"
    tables = [(e, endings.result_path(base, endings.OBJECT_TABLE)) for base, e in entries.items() if e.get("table")]
    if not tables:
        if _is_ours(target):
            target.unlink()
        return False
    _check_replaceable(target, overwrite)

    def state() -> str:
        return digest([target.stat().st_mtime_ns, [(e["name"], e["states"], e.get("fit")) for e, _ in tables]])

    if not (target.exists() and record.exists() and record.read_text() == state()):
        summary.gather_objects(target, tables)
        write_text(record, state())
    return True


def write_report(
    root: Path, overwrite: bool = False, jobs: int | None = None, progress: Progress | None = None
) -> tuple[Path, list[str]]:
    """Returns the page, and what is wrong with any results that could not be shown."""
    if not is_folder(root):
        raise UsageError(f"{root} is a file; give the results folder")
    for name in (PAGE, SUMMARY):
        _check_replaceable(root / name, overwrite)
    paths = list(walk(root, lambda path: True))
    try:
        entries = _entries(root, by_base(paths), jobs, progress)
    except BrokenExecutor:
        raise SegtoolError("a worker process was killed, most likely for memory; lower --jobs") from None
    if not entries:
        raise UsageError(f"no segtool results in {root}")
    listed = list(entries.values())
    fits = shared_fits(root, listed, [path for path in paths if path.name == endings.COLLECTION])
    tables = [SUMMARY, OBJECTS] if _write_objects(root, entries, overwrite) else [SUMMARY]
    write_text(root / SUMMARY, summary.summary_text(listed), summary.ENCODING)
    data: dict[str, Any] = {"title": readable(root.resolve().name), "tables": tables, "fits": fits, "gallery": GALLERY}
    data["defaults"] = {name: each.kind.show(getattr(Settings, name)) for name, each in declarations().items()}
    write_text(root / PAGE, _page(data | {"results": [_shown(*pair) for pair in entries.items()]}))
    keys = {entry["key"] for entry in listed}
    for old in (root / GALLERY).iterdir():
        if KEPT.fullmatch(old.name) and old.name not in keys:
            shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
    return root / PAGE, [f"{entry['name']}: {entry['problem']}" for entry in listed if "problem" in entry]
