"""Writing one input's results, or the cause of its failure."""

import contextlib
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from segtool import __version__
from segtool.batch.outputs import check_replaceable, model_digest
from segtool.batch.plan import Job
from segtool.errors import SegtoolError
from segtool.image.classes import palette_of
from segtool.image.moments import Moments
from segtool.io import endings
from segtool.io.atomic import drafts, json_text, write_text
from segtool.io.overlay import Overlay
from segtool.io.read import IN_MEMORY, Opened
from segtool.io.stamp import Stamp, read_stamp
from segtool.io.write import MapWriter, probs_ending, save_png
from segtool.methods.result import Segmentation, Tally, Wanted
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
    for ending in endings.RESULTS:
        path = job.path(ending)
        if (
            ending not in job.endings
            and path.is_file()
            and path.resolve() not in inputs
            and (found := read_stamp(path))
        ):
            superseded = ending == endings.FAILED or (
                ending in endings.LABELS and not set(job.endings).isdisjoint(endings.LABELS)
            )
            if (found.source == ours.source or overwrite) and (not ours.same_run(found) or superseded):
                path.unlink(missing_ok=True)


def _stamp(job: Job, run: Run, fitted: Segmentation, fingerprint: str) -> Stamp:
    ids = "shared" if run.command == HDP else "discovered"
    if fitted.details["mode"] in ("supervised", "semi-supervised"):  # a model's classes may have been discovered
        ids = "shared" if fitted.model and fitted.model.discovered else "given"
    fit = (model_digest(run.settings) or fingerprint)[:32] if ids == "shared" else ""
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
    settings, wanted = run.settings, set(run.settings.write)
    room, count = min(IN_MEMORY, (settings.memory or 2**62) // 4), len(fitted.classes)
    labels = MapWriter(job.path(job.endings[0]), image, fitted.ids.dtype) if "labels" in wanted else None
    probabilities = (
        MapWriter(job.path(probs_ending(image)), image, np.float32, count, room) if "probs" in wanted else None
    )
    overlay, tally = Overlay(image.scene, image.streamed, rows_go_up=bool(image.geometry.nifti)), Tally(fitted)
    asked = Wanted("probs" in wanted, "report" in wanted or run.command == HDP, "overlay" in wanted)
    for block in fitted.blocks(asked, workers):
        if labels:
            labels.store.put(block.window, block.labels)
        if probabilities and block.probabilities is not None:
            probabilities.store.put(block.window, block.probabilities)
        overlay.take(block)
        tally.take(block)

    stamp, palette = _stamp(job, run, fitted, fingerprint()), palette_of(fitted.classes)
    report: dict[str, Any] = tally.report() if asked.statistics else {"notes": list(fitted.details.get("notes", []))}
    with drafts() as pending:
        if labels:
            labels.save(pending.of(labels.target), stamp, palette)
        if probabilities:
            probabilities.save(pending.of(probabilities.target), stamp)
        if asked.view:
            save_png(pending.of(job.path(endings.OVERLAY)), overlay.draw(palette), stamp)
        if "report" in wanted:
            document = {
                "command": run.command,
                "version": __version__,
                "seconds": round(time.perf_counter() - began, 3),
            }
            document |= report | {
                "input": image.description(),
                "settings": settings.as_dict(run.command),
                "stamp": stamp._asdict(),
            }
            pending.of(job.path(endings.REPORT)).write_text(json_text(document))
        for ending in job.endings:  # again, because another process may have written since the plan
            check_replaceable(job.path(ending), stamp, settings.overwrite)
        if "report" in wanted:  # a report vouches for the files beside it, so the old one goes before they change
            job.path(endings.REPORT).unlink(missing_ok=True)
        remove_stale(job, stamp.fingerprint, settings.overwrite)
    notes = (*image.header.notes, *report["notes"])
    return Outcome(job, notes=notes, moments=tally.moments, seconds=time.perf_counter() - began)


def explain(error: Exception) -> str:
    if isinstance(error, SegtoolError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; lower --jobs or --memory, or save the image as a tiled TIFF"
    if isinstance(error, OSError):
        return f"cannot read or write a file ({error.strerror or error}); check the disk's space and permissions"
    return f"unexpected {type(error).__name__}: {' '.join(str(error).split())[:200]}; a fault in segtool"


def fail(job: Job, problem: str, settings: Settings) -> Outcome:
    # The disk may be full, or the name another's; the failure is listed at the end all the same.
    with contextlib.suppress(OSError, SegtoolError):
        check_replaceable(job.path(endings.FAILED), job.stamp(), settings.overwrite)
        write_text(
            job.path(endings.FAILED),
            json_text({"cause": problem, "version": __version__, "stamp": job.stamp()._asdict()}),
        )
    return Outcome(job, problem)
