"""segtool train: fit one set of classes to many files, and save it."""

from collections.abc import Sequence
from pathlib import Path

from segtool.batch import memory
from segtool.batch.joint import check_bands, check_model_replaceable, check_target, model_stamp
from segtool.batch.outputs import Inputs, fingerprint
from segtool.batch.plan import Job, in_one_band_order, make_jobs
from segtool.errors import SegtoolError, UsageError
from segtool.fitting.fit import Fit
from segtool.io.modelfile import save_model
from segtool.io.stamp import digest
from segtool.methods import train as method
from segtool.runtime.workers import Progress, Workers
from segtool.settings import TRAIN, Settings


def plan_training(
    arguments: Sequence[Path], settings: Settings, config: Path | None = None
) -> tuple[list[Job], list[Job]]:
    """The images to learn from, and those that have no labels."""
    if not settings.output:
        raise UsageError("train needs a name for the model; give -o FILE.segmodel")
    found = make_jobs(arguments, settings, Path(), partial=True)
    unused = [job for job in found if settings.labels and not job.labels]
    jobs = in_one_band_order([job for job in found if job.labels or not settings.labels], settings)
    check_target(settings.output, Inputs(found, settings, config))
    check_model_replaceable(settings.output, model_stamp(arguments, jobs, settings.output), settings.overwrite)
    check_bands([job for job in jobs if not job.problem])
    return jobs, unused


def train(
    arguments: Sequence[Path], jobs: Sequence[Job], settings: Settings, progress: Progress | None
) -> tuple[Fit, list[str]]:
    """The fit, and notes on its files. Any unreadable one stops it: a model of the rest would pass for the whole."""
    scenes, annotations, notes = [], [], []
    for job in jobs:
        try:
            if not job.problem:
                memory.check_room(job.open(settings), TRAIN, settings, None)
            image = job.open_whole(settings)
        except SegtoolError as error:
            raise SegtoolError(f"{job.source}: {error}") from None
        scenes.append(image.scene)
        if labels := job.annotations(image, settings):
            labels.scene.release()
            annotations.append(labels)
        if len(jobs) > 1:
            image.scene.release()
        notes += [f"{job.source}: {note}" for note in image.header.notes]
    fit = method.train(scenes, annotations, settings, Workers(memory.threads(settings), progress=progress), ask=True)
    content = digest([job.content() for job in jobs])
    stamp = model_stamp(arguments, jobs, settings.output, fingerprint(TRAIN, settings, content))
    check_model_replaceable(settings.output, stamp, settings.overwrite)  # another run may have written since the plan
    save_model(settings.output, fit.model, stamp)
    return fit, notes
