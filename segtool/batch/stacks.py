"""Files that together are one input: a --stack, or the slices of a DICOM series."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from segtool.batch.find import PARTNER_WORDS, Found
from segtool.io import names


def _folder_name(entry: Found) -> Path:
    """For files that share no name but their folder's."""
    return (
        entry.name.parent if entry.name.parent.name else Path(Path(os.path.abspath(entry.path)).parent.name or "stack")
    )


def _joined(members: Sequence[Found], name: Path) -> Found:
    return members[0] if len(members) == 1 else Found(members[0].path, name, files=tuple(each.path for each in members))


def _stacks(inputs: Sequence[Found], stack: str) -> Iterator[Found]:
    """A band that comes in several resolutions is taken at its finest."""
    groups: dict[tuple[Path, str, str], list[tuple[str, float, Found]]] = defaultdict(list)
    for entry in inputs:
        shared, token, resolution = names.stack_token(entry.path, stack)
        if PARTNER_WORDS.search(names.fold(entry.name.name)):
            yield entry
        else:
            groups[entry.path.parent, shared, names.extension(entry.path)].append((token, resolution, entry))
    for (_, shared, _), members in groups.items():
        finest = {token: entry for token, _, entry in sorted(members, key=lambda member: -member[1])}
        ordered = [finest[token] for token in sorted(finest, key=names.natural)]
        yield _joined(ordered, ordered[0].name.with_name(shared) if shared else _folder_name(ordered[0]))


def _series(inputs: Sequence[Found]) -> Iterator[Found]:
    """Each is named for its folder, and numbered if the folder holds several."""
    try:
        from segtool.io.dicom import series_in
    except ModuleNotFoundError:  # each file will fail, and name the extra
        yield from inputs
        return
    folders: dict[Path, dict[Path, Found]] = defaultdict(dict)
    for entry in inputs:
        folders[entry.path.parent][entry.path] = entry
    for entries in folders.values():
        found = [[entries[path] for path in files] for files in series_in(list(entries))]
        volumes = [members for members in found if len(members) > 1]
        yield from (members[0] for members in found if len(members) == 1)
        for number, members in enumerate(volumes, 1):
            name = _folder_name(members[0])
            yield _joined(members, name.with_name(f"{name.name}.s{number}") if len(volumes) > 1 else name)


def joined(inputs: Sequence[Found], stack: str | None) -> list[Found]:
    if stack:
        found = list(_stacks(inputs, stack))
    else:
        slices = {entry: None for entry in inputs if names.is_dicom(entry.path)}
        found = [*(entry for entry in inputs if entry not in slices), *(_series(list(slices)) if slices else ())]
    return sorted(found, key=lambda entry: (entry.name, entry.path))
