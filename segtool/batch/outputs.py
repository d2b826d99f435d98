"""Whether outputs may be written, and whether those that exist are current."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from segtool import __version__
from segtool.batch.plan import Job
from segtool.errors import UsageError
from segtool.io import endings, names
from segtool.io.stamp import Stamp, content_digest, digest, read_stamp
from segtool.io.whole import is_stump, is_whole
from segtool.settings import Settings, declarations

WRITTEN = ("output", "save_model")  # every other setting that is a path is read


def model_digest(settings: Settings) -> str | None:
    return settings.model and content_digest(settings.model)


def fingerprint(command: str, settings: Settings, content: object) -> str:
    shaping = settings.as_dict(command, result_only=True)
    shaping.pop("groups", None)  # each image's group is part of the content
    return digest([__version__, command, shaping, model_digest(settings), content])


def _identity(path: Path) -> object:
    """The same for every name of a file: links, and other letter cases where the file system ignores them."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


class Inputs:
    """Every file that a run reads."""

    def __init__(self, jobs: Sequence[Job], settings: Settings, config: Path | None) -> None:
        named = [config, *(getattr(settings, key) for key in declarations() if key not in WRITTEN)]
        files = {path for job in jobs for path in job.files} | {p for p in named if isinstance(p, Path) and p.is_file()}
        files |= {sidecar for path in files for sidecar in names.sidecars(path)}
        self.identities = {_identity(path) for path in files if path.exists()}

    def __contains__(self, target: Path) -> bool:
        """A store, such as Zarr's, is read with all that is in it."""
        places = (target, *target.resolve().parents)
        return target.exists() and any(_identity(place) in self.identities for place in places)


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *Path(os.path.abspath(folder)).parents) if path.exists())


def check_folder(folder: Path) -> None:
    existing = _nearest_existing(folder)
    if not existing.is_dir():
        raise UsageError(f"{existing} is a file, not a folder; choose another -o")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{existing} is not writable; choose another -o")


def _is_own_stump(target: Path, stamp: Stamp) -> bool:
    """A result that was cut short may have lost its stamp. Then the results beside it vouch for it."""
    for ending in endings.RESULTS:
        if target.name.endswith(f".{ending}"):
            beside = [target.with_name(target.name.removesuffix(ending) + other) for other in endings.RESULTS]
            # A table's stamp is in its map, and is lost with it.
            carriers = [p for p in beside if p.name.endswith(endings.OBJECTS)] if target.suffix == ".csv" else [target]
            sources = {found.source for found in map(read_stamp, beside) if found}
            return sources == {stamp.source} and any(map(is_stump, carriers))
    return False


def check_replaceable(target: Path, stamp: Stamp, overwrite: bool) -> None:
    if target.is_dir():
        raise UsageError(f"{target} is a folder; move it or choose another -o")
    if overwrite or not target.exists():
        return
    found = read_stamp(target)
    if not (found.source == stamp.source if found else _is_own_stump(target, stamp)):
        origin = f"from {found.source}" if found else "by another program, or is damaged"
        raise UsageError(f"{target} was made {origin}; give --overwrite to replace it, or choose another -o")


def ignores_case(folder: Path) -> bool:
    """As most disks do on Windows and macOS, and memory cards anywhere."""
    with tempfile.NamedTemporaryFile(prefix=".segtool-", dir=_nearest_existing(folder)) as probe:
        return Path(probe.name).with_name(Path(probe.name).name.upper()).exists()


def _check_names(jobs: Sequence[Job]) -> None:
    exact: dict[str, Job] = {}
    folded: dict[str, Job] = {}
    for job in jobs:
        other, alike = exact.setdefault(str(job.base), job), folded.setdefault(names.fold(job.base), job)
        if other is not job:
            remedy = "rename one" + ", or give their common folder" * (other.source.parent != job.source.parent)
            raise UsageError(f"{other.source} and {job.source} would share {job.base}.*; {remedy}")
        if alike is not job and ignores_case(job.base.parent):
            raise UsageError(
                f"{alike.source} and {job.source} would share {job.base}.*, on a disk that ignores case; rename one"
            )


def check_outputs(jobs: Sequence[Job], settings: Settings, inputs: Inputs) -> None:
    for folder in {job.base.parent for job in jobs}:
        check_folder(folder)
    _check_names(jobs)
    for job in jobs:
        for ending in endings.RESULTS:
            target = job.path(ending)
            if not os.path.lexists(target):
                continue
            written = ending in job.endings or ending == endings.FAILED
            # Results of two sources must not mingle under one name, even if no one file would be replaced.
            claimed = ending in job.endings or read_stamp(target)
            # A job spares its own files when it clears stale results, but knows nothing of the others'.
            if target in inputs and (written or (claimed and target.resolve() not in map(Path.resolve, job.files))):
                raise UsageError(f"{target} is an input, and would be replaced; choose another -o")
            if claimed:
                check_replaceable(target, job.stamp(), settings.overwrite)


def is_current(job: Job, fingerprint: str) -> bool:
    paths, stamp = list(map(job.path, job.endings)), job.stamp(fingerprint)
    return all(stamp.same_run(read_stamp(path)) for path in paths) and all(map(is_whole, paths))
