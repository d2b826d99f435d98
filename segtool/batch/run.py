"""Running wavelet-em or dp-mrf over a batch: small files side by side, large ones block by block."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from segtool.batch import memory
from segtool.batch.dispatch import ClusterLost, side_by_side
from segtool.batch.outputs import Inputs, check_outputs, fingerprint, is_current
from segtool.batch.plan import DEFAULT_OUTPUT, Job, in_one_band_order, make_jobs
from segtool.batch.store import Outcome, Run, covers, fail, remove_stale, store
from segtool.errors import SegtoolError, UsageError, explain
from segtool.io import endings
from segtool.io.atomic import discard_abandoned
from segtool.io.read import Opened
from segtool.methods.result import Segmentation
from segtool.models.known import known_model
from segtool.models.model import Model
from segtool.runtime.workers import Progress, Workers
from segtool.settings import DP, HDP, Settings

LARGE_PIXELS = 2**23  # such a file keeps every core busy by itself, and two at once would double the memory


def saved_model(settings: Settings) -> Model | None:
    if not settings.model:
        return None
    from segtool.io.modelfile import load_model

    return load_model(settings.model)


def given_model(settings: Settings) -> Model | None:
    return known_model(settings.classes) if isinstance(settings.classes, tuple) else saved_model(settings)


def plan(arguments: Sequence[Path], run: Run, config: Path | None = None) -> tuple[list[Job], Run]:
    """The jobs, checked. For a cluster, paths become absolute."""
    settings = replace(run.settings, output=run.settings.output or DEFAULT_OUTPUT)
    if settings.scheduler:
        arguments = [Path(os.path.abspath(path)) for path in arguments]
        paths = {key: value for key, value in vars(settings).items() if isinstance(value, Path)}
        settings = replace(settings, **{key: Path(os.path.abspath(path)) for key, path in paths.items()})  # type: ignore[arg-type]
        if settings.network and os.path.isdir(settings.network):
            settings = replace(settings, network=os.path.abspath(settings.network))
    try:
        model = given_model(settings)
        if memory.uses_network(settings, model):  # a failure comes before any work, and forked workers share it
            from segtool.fitting.pretrained import with_network

            with_network(model, settings)
    except SegtoolError as error:
        raise UsageError(str(error)) from None
    jobs = make_jobs(arguments, settings, settings.output, model)
    if run.command == HDP:
        jobs = in_one_band_order(jobs, settings)
    check_outputs(jobs, settings, Inputs(jobs, settings, config))
    return jobs, Run(run.command, settings)


def _fit(job: Job, run: Run, image: Opened, workers: Workers) -> Segmentation:
    scene, settings = image.scene, image.adapted(run.settings)
    if run.command == DP:
        from segtool.methods import dp_mrf

        return dp_mrf.segment(scene, settings, workers)
    from segtool.methods import wavelet_em

    annotations = job.annotations(image, settings)
    maps: dict[str, Any] = {key: job.partner(key, image, settings) for key in job.pairs.keys() - {"labels", "mask"}}
    return wavelet_em.segment(scene, settings, workers, annotations, model=saved_model(settings), **maps)


def segment(run: Run, workers: Workers, job: Job) -> Outcome:
    began, settings = time.perf_counter(), run.settings
    try:
        with ThreadPoolExecutor(1) as aside:
            # Hashing a large file overlaps with loading the kernels, when there is a core to spare.
            hashed = aside.submit(lambda: fingerprint(run.command, settings, job.content()))
            if workers.count == 1:
                hashed.result()
            if settings.resume and is_current(job, hashed.result()):
                remove_stale(job, hashed.result())
                return Outcome(job, skipped=True)
            image = job.open(settings)
            memory.check_room(image, run.command, settings, saved_model(settings))
            try:
                fitted = _fit(job, run, image, workers)
                workers = memory.for_labelling(workers, image, fitted, run.command, settings)
                return store(job, run, image, fitted, hashed.result, workers, began)
            finally:
                image.scene.release()
    except Exception as error:
        return blame(settings, job, error)


def blame(settings: Settings, job: Job, error: Exception) -> Outcome:
    """The outcome of a file that failed, unless it was the cluster that did."""
    if isinstance(error, ClusterLost):
        raise error
    return fail(job, explain(error), settings)


def _in_processes(run: Run, jobs: list[Job], count: int, cores: int) -> Iterator[Outcome]:
    """A file that kills its process fails alone: after a crash, those that were under way run one at a time."""
    from segtool.batch.pool import MOST_PROCESSES, processes

    if run.command == DP:  # imported once, for every worker
        import segtool.methods.dp_mrf
    else:
        import segtool.methods.wavelet_em  # noqa: F401
    count = min(count, MOST_PROCESSES)
    work, left = partial(segment, run, Workers(max(cores // count, 1))), {job.base: job for job in jobs}
    while left:
        with contextlib.suppress(BrokenExecutor), processes(count) as pool:
            for outcome in side_by_side(work, [*left.values()], Workers(count, pool), partial(blame, run.settings)):
                del left[outcome.job.base]
                yield outcome
        for job in [left.pop(base) for base in list(left)[: 2 * count]]:
            with processes(1) as pool:
                try:
                    yield pool.submit(work, job).result()
                except BrokenExecutor:
                    yield fail(
                        job, "its process was killed, most likely for memory; lower --jobs or --memory", run.settings
                    )


@contextlib.contextmanager
def remote(jobs: Sequence[Job], settings: Settings) -> Iterator[Workers | None]:
    """The cluster, if one is named. Also clears the output folders of what killed runs left."""
    for folder in {job.base.parent for job in jobs}:
        discard_abandoned(folder)
    if not settings.scheduler:
        yield None
        return
    from segtool.batch.cluster import cluster

    files = {path for job in jobs for path in job.files} | ({settings.model} - {None})
    with cluster(settings.scheduler, sorted(files), settings.output) as workers:
        yield workers


def run_jobs(jobs: Sequence[Job], run: Run, progress: Progress | None = None) -> Iterator[Outcome]:
    settings, cores = run.settings, memory.threads(run.settings)
    with remote(jobs, settings) as cluster:
        yield from (fail(job, job.problem, settings) for job in jobs if job.problem)
        sound = [job for job in jobs if not job.problem]
        if covers(summary := settings.output / endings.COLLECTION, sound):  # its images are about to get other classes
            summary.unlink(missing_ok=True)
        small = [job for job in sound if not job.streamed and (cluster or job.pixels < LARGE_PIXELS)]
        count = memory.processes(small, run.command, settings, saved_model(settings))
        if not cluster and count < 2:
            small = []
        alone = sorted(set(sound) - set(small), key=lambda job: job.name)
        if small and cluster:
            yield from side_by_side(partial(segment, run, Workers()), small, cluster, partial(blame, settings))
        elif small:
            yield from _in_processes(run, small, count, cores)
        for job in alone:
            yield segment(run, replace(cluster or Workers(cores), progress=progress), job)
