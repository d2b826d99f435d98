"""What each input will become, and every check that can be made before any work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from segtool import __version__
from segtool.batch.find import Found, find_inputs, pair, without_partners
from segtool.errors import SegtoolError, UsageError
from segtool.io import names
from segtool.io.partners import open_partner
from segtool.io.read import Opened, open_image
from segtool.io.stamp import Stamp, content_digest, digest, read_stamp
from segtool.marks import Marks, read_marks
from segtool.models.model import Model
from segtool.settings import Settings

DEFAULT_OUTPUT = Path("segtool-out")
PARTNERS = {"labels": "label image", "scores": "score map", "mask": "mask"}


@dataclass(frozen=True)
class Job:
    source: Path
    name: Path
    base: Path  # its outputs are this with an ending
    labels: Path | None = None
    scores: Path | None = None
    mask: Path | None = None
    problem: str = ""  # why it will fail, where its headers already tell
    endings: tuple[str, ...] = ()
    summary: str = ""
    pixels: int = 0
    bands: int = 0
    streamed: bool = False

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.source, self.labels, self.scores, self.mask) if path]

    def path(self, ending: str) -> Path:
        return names.result_path(self.base, ending)

    def stamp(self, fingerprint: str = "") -> Stamp:
        return Stamp.of(self.source, self.base, fingerprint)

    def open(self, settings: Settings) -> Opened:
        image = open_image(self.source, settings)
        if self.mask:
            image.scene.masks.append(open_partner(self.mask, image, "mask", settings.memory).scene)
        return image

    def open_whole(self, settings: Settings) -> Opened:
        """The image, once every pixel has been decoded: a joint fit cannot drop a file halfway."""
        if self.problem:
            raise SegtoolError(self.problem)
        image = self.open(settings)
        for block in image.scene.blocks():
            image.scene.read(block)
        return image

    def marks(self, image: Opened, settings: Settings) -> Marks | None:
        if not self.labels:
            return None
        labels = open_partner(self.labels, image, PARTNERS["labels"], settings.memory)
        try:
            return replace(read_marks(labels.scene, labels.header.palette, labels.header.lossy), name=str(self.labels))
        except SegtoolError as error:
            raise SegtoolError(f"{self.labels}: {error}") from None

    def content(self) -> list[str | None]:
        files = (self.source, self.labels, self.scores, self.mask, *names.sidecars(self.source))
        return [content_digest(path) if path else None for path in files]


@cache
def _file_digest(path: Path, _version: int) -> str:
    return content_digest(path)


def model_digest(settings: Settings) -> str | None:
    return settings.model and _file_digest(settings.model, settings.model.stat().st_mtime_ns)


def fingerprint(command: str, settings: Settings, content: object) -> str:
    shaping = settings.as_dict(command, result_only=True)
    shaping.pop("groups", None)  # each image's group is part of the content
    return digest([__version__, command, shaping, model_digest(settings), content])


def _label_ending(image: Opened, settings: Settings) -> str:
    stacked = len(image.scene.shape) > 2
    if settings.labels_format == "png" and stacked:
        raise SegtoolError("a PNG cannot hold the labels of a stack; use --labels-format tif")
    if settings.labels_format:
        return f"labels.{settings.labels_format}"
    if image.geometry.nifti:
        return "labels.nii.gz"
    return "labels.tif" if stacked or image.streamed or image.geometry.geotags else "labels.png"


def _inspected(job: Job, settings: Settings, model: Model | None) -> Job:
    try:
        image = job.open(settings)
        if model:
            model.check(image.scene.bands)
        for key in ("labels", "scores"):
            if path := getattr(job, key):
                open_partner(path, image, PARTNERS[key], settings.memory)
        ending = {"probs": names.PROBS, "overlay": names.OVERLAY, "report": names.REPORT}
        endings = tuple(ending.get(kind) or _label_ending(image, settings) for kind in settings.write)
    except SegtoolError as error:
        return replace(job, problem=str(error))
    scene = image.scene
    summary = (
        f"{image.header.format} {' x '.join(map(str, scene.array.shape))} {scene.array.dtype.name}, axes {scene.axes}"
    )
    summary += f", {scene.bands} band(s)" + " and alpha" * scene.alpha + ", streamed" * image.streamed
    return replace(
        job, endings=endings, summary=summary, pixels=scene.pixels, bands=scene.bands, streamed=image.streamed
    )


def make_jobs(arguments: Sequence[Path], settings: Settings, folder: Path, model: Model | None = None) -> list[Job]:
    given = [path for key in PARTNERS if (path := getattr(settings, key))]
    inputs: list[Found] = without_partners(find_inputs(arguments, given), given)
    partners = zip(*(pair(inputs, getattr(settings, key), f"--{key}") for key in PARTNERS), strict=True)
    jobs = (Job(entry.path, entry.name, folder / entry.name, *own) for entry, own in zip(inputs, partners, strict=True))
    return [_inspected(job, settings, model) for job in jobs]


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
        for ending in names.RESULTS:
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
