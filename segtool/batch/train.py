"""segtool train: fit one set of classes to many files, and save it."""

from collections.abc import Sequence
from pathlib import Path

from segtool.batch.joint import check_bands, check_model_replaceable, check_target, model_stamp
from segtool.batch.outputs import Inputs, fingerprint
from segtool.batch.plan import Job, make_jobs
from segtool.batch.run import THREAD_BYTES, budgeted
from segtool.errors import SegtoolError, UsageError
from segtool.fitting.fit import Fit
from segtool.io.modelfile import save_model
from segtool.io.stamp import digest
from segtool.methods import train as method
from segtool.runtime.workers import Progress, Workers
from segtool.settings import TRAIN, Settings


def plan_training(arguments: Sequence[Path], settings: Settings, config: Path | None = None) -> list[Job]:
    if not settings.output:
        raise UsageError("train needs a name for the model; give -o FILE.segmodel")
    jobs = make_jobs(arguments, settings, Path())
    check_target(settings.output, Inputs(jobs, settings, config))
    check_model_replaceable(settings.output, model_stamp(arguments, jobs, settings.output), settings.overwrite)
    check_bands([job for job in jobs if not job.problem])
    return jobs


def train(arguments: Sequence[Path], jobs: Sequence[Job], settings: Settings, progress: Progress | None) -> Fit:
    """A model from part of the examples would pass for the whole, so any unreadable file stops the training."""
    scenes, marks = [], []
    for job in jobs:
        try:
            image = job.open_whole(settings)
        except SegtoolError as error:
            raise SegtoolError(f"{job.source}: {error}") from None
        scenes.append(image.scene)
        if len(jobs) > 1:
            image.scene.release()
        if labels := job.marks(image, settings):
            labels.scene.release()
            marks.append(labels)
    fit = method.train(scenes, marks, settings, Workers(budgeted(settings, THREAD_BYTES), progress=progress), ask=True)
    content = digest([job.content() for job in jobs])
    stamp = model_stamp(arguments, jobs, settings.output, fingerprint(TRAIN, settings, content))
    check_model_replaceable(settings.output, stamp, settings.overwrite)  # another run may have written since the plan
    save_model(settings.output, fit.model, stamp)
    return fit
