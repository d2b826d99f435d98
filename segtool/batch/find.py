"""Finding inputs, and the label, score and mask files that go with them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from segtool.errors import UsageError
from segtool.io import endings, names
from segtool.io.names import fold
from segtool.io.stamp import read_stamp

PARTNER_WORDS = re.compile(r"[-_. ](masks?|labels?|gt|truth|seg|strokes|scribbles|scores|probs|probabilities)$")
DRAWN = ("--labels", "--mask", "truth")  # these may be shapes


class Found(NamedTuple):
    path: Path
    name: Path  # within the folder that was given, less the extension
    source: Path | None = None  # for a result, the image that it was made from
    files: tuple[Path, ...] = ()  # of a stack

    @property
    def related(self) -> list[Path]:
        return [path.resolve() for path in (self.path, self.source, *self.files) if path]


def _is_own_output(path: Path) -> bool:
    return path.name.endswith(tuple(f".{ending}" for ending in endings.RESULTS)) and read_stamp(path) is not None


def walk(
    folder: Path, wanted: Callable[[Path], bool] = names.is_image, above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Files below `folder`, in order, hidden ones aside. A Zarr store counts as a file."""
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}") from None
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir() and not names.is_zarr(path):
            yield from walk(path, wanted, above | {real})
        elif wanted(path) and (entry.is_file() or entry.is_dir() or entry.is_symlink()):
            yield path


def is_folder(path: Path) -> bool:
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    return path.is_dir() and not names.is_zarr(path)


def find_inputs(arguments: Sequence[Path], partners: Sequence[Path] = ()) -> list[Found]:
    """Images, sorted by name. Folder searches skip segtool's outputs, and whatever lies in `partners`."""
    found: dict[tuple[Path, Path], Found] = {}
    for argument in arguments:
        if is_folder(argument):
            root = argument.resolve()
            inside = [p.resolve() for p in partners if root in p.resolve().parents]
            paths = (p for p in walk(argument) if not _is_own_output(p))
            paths = (p for p in paths if not any((root / p.relative_to(argument)).is_relative_to(q) for q in inside))
            entries = [Found(path, names.stem(path.relative_to(argument))) for path in paths]
            exported = {entry.name for entry in entries if not names.is_unread(entry.path)}  # a.jpg beside a.dng
            entries = [entry for entry in entries if not (names.is_unread(entry.path) and entry.name in exported)]
        else:
            entries = [Found(argument, names.stem(Path(Path(os.path.abspath(argument)).name)))]
        for entry in entries:
            found.setdefault((entry.name, entry.path.resolve()), entry)
    if not found:
        raise UsageError(
            f"no images in {', '.join(map(str, arguments))}; segtool reads PNG, JPEG, TIFF, NIfTI, Zarr and more"
        )
    return [found[key] for key in sorted(found)]


def suffix_starts(name: str) -> list[int]:
    """A suffix starts with a letter: b_mask belongs to b, but b_2 is another image."""
    return [match.start() for match in re.finditer(r"[-_. ]+(?=[^\W\d_][^/]*$)", name) if match.start()]


def _may_be_partner(path: Path, drawings: bool) -> bool:
    if path.name.endswith(tuple(f".{ending}" for ending in (endings.OVERLAY, *endings.POLYGONS))):
        return False
    return (names.is_image(path) and not names.is_unread(path)) or (drawings and names.is_drawing(path))


class Partners:
    """The files of a folder, indexed by the input names that each could belong to."""

    def __init__(self, folder: Path, option: str) -> None:
        self.folder, self.option = folder, option
        self.by_name: dict[str, list[tuple[str, Path]]] = defaultdict(list)
        for path in walk(folder, partial(_may_be_partner, drawings=option in DRAWN)):
            name = names.stem(path.relative_to(folder))
            whole = name.as_posix()
            for end in (len(whole), *suffix_starts(whole)):
                self.by_name[fold(whole[:end])].append((whole[end:], path))

    def candidates(self, entry: Found, others: Collection[str] = ()) -> list[Path]:
        """`others` holds the folded stems of the images beside it; a file goes to the longest that fits it."""
        name, parents = entry.name, entry.path.resolve().parts[: -len(entry.name.parts)]

        related = set(entry.related)

        def fits(suffix: str, path: Path) -> bool:
            longer = (fold(name.name + suffix[: word.end()]) for word in re.finditer(r"[^\W_]+", suffix))
            misfit = suffix.endswith(".labels" if self.option == "--scores" else ".probs")
            return not misfit and path.resolve() not in related and not any(each in others for each in longer)

        # A file given by itself finds its partner under its own folders' names too; an OME-TIFF, without its `.ome`.
        depths = range(min(len(parents) - 1, 4), -1, -1)
        keys = [Path(*parents[len(parents) - depth :], name).as_posix() for depth in depths]
        for key in (*keys, re.sub(r"\.ome(?=(\.s\d+)?$)", "", name.as_posix())):
            if listed := [pair for pair in self.by_name.get(fold(key), []) if fits(*pair)]:
                listed = [(suffix, path) for suffix, path in listed if not _is_own_output(path)] or listed
                listed = [(suffix, path) for suffix, path in listed if names.is_image(path)] or listed
                listed = [(suffix, path) for suffix, path in listed if path.name.startswith(name.name)] or listed
                return [path for suffix, path in listed if not suffix] or [path for _, path in listed]
        return []

    def all_of(self, entry: Found, others: Collection[str]) -> tuple[Path, ...]:
        """Several, if they could be one mask for each class."""
        paths = self.candidates(entry, others)
        if not paths:
            example = f"add one such as {self.folder / entry.name}.png"
            other_way = "; or learn from the images that have one with `segtool train`, and apply that with --model"
            raise UsageError(
                f"{entry.path}: no {self.option} file for it; {example}" + other_way * (self.option == "--labels")
            )
        masks = len({names.stem(path) for path in paths}) == len(paths) and all(map(names.is_image, paths))
        if len(paths) > 1 and not (masks and self.option in ("--labels", "truth")):
            raise self._doubt(entry, paths)
        return tuple(paths)

    def of(self, entry: Found, others: Collection[str]) -> Path:
        if len(paths := self.all_of(entry, others)) > 1:
            raise self._doubt(entry, paths)
        return paths[0]

    def _doubt(self, entry: Found, paths: Sequence[Path]) -> UsageError:
        return UsageError(f"{entry.path}: both {paths[0]} and {paths[1]} could be its {self.option} file; keep one")


def without_partners(inputs: list[Found], folders: Sequence[Path]) -> list[Found]:
    """Where partners lie among the images (b.png, b_mask.png), they are not inputs themselves."""
    taken: set[Path] = set()
    for folder in folders:
        if folder.is_dir() and any(folder.resolve() in entry.path.resolve().parents for entry in inputs):
            partners = Partners(folder, "")
            taken |= {
                p.resolve()
                for entry in inputs
                for p in partners.candidates(entry)
                if names.stem(p).name != entry.name.name
            }
    return [entry for entry in inputs if entry.path.resolve() not in taken]


def stems_by_folder(entries: Sequence[Found]) -> dict[Path, set[str]]:
    stems = defaultdict(set)
    for entry in entries:
        stems[entry.path.parent].add(fold(entry.name.name))
    return stems
