"""Writing one input's results, or the cause of its failure."""

import contextlib
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from segtool import __version__
from segtool.batch.outputs import check_replaceable, model_digest
from segtool.batch.plan import Job
from segtool.batch.products import Products
from segtool.errors import SegtoolError
from segtool.image.moments import Moments
from segtool.io import endings
from segtool.io.atomic import drafts, json_text, write_text
from segtool.io.read import Opened
from segtool.io.stamp import Stamp, read_stamp
from segtool.methods.result import Segmentation
from segtool.runtime.workers import Workers
from segtool.settings import HDP, Settings


class Outcome(NamedTuple):
    job: Job
    problem: str = ""
    skipped: bool = False
    notes: tuple[str, ...] = ()
    moments: Moments | None = None
    seconds: float = 0.0


class Run(NamedTuple):
    command: str
    settings: Settings


def remove_stale(job: Job, fingerprint: str, overwrite: bool = False) -> None:
    """Remove this name's other results unless they are current. Inputs, and other programs' files, stay."""
    ours, inputs = job.stamp(fingerprint), {path.resolve() for path in job.files}
    others = {ending: job.path(ending) for ending in endings.RESULTS if ending not in job.endings}
    # All are read before any goes, since a table's stamp is in its map; and the table goes first.
    stamps = {ending: read_stamp(path) for ending, path in others.items() if path.is_file()}
    for ending, found in reversed(stamps.items()):
        if found and others[ending].resolve() not in inputs:
            superseded = ending == endings.FAILED or (
                ending in endings.LABELS and not set(job.endings).isdisjoint(endings.LABELS)
            )
            if (found.source == ours.source or overwrite) and (not ours.same_run(found) or superseded):
                others[ending].unlink(missing_ok=True)


def _stamp(job: Job, run: Run, fitted: Segmentation, fingerprint: str) -> Stamp:
    shared = run.command == HDP or fitted.details["mode"] in ("supervised", "semi-supervised")
    ids = "given" if not fitted.discovered else "shared" if shared else "discovered"
    fit = (model_digest(run.settings) or (fingerprint if ids == "shared" else ""))[:32]
    return job.stamp(fingerprint)._replace(ids=ids, classes=fitted.ids.tolist(), fit=fit)


def covers(summary: Path, jobs: Iterable[Job]) -> bool | None:
    """Whether a collection.json describes any of these inputs; None if there is no such file of segtool's."""
    with contextlib.suppress(OSError):  # another run may remove it meanwhile
        if read_stamp(summary):
            groups = json.loads(summary.read_bytes())["groups"].values()
            return not {name for group in groups for name in group["images"]}.isdisjoint(
                j.name.as_posix() for j in jobs
            )
    return None


def store(
    job: Job,
    run: Run,
    image: Opened,
    fitted: Segmentation,
    fingerprint: Callable[[], str],
    workers: Workers,
    began: float,
) -> Outcome:
    settings = run.settings
    with contextlib.ExitStack() as scratch, drafts() as pending:
        products = Products(image, fitted, settings, job.base, pending, scratch)
        report = products.gather(lambda: _stamp(job, run, fitted, fingerprint()), workers, run.command == HDP)
        products.save(stamp := _stamp(job, run, fitted, fingerprint()), workers)
        if "report" in settings.write:
            document = {
                "command": run.command,
                "version": __version__,
                "seconds": round(time.perf_counter() - began, 3),
                "source": _source_name(job),
                **report,
                "input": image.description(),
                "settings": settings.as_dict(run.command),
                "stamp": stamp._asdict(),
            }
            pending.of(job.path(endings.REPORT)).write_text(_report_text(document))
        for ending in job.endings:  # again, because another process may have written since the plan
            check_replaceable(job.path(ending), stamp, settings.overwrite)
        # A report vouches for the files beside it, and a map for its table, so the old ones go before those change.
        for ending in {endings.REPORT, endings.OBJECT_TABLE}.intersection(job.endings):
            job.path(ending).unlink(missing_ok=True)
        remove_stale(job, stamp.fingerprint, settings.overwrite)
    notes = (*image.header.notes, *report["notes"])
    return Outcome(job, notes=notes, moments=products.tally.moments, seconds=time.perf_counter() - began)


def _report_text(document: dict[str, Any]) -> str:
    """msgspec writes each covariance on one line: with many bands, indenting them takes longer than the whole run."""
    classes, key = document["classes"], '"covariance": '
    text = json_text(document | {"classes": [entry | {"covariance": None} for entry in classes]})
    first, *rest = text.split(f"{key}null", len(classes))
    matrices = (msgspec.json.encode(entry["covariance"]).decode() for entry in classes)
    return first + "".join(key + matrix + after for matrix, after in zip(matrices, rest, strict=True))


def _source_name(job: Job) -> str:
    return job.name.with_name(job.source.name).as_posix()


def fail(job: Job, problem: str, settings: Settings) -> Outcome:
    # The disk may be full, or the name another's; the failure is listed at the end all the same.
    with contextlib.suppress(OSError, SegtoolError):
        check_replaceable(job.path(endings.FAILED), job.stamp(), settings.overwrite)
        write_text(
            job.path(endings.FAILED),
            json_text({"cause": problem, "version": __version__, "stamp": job.stamp()._asdict()}),
        )
    return Outcome(job, problem)
