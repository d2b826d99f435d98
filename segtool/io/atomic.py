"""Files that appear whole or not at all."""

import contextlib
import errno
import json
import os
import platform
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PREFIX = f".segtool-{zlib.crc32(platform.node().encode()):08x}-"
_unfinished: set[Path] = set()


class Drafts:
    """Hidden files, each of which takes its target's place only once all of them are complete."""

    def __init__(self) -> None:
        self.targets: dict[Path, Path] = {}

    def of(self, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{_PREFIX}{os.getpid()}-{secrets.token_hex(6)}.tmp")
        self.targets[draft] = target
        _unfinished.add(draft)
        return draft


def _sync(path: Path) -> None:
    """Otherwise a power cut can keep the new name and lose the content."""
    with path.open("r+b") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot
                raise


@contextlib.contextmanager
def drafts() -> Iterator[Drafts]:
    pending = Drafts()
    try:
        yield pending
        for draft in pending.targets:
            _sync(draft)
        for draft, target in pending.targets.items():
            draft.replace(target)
    finally:
        for draft in pending.targets:
            draft.unlink(missing_ok=True)
            _unfinished.discard(draft)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_unfinished):
        draft.unlink(missing_ok=True)


def discard_abandoned(folder: Path) -> None:
    """Remove the drafts of this machine's processes that were killed."""
    for draft in folder.glob(f"{_PREFIX}*.tmp"):
        import psutil

        if not psutil.pid_exists(int(draft.name[len(_PREFIX) :].partition("-")[0])):
            draft.unlink(missing_ok=True)


def json_text(document: Any) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def write_text(target: Path, text: str, encoding: str = "utf-8") -> None:
    with drafts() as pending:
        pending.of(target).write_text(text, encoding, errors="backslashreplace", newline="")
