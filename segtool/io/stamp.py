"""The stamp in every output's metadata: which source it came from, and a fingerprint of content and settings."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

KEY = "segtool"


class Stamp(NamedTuple):
    source: str  # relative to the output, so that a project folder can move as a whole
    fingerprint: str
    # So that a label map can be judged without its report:
    ids: str = ""  # "given", "shared" or "discovered"
    classes: Sequence[int] = ()
    fit: str = ""  # for shared ids: maps with the same value here use the same classes

    @classmethod
    def of(cls, source: Path, output: Path, fingerprint: str = "") -> "Stamp":
        real = source.parent.resolve() / source.name
        return cls(Path(os.path.relpath(real, output.parent.resolve())).as_posix(), fingerprint)

    def same_run(self, other: "Stamp | None") -> bool:
        return other is not None and self[:2] == other[:2]

    @property
    def text(self) -> str:
        return f"{KEY} {json.dumps(self._asdict())}"


def content_digest(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest([(file.relative_to(path).as_posix(), content_digest(file)) for file in files])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _texts(path: Path) -> Iterable[str]:
    if path.suffix == ".png":
        from segtool.io.pictures import png_chunks

        return (
            body.partition(b"\0")[2].decode()
            for kind, body in png_chunks(path)
            if kind == b"tEXt" and body.startswith(b"Software")
        )
    if path.suffix == ".tif":
        import tifffile

        with tifffile.TiffFile(path) as file:
            return [file.pages.first.software]
    if path.suffix == ".gz":
        import nibabel

        return (extension.get_content().rstrip(b"\0").decode() for extension in nibabel.load(path).header.extensions)  # type: ignore[attr-defined]
    if path.suffix == ".json":
        document = path.read_bytes()
    else:  # a model, which may have any name
        with zipfile.ZipFile(path) as archive:
            document = archive.read("model.json")
    return [f"{KEY} {json.dumps(json.loads(document)['stamp'])}"]


def read_stamp(path: Path) -> Stamp | None:
    """None for a file that is missing, damaged or another program's."""
    try:
        return next(
            (Stamp(**json.loads(text[len(KEY) :])) for text in _texts(path) if text.startswith(f"{KEY} {{")), None
        )
    except Exception:  # anything at all may be lying under this name
        return None
