"""Which of the files under --labels, --mask, --scores or --priors go with an input."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from segtool.batch.find import PARTNER_WORDS, Found, Partners, is_folder, stems_by_folder, walk
from segtool.io import names
from segtool.io.labels import mask_classes
from segtool.io.partners import Stack
from segtool.io.read import STACK_AXES


class Pair(NamedTuple):
    files: tuple[Path, ...]
    classes: tuple[str, ...] = ()  # where each file is the mask of one
    stack: Stack | None = None


class Pairing:
    def __init__(self, source: Path, key: str, inputs: Sequence[Found], stack: str | None) -> None:
        self.source, self.key, self.inputs, self.axis = source, key, inputs, STACK_AXES.get(stack or "", "Z")
        self.partners = Partners(source, f"--{key}") if is_folder(source) else None
        self.given, self.stems = stems_by_folder(inputs), dict[Path, set[str]]()

    def _beside(self, entry: Found) -> set[str]:
        """A file pairs alike by itself and with its folder, so the images that were not given count too."""
        if (folder := entry.path.parent) not in self.stems:
            mingled = folder.resolve().is_relative_to(self.source.resolve())  # there, the rest may be the partners
            stems = (
                names.fold(names.stem(path).name) for path in folder.iterdir() if not mingled and names.is_image(path)
            )
            self.stems[folder] = self.given[folder] | {stem for stem in stems if not PARTNER_WORDS.search(stem)}
        return self.stems[folder]

    @cached_property
    def _class_words(self) -> dict[str, str]:
        """The endings of the names of class masks, and their classes; an image may have a mask for only one."""
        assert self.partners
        words: dict[str, str] = {}
        for entry in self.inputs:
            if len(paths := self.partners.candidates(entry, self._beside(entry))) > 1:
                words |= dict(zip((self._ending(entry, path) for path in paths), mask_classes(paths), strict=True))
        return words

    @staticmethod
    def _ending(entry: Found, path: Path) -> str:
        return names.stem(path).name[len(entry.name.name) :]

    def _by_plane(self, entry: Found) -> Pair | None:
        """A file for each slice or frame of a stack. Labels may leave some out."""
        assert self.partners
        members = [Found(file, entry.name.with_name(names.stem(file).name)) for file in entry.files]
        found = [self.partners.candidates(member, self._beside(entry)) for member in members]
        if self.axis == "C" or not any(found) or not all(names.is_image(own[0]) for own in found if own):
            return None
        files = tuple(
            self.partners.of(member, self._beside(entry)) if own or self.key != "labels" else None
            for member, own in zip(members, found, strict=True)
        )
        return Pair(tuple(filter(None, files)), stack=Stack(files, self.axis))

    def _atlas(self) -> Pair | None:
        """One file for each class, which serves every input."""
        assert self.partners
        if self.key != "priors" or any(self.partners.candidates(entry) for entry in self.inputs):
            return None
        files = tuple(sorted(walk(self.source), key=names.natural))
        return Pair(files, stack=Stack(files, "C")) if len(files) > 1 else None

    def of(self, entries: Sequence[Found], optional: bool = False) -> Pair | None:
        """`entries` are the input's names: that of its series, if it is one, then that of its file."""
        if not self.partners:
            return Pair((self.source,))
        if by_plane := self._by_plane(entries[-1]):
            return by_plane
        others = self._beside(entries[0])
        entry = next((each for each in entries if self.partners.candidates(each, others)), None)
        if not entry and (optional or (atlas := self._atlas())):
            return None if optional else atlas
        paths = self.partners.all_of(entry or entries[0], others)
        if self.key != "labels" or not entry:
            return Pair(paths)
        endings = [self._ending(entry, path) for path in paths]
        known = self._class_words.keys() >= set(endings) and (len(paths) > 1 or endings[0])
        return Pair(paths, tuple(map(self._class_words.__getitem__, endings)) if known else ())
