"""The results that lie in a folder: which files belong together, and what they say of themselves."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from segtool.io import endings
from segtool.io.stamp import Stamp, read_stamp

KINDS = {
    "report": (endings.REPORT,),
    "labels": endings.LABELS,
    "objects": endings.OBJECTS,
    "probs": endings.PROBS,
    "overlay": (endings.OVERLAY,),
    "polygons": endings.POLYGONS,
}


@dataclass
class Stored:
    """One input's results, all from the same run."""

    base: Path
    stamp: Stamp
    files: dict[str, Path]  # by kind
    report: dict[str, Any]
    failure: str = ""

    @cached_property
    def source(self) -> Path:
        return Path(os.path.normpath(self.base.parent.resolve() / self.stamp.source))


def by_base(paths: Iterable[Path]) -> dict[Path, list[str]]:
    """The endings that each result's name is found with."""
    found = defaultdict(list)
    for path in paths:
        if ending := next((each for each in endings.RESULTS if path.name.endswith(f".{each}")), None):
            found[path.with_name(path.name[: -len(ending) - 1])].append(ending)
    return dict(sorted(found.items()))


def gather(base: Path, present: Iterable[str] = endings.RESULTS) -> Stored | None:
    """None if no file of this name bears a stamp. Files beside a failure are from an earlier run."""
    paths = {ending: endings.result_path(base, ending) for ending in present}
    if endings.FAILED in paths and (stamp := read_stamp(paths[endings.FAILED])):
        return Stored(base, stamp, {}, {}, json.loads(paths[endings.FAILED].read_bytes()).get("cause") or "unknown")
    stamped = [
        (kind, paths[ending], stamp)
        for kind, own in KINDS.items()
        for ending in own
        if ending in paths and (stamp := read_stamp(paths[ending]))
    ]
    if not stamped:
        return None
    stamp = stamped[0][2]
    files = {kind: path for kind, path, own in stamped if stamp.same_run(own)}
    if "objects" in files and endings.OBJECT_TABLE in paths:
        files["table"] = paths[endings.OBJECT_TABLE]
    return Stored(base, stamp, files, json.loads(files["report"].read_bytes()) if "report" in files else {})
