"""What `train` and `hdp` share: one fit for many files, and outputs that belong to all of them."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from segtool.batch.outputs import Inputs, check_folder, check_replaceable
from segtool.batch.plan import Job
from segtool.errors import UsageError
from segtool.io.stamp import Stamp, read_stamp


def joint_stamp(arguments: Sequence[Path], target: Path, fingerprint: str = "") -> Stamp:
    """For a file made from a whole collection, whose source is the folders of its inputs."""
    folders = {
        Stamp.of(path.resolve() if path.is_dir() else path.parent.resolve(), target).source for path in arguments
    }
    return Stamp(", ".join(sorted(folders)), fingerprint)


def model_stamp(arguments: Sequence[Path], jobs: Sequence[Job], target: Path, fingerprint: str = "") -> Stamp:
    sources = sorted({Stamp.of(job.source, target).source for job in jobs})
    return joint_stamp(arguments, target, fingerprint)._replace(inputs=sources)


def check_target(target: Path, inputs: Inputs) -> None:
    check_folder(target.parent)
    if target in inputs:
        raise UsageError(f"{target} is an input, and would be replaced; choose another name")


def check_model_replaceable(target: Path, stamp: Stamp, overwrite: bool) -> None:
    """Retraining, with images added, dropped or changed, replaces a model. Training on other images does not."""
    found = read_stamp(target)
    if not found:
        check_replaceable(target, stamp, overwrite)
    elif not overwrite and set(found.inputs).isdisjoint(stamp.inputs):
        origin = f"other images, such as {found.inputs[0]}" if found.inputs else "images that it does not list"
        raise UsageError(f"{target} was made from {origin}; give --overwrite to replace it, or choose another name")


def check_bands(jobs: Sequence[Job]) -> None:
    for usual, _ in Counter(job.bands for job in jobs).most_common(1):
        like = next(job.source for job in jobs if job.bands == usual)
        for job in jobs:
            if job.bands != usual:
                raise UsageError(
                    f"{job.source} has {job.bands} band(s) but {like} has {usual}; shared classes need the same bands"
                )
