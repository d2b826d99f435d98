"""Each input with its partners, and what its headers tell before any work."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from segtool.batch.find import Found, find_inputs, without_partners
from segtool.batch.pairing import Pair, Pairing
from segtool.batch.products import result_endings
from segtool.batch.stacks import joined
from segtool.errors import NoLabels, SegtoolError, UsageError
from segtool.image.annotations import Annotations, label_frame
from segtool.image.scene import Scene
from segtool.io import endings, names
from segtool.io.bands import Expected
from segtool.io.formats import read_header
from segtool.io.labels import marks_from, open_labels, open_mask
from segtool.io.partners import naming, open_partner
from segtool.io.read import Opened, Part, open_image
from segtool.io.stamp import Stamp, content_digest
from segtool.models.model import Model
from segtool.settings import Settings

DEFAULT_OUTPUT = Path("segtool-out")
PARTNERS = {"labels": "label image", "scores": "score map", "mask": "mask", "priors": "atlas"}


@dataclass(frozen=True)
class Job:
    source: Path
    name: Path
    base: Path  # its outputs are this with an ending
    pairs: dict[str, Pair] = field(default_factory=dict, hash=False)  # by the keys of PARTNERS
    part: Part = field(default_factory=Part)
    expected: Expected = field(default_factory=Expected)
    siblings: tuple[Path, ...] = ()  # the files that its source and its partners name
    problem: str = ""  # why it will fail, where its headers already tell
    endings: tuple[str, ...] = ()
    summary: str = ""
    pixels: int = 0
    bands: int = 0
    band_names: tuple[str, ...] = ()
    streamed: bool = False

    def _first(self, key: str) -> Path | None:
        return self.pairs[key].files[0] if key in self.pairs else None

    labels = property(lambda self: self._first("labels"))
    scores = property(lambda self: self._first("scores"))
    priors = property(lambda self: self._first("priors"))
    mask = property(lambda self: self._first("mask"))

    @property
    def partner_files(self) -> list[Path]:
        return [path for pair in self.pairs.values() for path in pair.files]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys((self.source, *self.partner_files, *self.part.files, *self.siblings)))

    def path(self, ending: str) -> Path:
        return endings.result_path(self.base, ending)

    def stamp(self, fingerprint: str = "") -> Stamp:
        return Stamp.of(self.source, self.base, fingerprint)

    def masked(self, image: Opened, settings: Settings) -> Opened:
        if self.mask:
            image.scene.masks.append(open_mask(self.mask, image, settings, self.pairs["mask"].stack))
        return image

    def open(self, settings: Settings) -> Opened:
        return self.masked(open_image(self.source, settings, self.part, self.expected), settings)

    def open_whole(self, settings: Settings) -> Opened:
        """The image, once every pixel has been decoded: a joint fit cannot drop a file halfway."""
        if self.problem:
            raise SegtoolError(self.problem)
        image = self.open(settings)
        for block in image.scene.blocks():
            image.scene.read(block)
        return image

    def opened_partner(self, key: str, image: Opened, settings: Settings) -> Opened:
        pair = self.pairs[key]
        if key == "labels" and not pair.stack:
            return open_labels(pair.files, image, settings, classes=pair.classes)
        return open_partner(pair.files[0], image, PARTNERS[key], settings.memory, stack=pair.stack)

    def partner(self, key: str, image: Opened, settings: Settings) -> Scene | None:
        return self.opened_partner(key, image, settings).scene if key in self.pairs else None

    def annotations(self, image: Opened, settings: Settings) -> Annotations | None:
        if not self.labels:
            return None
        labels = self.opened_partner("labels", image, settings)
        annotations = naming(self.labels, partial(marks_from, labels, image.scene, settings))
        image.header.notes += annotations.notes
        return replace(annotations, name=str(self.labels))

    def content(self) -> list[object]:
        """Names count only where they name classes or bands."""
        groups = [self.part.files or [self.source], self.siblings, *(pair.files for pair in self.pairs.values())]
        digests = [[list(map(content_digest, (path, *names.sidecars(path)))) for path in own] for own in groups]
        planes = [[file is None for file in pair.stack.files] for pair in self.pairs.values() if pair.stack]
        classes = {key: pair.classes for key, pair in self.pairs.items()}
        return [digests, classes, planes, self.part.series, self.band_names]


def _summary(image: Opened) -> str:
    scene, files = image.scene, image.part.files
    text = f"{image.header.format} {' x '.join(map(str, scene.array.shape))} {scene.array.dtype.name}"
    text += f" in {len(files)} files, to {files[-1].name}" if files else ""
    text += f", axes {scene.axes}, {scene.bands} band(s)"
    text += f" ({', '.join(scene.band_names)})" if 0 < len(scene.band_names) <= 16 else ""
    return text + " and alpha" * scene.alpha + ", scaled" * bool(scene.scaling) + ", streamed" * image.streamed


def _with_partners(job: Job, image: Opened, settings: Settings, partial: bool) -> Job:
    job.masked(image, settings)
    for key in [key for key in job.pairs if key != "mask"]:
        try:
            partner = job.opened_partner(key, image, settings)
        except NoLabels:
            if not (partial and key == "labels"):
                raise
            return replace(job, pairs={other: pair for other, pair in job.pairs.items() if other != key})
        if key == "labels":
            label_frame(partner.scene, image.scene, settings.label_frame)
        job = replace(job, siblings=(*job.siblings, *partner.header.files))
    return job


def _inspected(job: Job, image: Opened | None, settings: Settings, model: Model | None, partial: bool) -> Job:
    try:
        image = image or open_image(job.source, settings, job.part, job.expected)
        if model:
            model.check(image.scene.bands)
        job = _with_partners(replace(job, siblings=image.header.files), image, settings, partial)
        job = replace(job, endings=result_endings(image, settings), summary=_summary(image), streamed=image.streamed)
    except UsageError:
        raise
    except SegtoolError as error:
        return replace(job, problem=str(error))
    return replace(job, pixels=image.scene.pixels, bands=image.scene.bands, band_names=image.scene.band_names)


def _images(
    inputs: Sequence[Found], settings: Settings, expected: Expected
) -> Iterator[tuple[list[Found], Part, Opened | None]]:
    """One for each series of a file, and one for all the files of an OME set. None where it does not open."""
    covered: set[Path] = set()
    for entry in inputs:
        if covered and entry.path.resolve() in covered:
            continue
        image, header, part = None, None, Part(files=entry.files)
        try:
            image = open_image(entry.path, settings, part, expected)
            header = image.header
        except SegtoolError:
            with contextlib.suppress(SegtoolError):  # the other series may be sound
                header = None if entry.files else read_header(entry.path)
        if header and header.geometry.ome:
            covered.update(file.resolve() for file in header.files)
        if not header or header.series == 1:
            yield [entry], part, image
            continue
        for series in range(header.series):
            own = entry._replace(name=entry.name.with_name(f"{entry.name.name}.s{series + 1}"))
            yield [own, entry], Part(series), None if series else image


def make_jobs(
    arguments: Sequence[Path], settings: Settings, folder: Path, model: Model | None = None, partial: bool = False
) -> list[Job]:
    """With `partial`, an image may have no labels."""
    given = {key: path for key in PARTNERS if (path := getattr(settings, key))}
    inputs = without_partners(joined(find_inputs(arguments, [*given.values()]), settings.stack), [*given.values()])
    pairings = {key: Pairing(path, key, inputs, settings.stack) for key, path in given.items()}
    jobs, expected = [], Expected.of(model)
    for entries, part, image in _images(inputs, settings, expected):
        pairs = {key: pair for key, own in pairings.items() if (pair := own.of(entries, partial and key == "labels"))}
        job = Job(entries[0].path, entries[0].name, folder / entries[0].name, pairs, part, expected)
        jobs.append(_inspected(job, image, settings, model, partial))
    if "labels" in given and not any(job.labels for job in jobs):
        fault = (
            "no --labels file in it is named like an image"
            if given["labels"].is_dir()
            else "it does not overlap any image"
        )
        raise UsageError(f"{given['labels']}: {fault}; check that the two go together")
    return jobs


def in_one_band_order(jobs: Sequence[Job], settings: Settings) -> list[Job]:
    """For a joint fit: named bands are taken in the order of the first image that has the fewest."""
    order = min((job.band_names for job in jobs if job.band_names), key=len, default=())

    def ordered(job: Job) -> Job:
        if job.problem or job.band_names in ((), order) or job.expected.band_names:
            return job
        return _inspected(replace(job, expected=job.expected._replace(band_names=order)), None, settings, None, False)

    return list(map(ordered, jobs))
