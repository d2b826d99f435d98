"""Whether outputs may be written, and whether those that exist are current."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from segtool import __version__
from segtool.batch.plan import Job
from segtool.errors import UsageError
from segtool.io import endings
from segtool.io.stamp import Stamp, content_digest, digest, read_stamp
from segtool.settings import Settings


@cache
def _file_digest(path: Path, _version: int) -> str:
    return content_digest(path)


def model_digest(settings: Settings) -> str | None:
    return settings.model and _file_digest(settings.model, settings.model.stat().st_mtime_ns)


def fingerprint(command: str, settings: Settings, content: object) -> str:
    shaping = settings.as_dict(command, result_only=True)
    shaping.pop("groups", None)  # each image's group is part of the content
    return digest([__version__, command, shaping, model_digest(settings), content])


def check_folder(folder: Path) -> None:
    existing = next(path for path in (folder, *Path(os.path.abspath(folder)).parents) if path.exists())
    if not existing.is_dir():
        raise UsageError(f"{existing} is a file, not a folder; choose another -o")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{existing} is not writable; choose another -o")


def check_replaceable(target: Path, stamp: Stamp, overwrite: bool) -> None:
    if target.is_dir():
        raise UsageError(f"{target} is a folder; move it or choose another -o")
    if not overwrite and target.exists() and (found := read_stamp(target) or Stamp("", "")).source != stamp.source:
        origin = f"from {found.source}" if found.source else "by another program"
        raise UsageError(f"{target} was made {origin}; give --overwrite to replace it, or choose another -o")


def check_outputs(jobs: Sequence[Job], settings: Settings) -> None:
    owners: dict[Path, Job] = {}
    inputs = {path.resolve() for job in jobs for path in job.files}
    for folder in {job.base.parent for job in jobs}:
        check_folder(folder)
    for job in jobs:
        if (other := owners.setdefault(job.base, job)) is not job:
            remedy = "rename one" + ", or give their common folder" * (other.source.parent != job.source.parent)
            raise UsageError(f"{other.source} and {job.source} would share {job.base}.*; {remedy}")
        stamp = job.stamp()
        for ending in endings.RESULTS:
            target = job.path(ending)
            if not os.path.lexists(target):
                continue
            if ending in job.endings and target.resolve() in inputs:
                raise UsageError(f"{target} is an input, and would be replaced; choose another -o")
            # Results of two sources must not mingle under one name, even if no one file would be replaced.
            if ending in job.endings or read_stamp(target):
                check_replaceable(target, stamp, settings.overwrite)


def is_current(job: Job, fingerprint: str) -> bool:
    return all(job.stamp(fingerprint).same_run(read_stamp(job.path(ending))) for ending in job.endings)
