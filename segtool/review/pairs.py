"""Finding the maps to score, the truth of each, and the truths that have no map."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from segtool.batch.find import Found, Partners, is_folder, suffix_starts, walk
from segtool.batch.pairing import Pair, Pairing
from segtool.errors import SegtoolError, UsageError
from segtool.io import endings, names
from segtool.io.read import STACK_AXES, Part
from segtool.io.stamp import read_stamp


class Pairs(NamedTuple):
    truths: dict[Found, Pair]
    failures: list[str]
    missing: list[str]  # truths with no result


def _maps(paths: list[Path]) -> dict[Path, Path]:
    """By name: segtool's label maps, or its object maps where it wrote no other; failing those, every image."""
    stems = {path: names.stem(path) for path in paths}
    objects = {s.with_suffix(""): p for p, s in stems.items() if s.suffix == ".objects" and read_stamp(p)}
    labels = [(stem.with_suffix(""), path) for path, stem in stems.items() if stem.suffix == ".labels"]
    if labels or objects:
        labelled = {name for name, _ in labels}
        return {path: name for name, path in sorted([*labels, *(o for o in objects.items() if o[0] not in labelled)])}
    return {path: stem for path, stem in stems.items() if not path.name.endswith((*endings.PROBS, endings.OVERLAY))}


def _results(results: Path) -> tuple[list[Found], list[str]]:
    """The maps, and the inputs that failed. A map beside a failure is from an earlier run."""
    root, paths, failed = results.parent, [results], set()
    if is_folder(results):
        root, files = results, list(walk(results, lambda path: True))
        paths = list(filter(names.is_image, files))
        failed = {path for path in files if path.name.endswith(f".{endings.FAILED}") and read_stamp(path)}
    maps = [
        Found(path, name.relative_to(root), path.parent / stamp.source if (stamp := read_stamp(path)) else None)
        for path, name in _maps(paths).items()
        if endings.result_path(name, endings.FAILED) not in failed
    ]
    if not maps and not failed:
        raise UsageError(f"no label maps in {results}")
    return maps, [f"{path}: no result, since {json.loads(path.read_bytes())['cause']}" for path in sorted(failed)]


class TruthPairing(Pairing):
    """Truths pair with results as labels do with inputs."""

    def __init__(self, folder: Path, maps: list[Found]) -> None:
        super().__init__(folder, "labels", maps, None)
        self.partners: Partners = Partners(folder, "truth")
        self.stems = self.given
        self.inputs = list(map(self._shortened, maps))

    def _shortened(self, found: Found) -> Found:
        """Other programs add a suffix to the image's name, as in b_pred.png, which is dropped a word at a time."""
        stem, others = found.name.name, self.given[found.path.parent]
        for end in () if found.source else (len(stem), *suffix_starts(stem)[::-1]):
            shorter = found._replace(name=found.name.with_name(stem[:end]))
            if self.partners.candidates(shorter, others) and (end == len(stem) or names.fold(stem[:end]) not in others):
                return shorter
        return found

    def truth_of(self, found: Found) -> Pair:
        """A series may have its truth under its file's name, and a stack may have one for each of its files."""
        entries, path = [found], endings.result_path(found.path.with_name(found.name.name), endings.REPORT)
        if found.source and read_stamp(path):
            report = json.loads(path.read_bytes())
            self.axis = STACK_AXES.get(report["settings"].get("stack"), "Z")
            entries = [found._replace(files=Part.of(report["input"], found.source).files)]
            if "series" in report["input"]:
                entries.append(found._replace(name=found.name.with_suffix("")))
        pair = self.of(entries)
        assert pair
        return pair


def _suffix(path: Path) -> str:
    stem = names.stem(path).name
    return names.fold(stem[max(suffix_starts(stem), default=len(stem)) :])


def _missing(partners: Partners, truths: dict[Found, Pair], maps: Collection[Found]) -> list[str]:
    """Where the truths lie among images or results, only files that end as the paired ones do are taken for truths."""
    used = {path for pair in truths.values() for path in pair.files}
    files = {path for listed in partners.by_name.values() for _, path in listed}
    related = {path for found in maps for path in found.related}
    rest = sorted(path for path in files - used if path.resolve() not in related)
    if len(rest) < len(files - used):
        suffixes = {
            names.fold(path.name[len(found.name.name) :]) for found, own in truths.items() for path in own.files
        }
        suffixes |= {_suffix(path) + names.extension(path) for path in used}
        rest = [path for path in rest if names.fold(path.name).endswith(tuple(suffixes))]
    if not any(map(read_stamp, used)):
        rest = [path for path in rest if not read_stamp(path)]
    else:  # the truth is another run, of which only the label maps count
        rest = [path for path in rest if not read_stamp(path) or names.stem(path).suffix == ".labels"]
    return [path.relative_to(partners.folder).as_posix() for path in rest]


def find_pairs(results: Path, truth: Path) -> Pairs:
    maps, failures = _results(results)
    if not is_folder(truth):
        return Pairs(dict.fromkeys(maps, Pair((truth,))), failures, [])
    pairing, truths, unpaired = TruthPairing(truth, maps), {}, set()
    for found, shortened in zip(maps, pairing.inputs, strict=True):
        try:
            truths[found] = pairing.truth_of(shortened)
        except SegtoolError as error:
            failures.append(str(error))
            unpaired |= {path.relative_to(truth).as_posix() for path in pairing.partners.candidates(shortened)}
    missing = _missing(pairing.partners, truths, maps) if is_folder(results) else []
    return Pairs(truths, failures, [name for name in missing if name not in unpaired])
