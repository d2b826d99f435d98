"""Each input with its partners, and what its headers tell before any work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from segtool.batch.find import Found, find_inputs, pair, without_partners
from segtool.batch.products import result_endings
from segtool.errors import SegtoolError
from segtool.image.marks import Marks, read_marks
from segtool.io import endings, names
from segtool.io.partners import open_partner
from segtool.io.read import Opened, open_image
from segtool.io.stamp import Stamp, content_digest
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
        return endings.result_path(self.base, ending)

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


def _inspected(job: Job, settings: Settings, model: Model | None) -> Job:
    try:
        image = job.open(settings)
        if model:
            model.check(image.scene.bands)
        for key in ("labels", "scores"):
            if path := getattr(job, key):
                open_partner(path, image, PARTNERS[key], settings.memory)
        wanted = result_endings(image, settings)
    except SegtoolError as error:
        return replace(job, problem=str(error))
    scene = image.scene
    summary = (
        f"{image.header.format} {' x '.join(map(str, scene.array.shape))} {scene.array.dtype.name}, axes {scene.axes}"
    )
    summary += f", {scene.bands} band(s)" + " and alpha" * scene.alpha + ", streamed" * image.streamed
    return replace(
        job, endings=wanted, summary=summary, pixels=scene.pixels, bands=scene.bands, streamed=image.streamed
    )


def make_jobs(arguments: Sequence[Path], settings: Settings, folder: Path, model: Model | None = None) -> list[Job]:
    given = [path for key in PARTNERS if (path := getattr(settings, key))]
    inputs: list[Found] = without_partners(find_inputs(arguments, given), given)
    partners = zip(*(pair(inputs, getattr(settings, key), f"--{key}") for key in PARTNERS), strict=True)
    jobs = (Job(entry.path, entry.name, folder / entry.name, *own) for entry, own in zip(inputs, partners, strict=True))
    return [_inspected(job, settings, model) for job in jobs]
