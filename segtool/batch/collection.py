"""segtool hdp: one fit for a whole batch, then each image's results and collection.json."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segtool import __version__
from segtool.batch import memory
from segtool.batch.dispatch import side_by_side
from segtool.batch.joint import check_bands, check_model_replaceable, check_target, joint_stamp, model_stamp
from segtool.batch.outputs import Inputs, check_replaceable, fingerprint, is_current
from segtool.batch.plan import Job
from segtool.batch.pool import MOST_PROCESSES, processes
from segtool.batch.run import blame, remote, saved_model
from segtool.batch.store import Outcome, Run, covers, store
from segtool.errors import SegtoolError, UsageError
from segtool.fitting.artefacts import Artefacts
from segtool.image.moments import Moments
from segtool.io import endings, names
from segtool.io.atomic import json_text, write_text
from segtool.io.modelfile import save_model
from segtool.io.stamp import digest, read_stamp
from segtool.io.whole import is_stump, is_whole
from segtool.methods import hdp
from segtool.methods.result import Segmentation
from segtool.runtime.workers import Progress, Workers
from segtool.settings import HDP, Settings


def _group_names(jobs: Sequence[Job], groups: Any) -> list[str]:
    if groups == "image":
        return [job.name.as_posix() for job in jobs]
    if groups == "folder":
        return [job.name.parts[0] if len(job.name.parts) > 1 else job.source.absolute().parent.name for job in jobs]
    if not isinstance(groups, Path):
        raise UsageError("groups must be image, folder or a CSV file")
    from segtool.io.groups import read_groups

    named = [job.source.with_name(job.name.name + names.extension(job.source)) for job in jobs]
    try:
        return read_groups(groups, named)
    except UsageError:  # a table may name a stack by its first file, and all of a file's series by the file
        files = list(dict.fromkeys(job.source for job in jobs))
        group_of = dict(zip(files, read_groups(groups, files), strict=True))
        return [group_of[job.source] for job in jobs]


def _examine(settings: Settings, job: Job) -> Outcome | tuple[Job, str]:
    """Digests of the file's pixels and of its files, unless it cannot be read."""
    try:
        if not job.problem:
            memory.check_room(job.open(settings), HDP, settings, saved_model(settings))
        return job, job.open_whole(settings).scene.digest() + digest(job.content())
    except Exception as error:
        return blame(settings, job, error)


def _write(run: Run, mark: str, began: float, workers: Workers, item: tuple[Job, Segmentation]) -> Outcome:
    job, fitted = item
    try:
        image = job.open(run.settings)
        image.scene.masks = fitted.scene.masks  # with any fill that the fit found
        workers = memory.for_labelling(workers, image, fitted, HDP, run.settings)
        return store(job, run, image, replace(fitted, scene=image.scene), lambda: mark, workers, began)
    except Exception as error:
        return blame(run.settings, job, error)


def _without(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _has_results(job: Job) -> bool:
    return any(found.source == job.stamp().source for found in map(read_stamp, map(job.path, job.endings)) if found)


class Collection:
    def __init__(self, arguments: Sequence[Path], jobs: list[Job], run: Run, config: Path | None = None) -> None:
        self.arguments, self.jobs, self.run, self.settings = arguments, jobs, run, run.settings
        self.summary = self.settings.output / endings.COLLECTION
        sound = [job for job in jobs if not job.problem]
        groups = _group_names(sound, self.settings.groups) if sound else []
        self.group_of = {job.base: group for job, group in zip(sound, groups, strict=True)}
        check_bands(sound)
        inputs = Inputs(jobs, self.settings, config)
        check_target(self.summary, inputs)
        if not (is_stump(self.summary) and any(map(_has_results, jobs))):
            check_replaceable(self.summary, joint_stamp(arguments, self.summary), self.settings.overwrite)
        if covers(self.summary, jobs) is False and not self.settings.overwrite:
            raise UsageError(
                f"{self.summary} describes other images; give --overwrite to replace it, or choose another -o"
            )
        if model := self.settings.save_model:
            if model.name.lower().endswith((*endings.RESULTS, endings.COLLECTION)):
                raise UsageError(f"{model} is the name of a result; save the model as FILE.segmodel")
            check_target(model, inputs)
            check_model_replaceable(model, model_stamp(arguments, jobs, model), self.settings.overwrite)

    @contextlib.contextmanager
    def _workers(self) -> Iterator[Workers]:
        count = min(memory.processes(self.jobs, HDP, self.settings, saved_model(self.settings)), MOST_PROCESSES)
        with remote(self.jobs, self.settings) as cluster:
            if cluster or count < 2:
                yield cluster or Workers(memory.threads(self.settings))
                return
            with processes(count) as pool:
                yield Workers(count, pool)

    def outcomes(self, progress: Progress | None) -> Iterator[Outcome]:
        try:
            with self._workers() as workers:
                yield from self._outcomes(workers, progress)
        except BrokenExecutor:
            raise SegtoolError("a worker process was killed, most likely for memory; lower --jobs") from None

    def _is_current(self, jobs: list[Job], mark: str) -> bool:
        for path in filter(None, (self.summary, self.settings.save_model)):
            if not ((stamp := read_stamp(path)) and stamp.fingerprint == mark and is_whole(path)):
                return False
        return all(is_current(job, mark) for job in jobs)

    def _outcomes(self, workers: Workers, progress: Progress | None) -> Iterator[Outcome]:
        began, settings, contents = time.perf_counter(), self.settings, {}
        for found in side_by_side(partial(_examine, settings), self.jobs, workers, partial(blame, settings)):
            if isinstance(found, Outcome):
                yield found
            else:
                contents[found[0].base] = found[1]
        if not contents:
            return
        jobs = [job for job in self.jobs if job.base in contents]
        digests, groups = [contents[job.base] for job in jobs], [self.group_of[job.base] for job in jobs]
        mark = fingerprint(self.run.command, settings, sorted(zip(digests, groups, strict=True)))
        if settings.resume and self._is_current(jobs, mark):
            yield from (Outcome(job, skipped=True) for job in jobs)
            return

        images, shown = [job.open(settings) for job in jobs], replace(workers, progress=progress)
        scenes, adapted = [image.scene for image in images], images[0].adapted(settings)
        fitted = hdp.segment(scenes, digests, groups, adapted, shown, saved_model(settings))
        details, classes = fitted[0].details, fitted[0].classes
        if settings.save_model and fitted[0].model:
            stamp = model_stamp(self.arguments, jobs, settings.save_model, mark)
            check_model_replaceable(settings.save_model, stamp, settings.overwrite)
            save_model(settings.save_model, fitted[0].model, stamp)
        items = [
            (job, replace(each, details=_without(each.details, "traces") | {"group": self.group_of[job.base]}))
            for job, each in zip(jobs, fitted, strict=True)
        ]
        self.summary.unlink(missing_ok=True)
        total = Moments.empty(len(classes), jobs[0].bands)
        small = side_by_side(
            partial(_write, self.run, mark, began, Workers()),
            [item for item in items if not item[0].streamed],
            workers,
            lambda item, error: blame(settings, item[0], error),
            in_order=True,
        )
        large = (_write(self.run, mark, began, workers, item) for item in items if item[0].streamed)
        shares: dict[str, Any] = {}
        for outcome in itertools.chain(small, large):
            if outcome.moments:
                total = total.joined(outcome.moments)
                entry = shares.setdefault(self.group_of[outcome.job.base], {"images": [], "pixels": 0})
                entry["images"].append(outcome.job.name.as_posix())
                entry["pixels"] += outcome.moments.count
            yield outcome
        if shares:
            self._summarise(classes, total, shares, details, mark, time.perf_counter() - began)

    def _summarise(
        self,
        classes: list[Any],
        moments: Moments,
        groups: dict[str, Any],
        details: dict[str, Any],
        mark: str,
        seconds: float,
    ) -> None:
        for entry in groups.values():
            pixels = entry.pop("pixels")
            entry["images"].sort()
            entry["shares"] = {str(each.id): n / max(pixels.sum(), 1) for each, n in zip(classes, pixels, strict=True)}
        document = {
            "command": self.run.command,
            "version": __version__,
            "seconds": round(seconds, 3),
            "classes": [each.described(int(moments.count[k]), moments.pick(k)) for k, each in enumerate(classes)],
            "groups": dict(sorted(groups.items())),
            **_without(details, "notes", "misfit"),
            "used": _without(details["used"], *Artefacts.REPORTED),
            "settings": self.settings.as_dict(self.run.command),
            "stamp": joint_stamp(self.arguments, self.summary, mark)._asdict(),
        }
        write_text(self.summary, json_text(document))
