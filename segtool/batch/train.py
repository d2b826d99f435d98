"""segtool train: fit one set of classes to many files, and save it."""

from collections.abc import Sequence
from pathlib import Path

from segtool.batch.outputs import check_folder, check_replaceable, fingerprint
from segtool.batch.plan import Job, make_jobs
from segtool.batch.run import THREAD_BYTES, budgeted
from segtool.errors import SegtoolError, UsageError
from segtool.fitting.learning import Fit
from segtool.io.modelfile import save_model
from segtool.io.stamp import Stamp, digest
from segtool.methods import train as method
from segtool.runtime.workers import Progress, Workers
from segtool.settings import TRAIN, Settings


def joint_stamp(arguments: Sequence[Path], target: Path, fingerprint: str = "") -> Stamp:
    """For a file made from a whole collection, whose source is the folders of its inputs."""
    folders = {
        Stamp.of(path.resolve() if path.is_dir() else path.parent.resolve(), target).source for path in arguments
    }
    return Stamp(", ".join(sorted(folders)), fingerprint)


def check_joint_output(target: Path, arguments: Sequence[Path], jobs: Sequence[Job], settings: Settings) -> None:
    check_folder(target.parent)
    if target.resolve() in {path.resolve() for job in jobs for path in job.files}:
        raise UsageError(f"{target} is an input, and would be replaced; choose another name")
    check_replaceable(target, joint_stamp(arguments, target), settings.overwrite)


def check_bands(jobs: Sequence[Job]) -> None:
    counts = [job.bands for job in jobs]
    usual = max(set(counts), key=lambda bands: (counts.count(bands), -counts.index(bands)))
    for job in jobs:
        if job.bands != usual:
            like = jobs[counts.index(usual)].source
            raise UsageError(
                f"{job.source} has {job.bands} band(s) but {like} has {usual}; shared classes need the same bands"
            )


def plan_training(arguments: Sequence[Path], settings: Settings) -> list[Job]:
    if not settings.output:
        raise UsageError("train needs a name for the model; give -o FILE.segmodel")
    jobs = make_jobs(arguments, settings, Path())
    check_joint_output(settings.output, arguments, jobs, settings)
    if sound := [job for job in jobs if not job.problem]:
        check_bands(sound)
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
    save_model(
        settings.output, fit.model, joint_stamp(arguments, settings.output, fingerprint(TRAIN, settings, content))
    )
    return fit
